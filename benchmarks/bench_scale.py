"""How a forecast's cost grows with its area and its days.

The areas hold simulated fires, scattered evenly, and are forecast for three days. The contiguous US has
the real VIIRS detections of March 2022, when fields burn from coast to coast.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import DATA, WFCAST, Row, process

# A box of about California's area, in degrees, and as many fires as it has on a busy day.
WIDTH, HEIGHT, FIRES = 8.0, 5.4, 60
CENTRE = (-97.0, 38.0)


def rows(scratch: Path) -> Iterator[Row]:
    for times in (1, 3, 10):
        half = np.array([WIDTH, HEIGHT]) * math.sqrt(times) / 2
        box = ",".join(f"{edge:.2f}" for edge in (*(CENTRE - half), *(CENTRE + half)))
        fires, workspace = scratch / "simulated.csv", ("-w", scratch / str(times))
        _write_fires(fires, half, FIRES * times)
        process(
            WFCAST,
            "ingest",
            fires,
            "--sensor=modis",
            f"--region={box}",
            f"--covers={box}",
            *workspace,
            repeats=1,
        )
        cost = process(WFCAST, "predict", "--date=2024-08-05", "--until=2024-08-07", *workspace, repeats=1)
        yield Row(f"`predict`, three days, {times}× California's area, simulated fires", cost)

    workspace = ("-w", scratch / "us")
    period = ("--start=2022-01-29", "--end=2022-03-30")
    process(
        WFCAST,
        "ingest",
        DATA / "fires/train/hms-2022",
        "--region=-125,24.5,-66.9,49.4",
        *period,
        *workspace,
        repeats=1,
    )
    cost = process(WFCAST, "predict", "--date=2022-03-01", "--until=2022-03-30", *workspace, repeats=1)
    yield Row("`predict`, 30 days of the contiguous US", cost)


def _write_fires(path: Path, half: np.ndarray, count: int) -> None:
    rng = np.random.default_rng(0)
    sites = np.repeat(rng.uniform(CENTRE - half, CENTRE + half, (count, 2)), 5, axis=0)
    lines = [
        f"{lon:.4f},{lat:.4f},2024-08-0{day}"
        for day in range(1, 7)
        for lon, lat in sites + rng.normal(0, 0.02, sites.shape)
    ]
    path.write_text("\n".join(["longitude,latitude,acq_date", *lines]))
