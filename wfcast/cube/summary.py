"""`info`: what a workspace holds, and where it has gaps."""

from typing import Any

import numpy as np
import pyarrow.compute as pc
import shapely

from wfcast.arguments import PathLike
from wfcast.cube.catalogue import layer_named
from wfcast.cube.coverage import Coverage, Status
from wfcast.cube.layers import LayerStore
from wfcast.cube.sensors import FIRE_KINDS
from wfcast.cube.workspace import Workspace
from wfcast.days import describe, runs
from wfcast.geo.grids import cell_size


def info(workspace: PathLike | None = None) -> dict[str, Any]:
    """The region and grid, each sensor's days by status, and the layers. Periods read FIRST..LAST."""
    opened = Workspace.open(workspace)
    store, layers = opened.fires(), LayerStore.of(opened)
    records = store.records(columns=["sensor", "static"])
    fires = {}
    for sensor in FIRE_KINDS:
        if (coverage := store.coverage.of(sensor)).spans:
            static = records.filter(pc.field("sensor") == sensor)["static"].to_numpy()
            counts = {"records": int(np.sum(~static)), "static_records": int(np.sum(static))}
            fires[sensor] = counts | _coverage(coverage, opened.outline)
    return {
        "workspace": str(opened.path),
        "region": opened.region.name,
        "source": opened.source,
        "simulated": opened.simulated,
        "grid": {
            "crs": str(opened.grid.crs),
            "cell_metres": cell_size(opened.grid),
            "shape": list(opened.grid.shape.yx),
        },
        "fires": fires,
        "layers": {name: _layer(layers, name) for name in layers.names},
    }


def _layer(layers: LayerStore, name: str) -> dict[str, Any]:
    def days(forecast: bool) -> set[int]:
        pieces = (piece for piece in layers.pieces if piece.layer == name and piece.forecast == forecast)
        return {day for piece in pieces for first, last in piece.periods for day in range(first, last + 1)}

    return {
        "unit": layer_named(name).unit,
        "days": _periods(days(False) | days(True)),
        "forecast": _periods(days(True)),
    }


def _coverage(coverage: Coverage, outline: shapely.Geometry) -> dict[str, Any]:
    complete, partial = coverage.complete_days(outline), coverage.lacking(outline, Status.PARTIAL)
    failed = coverage.lacking(outline, Status.FAILED)
    looked = shapely.union_all(list({span.area for span in coverage.complete_during(coverage.days)}))
    return {
        "satellites": sorted({span.satellite for span in coverage.spans}),
        "sources": sorted({span.source for span in coverage.spans if span.status != Status.FAILED}),
        "share_of_region": round((looked & outline).area / outline.area, 3),
        "complete": _periods(complete - partial - failed),
        "partial": _periods(partial),
        "failed": _periods(failed),
        "gaps": _periods(set(coverage.days) - complete - partial - failed),
    }


def _periods(days: set[int]) -> list[str]:
    return [describe(run) for run in runs(days)]
