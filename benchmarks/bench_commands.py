"""Each workspace command, through the CLI and the API, on real inputs of very different sizes.

Los Angeles is small. Colombia has 22 years of detections, and Canada and Australia each have about
twenty times California's cells. Each job runs once; `evaluate` scores two days, and `explain` one fire.
"""

import logging
from collections.abc import Iterator
from pathlib import Path

import wfcast
from benchmarks.measure import DATA, WFCAST, Row, call, process

# Files, region, a busy day and the one before, and a place that was burning.
INPUTS = {
    "Los Angeles": (
        "fires/test/los-angeles",
        "-119,33.7,-117.6,34.85",
        "2025-01-10",
        "2025-01-09",
        "-118.55,34.08",
    ),
    "Colombia": (
        "seasonal/colombia_firms_8day/raw",
        "-79,-4.3,-66.8,12.5",
        "2022-02-02",
        "2022-02-01",
        "-70,5",
    ),
    "Canada": (
        "fires/train/canada/modis_2019_Canada.csv",
        "-139,49,-75,66",
        "2019-05-30",
        "2019-05-29",
        "-117.5,58",
    ),
    "Australia": (
        "fires/train/australia-2019",
        "113,-44,154,-10.5",
        "2019-09-10",
        "2019-09-09",
        "152.5,-29.9",
    ),
}


def rows(scratch: Path) -> Iterator[Row]:
    jobs = {}
    for name, (files, region, day, day_before, place) in INPUTS.items():
        jobs |= {
            (name, "ingest"): {"files": DATA / files, "region": region, "covers": region},
            (name, "info"): {},
            (name, "predict"): {"date": day},
            (name, "evaluate"): {"start": day_before, "end": day},
            (name, "explain"): {"date": day, "at": place},
            (name, "hotspots"): {"grid": "4km"},
            (name, "report"): {"date": day},
        }
    yield Row("`demo`", process(WFCAST, "demo", "--out", scratch / "demo", repeats=1))
    # Whole processes go first, since a child's peak memory starts from its parent's.
    whole = {
        (name, command): process(WFCAST, command, *_arguments(settings), "-w", scratch / name, repeats=1)
        for (name, command), settings in jobs.items()
    }
    logging.getLogger("wfcast").setLevel(logging.ERROR)
    for (name, command), settings in jobs.items():
        function, workspace = getattr(wfcast, command), scratch / f"{name} by API"
        api = call(lambda: function(workspace=workspace, **settings), repeats=1, warm_up=False)  # noqa: B023
        yield Row(f"`{command}`, {name}", whole[name, command], api=api)


def _arguments(settings: dict[str, object]) -> list[object]:
    return [value if option == "files" else f"--{option}={value}" for option, value in settings.items()]
