"""A month of forecasts for the contiguous US, from the detections of March 2022, when fields burn all over it."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import DATA, WFCAST, Row, process


def rows(scratch: Path) -> Iterator[Row]:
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
