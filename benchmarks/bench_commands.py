"""Each command that works offline, through the CLI and the API, on inputs of very different sizes.

California is the usual size: a year of MODIS in the state's box. "× 10" is ten copies of it side by side, so its
column shows how cost grows. Los Angeles is small. Colombia has 22 years of detections, and Canada and Australia
each have about twenty times California's cells.

Each job runs once as a process, and once as a call in a process that has done its imports. `evaluate` scores two
days, `explain` one fire, `train` takes one epoch, and `occurrence` has three simulated rasters and cells of 8 km.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from scipy.ndimage import gaussian_filter

from benchmarks.measure import DATA, WFCAST, Cost, process

CALIFORNIA = DATA / "fires/train/modis-west-2024/california_2024.csv"
# Files, region, a busy day, and a place that was burning. A bare name is a file that is made here.
INPUTS = {
    "Los Angeles": (DATA / "fires/test/los-angeles", "-119,33.7,-117.6,34.85", "2025-01-10", "-118.55,34.08"),
    "California": (CALIFORNIA, "-124.5,32.5,-114,42", "2024-07-28", "-121.8,40.1"),
    "California × 10": ("copies.csv", "-124.5,22.5,-72,42", "2024-07-28", "-121.8,40.1"),
    "Colombia": (DATA / "seasonal/colombia_firms_8day/raw", "-79,-4.3,-66.8,12.5", "2022-02-02", "-70,5"),
    "Canada": (
        DATA / "fires/train/canada/modis_2019_Canada.csv",
        "-139,49,-75,66",
        "2019-05-30",
        "-117.5,58",
    ),
    "Australia": (DATA / "fires/train/australia-2019", "113,-44,154,-10.5", "2019-09-10", "152.5,-29.9"),
}
HEADER = ("Command", *INPUTS)
POSITIONAL = ("files", "folder", "destination")
CALL = """
import json, sys, time, wfcast
function, settings = getattr(wfcast, sys.argv[1]), json.loads(sys.argv[2])
started = time.perf_counter()
function(**settings)
open(sys.argv[3], "w").write(str(time.perf_counter() - started))
"""


def rows(scratch: Path) -> Iterator[str]:
    _write_copies(scratch / "copies.csv")
    _write_predictors(scratch / "predictors")
    cells: dict[str, list[str]] = {}
    for name, (measure, way) in product(INPUTS, ((_as_process, "`{}`"), (_as_call, "`{}`, API"))):
        for command, settings in _jobs(scratch, *INPUTS[name], is_small=name == "Los Angeles").items():
            row, cost = way.format(command), measure(command, settings, scratch)
            cells.setdefault(row, []).append(str(cost))
            print(f"{name}, {row}: {cost}", file=sys.stderr)
        shutil.rmtree(scratch / "work")
    demo = {"out": scratch / "demo"}, {"out": scratch / "demo by API"}
    cells["`demo`"], cells["`demo`, API"] = (
        [str(_as_process("demo", demo[0], scratch))],
        [str(_as_call("demo", demo[1], scratch))],
    )
    for command in dict.fromkeys(row.removesuffix(", API") for row in cells):
        for row in (command, f"{command}, API"):
            yield f"| {' | '.join([row, *cells[row]])} |"


def _jobs(
    scratch: Path, files: Path | str, region: str, day: str, place: str, is_small: bool
) -> dict[str, dict[str, object]]:
    workspace = scratch / "work/data"
    sensor = {"sensor": "modis"} if files in (CALIFORNIA, "copies.csv") else {}
    blocks = {"block_size": "20km"} if is_small else {}
    jobs: dict[str, dict[str, object]] = {
        "ingest": {"files": scratch / files, "region": region, "covers": region, **sensor},
        "info": {},
        "predict": {"date": day},
        "evaluate": {"start": date.fromisoformat(day) - timedelta(1), "end": day},
        "explain": {"date": day, "at": place},
        "hotspots": {"grid": "4km"},
        "occurrence": {"predictors": scratch / "predictors", "grid": "8km", **blocks},
        "report": {"date": day},
        "train": {"epochs": 1},
        "models": {},
    }
    jobs = {command: settings | {"workspace": workspace} for command, settings in jobs.items()}
    return jobs | {"publish": {"folder": workspace / "forecasts", "destination": scratch / "work/site"}}


def _as_process(command: str, settings: dict[str, object], _scratch: Path) -> Cost:
    def argument(option: str, value: object) -> object:
        if option == "predictors":
            return f"--predictor={value}"
        return value if option in POSITIONAL else f"--{option.replace('_', '-')}={value}"

    return process(WFCAST, command, *(argument(*setting) for setting in settings.items()), repeats=1)


def _as_call(command: str, settings: dict[str, object], scratch: Path) -> Cost:
    function, seconds = "list_models" if command == "models" else command, scratch / "seconds"
    whole = process(
        sys.executable, "-c", CALL, function, json.dumps(settings, default=str), seconds, repeats=1
    )
    return Cost(float(seconds.read_text()), whole.megabytes)


def _write_copies(path: Path) -> None:
    fires = pd.read_csv(CALIFORNIA)
    copies = (
        fires.assign(longitude=fires.longitude + 10.5 * across, latitude=fires.latitude - 10 * down)
        for across, down in product(range(5), range(2))
    )
    pd.concat(copies).round(4).to_csv(path, index=False)


def _write_predictors(folder: Path) -> None:
    """Smooth noise over the whole globe, at a quarter of a degree."""
    folder.mkdir()
    for seed in range(3):
        values = gaussian_filter(np.random.default_rng(seed).normal(size=(720, 1440)), 2).astype(np.float32)
        corner = Affine(0.25, 0, -180, 0, -0.25, 90)
        with rasterio.open(
            folder / f"noise_{seed}.tif", "w", "GTiff", 1440, 720, 1, "EPSG:4326", corner, "float32"
        ) as file:
            file.write(values, 1)
