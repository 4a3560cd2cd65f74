"""Hotspots beside geopandas + libpysal + esda, and beside xarray-spatial.

Whole process: California's 2024 MODIS detections at 2 km with a 10 km band. wfcast does all that it does by
default; the peer only computes z and writes it, and the two z are checked to agree when both count records.
Kernel: from a square of Poisson counts to z and classes by the normal curve, which is what xarray-spatial gives,
with the weights built anew in each call. Scale: the lower 48 states at 1 km with all-pairs weights.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measure import DATA, WFCAST, Cost, Row, call, process

PEERS = Path(__file__).parent / "peers"
CALIFORNIA = DATA / "fires/train/modis-west-2024/california_2024.csv"
KERNELS = ((275, 5), (275, 10), (275, 25), (1000, 5), (1000, 10), (1000, 25))


def rows(scratch: Path) -> Iterator[Row]:
    # Processes first: a child's peak memory starts from its parent's.
    if DATA.is_dir():
        yield from _processes(scratch)
        _check_agreement(scratch)
        yield _in_process(scratch)
    else:
        print(f"Whole-process hotspots skipped: no real data at {DATA}.", file=sys.stderr)
    yield from _kernels()


def _processes(scratch: Path) -> Iterator[Row]:
    command = (WFCAST, "hotspots", "--out", scratch / "out")
    ours = process(*command, CALIFORNIA, "--region", "CA", "--grid", "2km", "--distance", "10km")
    theirs = None
    if find_spec("esda"):
        theirs = process(
            sys.executable, PEERS / "esda_hotspots.py", CALIFORNIA, scratch / "esda.tif", repeats=1
        )
    else:
        print("esda skipped: pip install esda", file=sys.stderr)
    yield Row(
        "Hotspots, California, 2 km, 10 km band, whole process", ours, "geopandas + libpysal + esda", theirs
    )

    states = scratch / "lower48.gpkg"
    outline = "import geopandas as g, sys; g.read_file(sys.argv[1]).cx[-125:-66, 24:50].to_file(sys.argv[2])"
    subprocess.check_call(
        [sys.executable, "-c", outline, DATA / "boundaries/cb_2018_us_state_20m.gpkg", states]
    )
    nation = (DATA / "fires/train/us-2019", "--region", states, "--covers", states)
    cost = process(*command, *nation, "--grid", "1km", "--weights", "inverse", repeats=1)
    yield Row("Hotspots, contiguous US, 1 km, all pairs, whole process", cost)
    years = (DATA / "seasonal/colombia_firms_8day/raw", "--grid", "10km", "--emerging", "year")
    yield Row(
        "Emerging hotspots, Colombia, 22 yearly files, whole process", process(*command, *years, repeats=1)
    )


def _check_agreement(scratch: Path) -> None:
    import numpy as np
    import rasterio

    import wfcast

    if (scratch / "esda.tif").exists():
        result = wfcast.hotspots(CALIFORNIA, region="CA", count="records", out=scratch / "out")
        with rasterio.open(result.paths[0]) as ours, rasterio.open(scratch / "esda.tif") as theirs:
            np.testing.assert_allclose(ours.read(2), theirs.read(1), atol=1e-4)


def _in_process(scratch: Path) -> Row:
    import wfcast

    cost = call(partial(wfcast.hotspots, CALIFORNIA, region="CA", out=scratch / "out"))
    return Row("Hotspots, California, through the API", cost)


def _kernels() -> Iterator[Row]:
    import numpy as np

    from wfcast.clustering.significance import NORMAL, UNCORRECTED, Inference, assess
    from wfcast.clustering.weights import BAND, GridWeights, Neighbourhood

    def kernel(counts: np.ndarray, radius: int) -> None:
        mask = np.isfinite(counts)
        assess(
            counts[mask],
            GridWeights(mask, (1, 1), Neighbourhood(BAND, radius)),
            Inference(NORMAL, UNCORRECTED),
        )

    for (side, radius), theirs in zip(KERNELS, _xrspatial(), strict=True):
        counts = np.random.default_rng(0).poisson(0.1, (side, side)).astype(np.float32)
        ours = call(partial(kernel, counts, radius), repeats=5)
        yield Row(f"Gi* kernel, {side}² cells, radius {radius}", ours, "xarray-spatial", theirs)


def _xrspatial() -> list[Cost | None]:
    python = os.environ.get("WFCAST_XRSPATIAL_PYTHON")
    if not python:
        print(
            "xarray-spatial skipped: pip install xarray-spatial==0.10.20 under Python 3.12 or later, "
            "and name that Python in WFCAST_XRSPATIAL_PYTHON.",
            file=sys.stderr,
        )
        return [None] * len(KERNELS)
    cases = [f"{side},{radius}" for side, radius in KERNELS]
    printed = subprocess.check_output([python, PEERS / "xrspatial_hotspots.py", *cases], text=True)
    return [Cost(float(seconds)) for seconds in printed.split()]
