"""Next-day forecasts of California, beside the stock script of `peers/stock_forecast.py`.

Whole processes forecast from the MODIS detections of autumn 2020. wfcast reads a workspace and also
writes a map, a style and a STAC item; the stock script reads the CSV files and writes the COG alone.
"Every tile active" scatters fire over a 1056 × 928 grid. wfcast's time includes building the inputs
and calibrating; the windows are given their inputs.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from benchmarks.measure import DATA, WFCAST, Row, call, process

FILES = sorted(DATA.glob("fires/test/us-2020/MODIS*"))
PEER = "stock script"


def rows(scratch: Path) -> Iterator[Row]:
    workspace = ("--workspace", scratch / "california")
    yield Row("`wfcast --help`", process(WFCAST, "--help"))
    yield Row(
        "`ingest`, four FIRMS files",
        process(WFCAST, "ingest", *FILES, "--region", "CA", *workspace, repeats=1),
    )
    stock = (
        sys.executable,
        "-m",
        "benchmarks.peers.stock_forecast",
        scratch / "stock",
        DATA / "boundaries/cb_2018_us_state_20m.gpkg",
    )
    yield Row(
        "`predict`, one California day",
        process(WFCAST, "predict", "--date", "2020-09-30", *workspace, repeats=5),
        PEER,
        process(*stock, "2020-09-30", 1, *FILES),
    )
    ten_days = ("2020-09-27", "2020-10-06")
    yield Row(
        "`predict`, ten days",
        process(WFCAST, "predict", "--date", ten_days[0], "--until", ten_days[1], *workspace),
        PEER,
        process(*stock, ten_days[0], 10, *FILES, repeats=1),
    )
    yield Row(
        "`evaluate`, ten days",
        process(WFCAST, "evaluate", "--start", ten_days[0], "--end", ten_days[1], *workspace),
    )
    yield from _dense()


def _dense() -> Iterator[Row]:
    import torch

    from benchmarks.peers.stock_forecast import load_model, sliding_windows
    from wfcast.cube.coverage import Coverage, Span, Status
    from wfcast.cube.detections import Detections, FireHistory
    from wfcast.cube.layers import LayerStore
    from wfcast.features.fire import fire_planes
    from wfcast.features.recipe import Evidence
    from wfcast.forecast.inference import Model
    from wfcast.geo.grids import footprint
    from wfcast.models.bundle import Bundle
    from wfcast.models.devices import has_fast_bfloat16

    grid = GeoBox((1056, 928), Affine(1000, 0, 0, 0, -1000, 0), "EPSG:5070")
    rng, count = np.random.default_rng(0), 8000
    x, y = rng.uniform(0, 928_000, count), rng.uniform(-1_056_000, 0, count)
    detections = Detections(np.sort(rng.integers(0, 7, count)), x, y, *np.ones((4, count)), np.zeros(count))
    coverage = Coverage([Span("modis", "Terra", range(7), footprint(grid.pad(64)), Status.COMPLETE, "")])
    evidence = Evidence(FireHistory("modis", detections, coverage), LayerStore(Path()))
    planes, stock_model = np.ascontiguousarray(fire_planes(evidence.fires, 7, grid)), load_model()
    windows = call(lambda: sliding_windows(stock_model, planes))
    for precision in ("float32", "bfloat16")[: 1 + has_fast_bfloat16(torch.device("cpu"))]:
        model = Model(Bundle.open(), "cpu", precision)
        ours = call(lambda model=model: model.forecast(evidence, 7, 1, grid), repeats=5)
        yield Row(f"Inference, every tile active, {precision}", ours, "64 px windows, float32", windows)
