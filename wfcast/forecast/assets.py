"""Places at risk: the user's towns, lines and areas, ranked by a forecast."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import rasterio
import shapely

from wfcast.cube.workspace import Workspace
from wfcast.days import to_date
from wfcast.errors import WfcastError
from wfcast.features.fire import ACTIVE_DAYS, days_before
from wfcast.forecast.planning import Plan
from wfcast.geo.grids import footprint, lonlat_bounds
from wfcast.geo.shapes import LONLAT, padded_box, project
from wfcast.geo.touching import touched_cells
from wfcast.products.names import ranking_names
from wfcast.products.tables import write_csv
from wfcast.products.vectors import write_geopackage
from wfcast.sources.located import SHAPE, Layout, read_one, shapes_of

log = logging.getLogger(__name__)

MOST_ASSETS = 2_000_000
# Pairs of an asset and a cell: many times the area of the United States at 1 km.
MOST_PAIRS = 100_000_000


class AssetLayout(Layout):
    crs_option, columns_remedy = "--assets-crs", "rename them lon and lat, or x and y"


@dataclass(frozen=True)
class Assets:
    """The file's rows, their shapes in degrees and on the grid, and the cells that each touches."""

    table: pd.DataFrame
    lonlat: np.ndarray
    projected: np.ndarray
    asset: np.ndarray
    cell: np.ndarray
    own: np.ndarray
    # The share of each that lies on the grid.
    on_grid: np.ndarray

    @classmethod
    def read(cls, path: Path, crs: str | None, workspace: Workspace) -> "Assets":
        table, lonlat = _read_shapes(path, AssetLayout(crs=crs))
        grid = workspace.grid
        # Clipped first: the far side of the Earth does not project.
        near = shapely.intersection(lonlat, padded_box(lonlat_bounds(grid), 1))
        whole = project(near, grid.crs)
        projected = shapely.intersection(whole, footprint(grid))
        cells = (
            np.nansum(shapely.area(projected)) / grid.affine.a**2
            + np.nansum(shapely.length(projected)) / grid.affine.a
        )
        if cells > MOST_PAIRS:
            raise WfcastError(
                f"The shapes of {path.name} touch over {MOST_PAIRS:,} cells in all, the limit. Split it."
            )
        if not shapely.intersects(workspace.forecast_area, projected).any():
            raise WfcastError(
                f"Nothing in {path.name} lies in {workspace.region.name}. Check its coordinate system, and that "
                "latitude and longitude are not swapped."
            )
        return cls(
            table,
            lonlat,
            projected,
            *touched_cells(projected, grid),
            _share(near, lonlat) * _share(projected, whole),
        )

    def write_ranking(self, cog: Path, plan: Plan, date: int, tags: dict[str, Any]) -> list[Path]:
        risk = self._risk(cog)
        active = plan.evidence.fires.detections.during(days_before(plan.issue(date), ACTIVE_DAYS))
        fires = shapely.STRtree(shapely.points(active.x, active.y))
        (asked, _), metres = fires.query_nearest(self.projected, return_distance=True, all_matches=False)
        # Where nobody looked, the nearest known fire need not be the nearest fire.
        risk["km_to_active_fire"] = (
            pd.Series(metres / 1000, asked).where(risk.peak_probability.notna()).round(2)
        )
        risk = risk.assign(
            date=str(to_date(date)), sensor=plan.sensor, model=tags["model"], simulated=tags["simulated"]
        )

        order = risk.sort_values(
            ["peak_probability", "km_to_active_fire"], ascending=[False, True], kind="stable"
        ).index
        ranks = pd.Series(np.arange(1, len(order) + 1), order, "Int64", "rank").where(
            risk.peak_probability.notna()
        )
        own = self.table.set_axis(
            _unlike(list(self.table.columns), ["rank", *risk.columns, "fid", "geom", "geometry"]), axis=1
        )
        ranked = pd.concat([ranks, own, risk], axis=1).loc[order]
        table, package = map(cog.with_name, ranking_names(date))
        features = geopandas.GeoDataFrame(ranked, geometry=self.lonlat[order], crs=LONLAT)
        return [
            write_csv(table, ranked),
            write_geopackage(package, {"assets": features}),
        ]

    def _risk(self, cog: Path) -> pd.DataFrame:
        """No chance for a whole asset is given: neighbouring cells burn together, so theirs do not multiply."""
        with rasterio.open(cog) as raster:
            probability = pd.Series(raster.read(1).ravel()[self.cell], self.asset, float)
        owned = probability[self.own].groupby(level=0)
        risk = pd.DataFrame(
            {
                "peak_probability": probability.groupby(level=0).max().round(6),
                "expected_cells": owned.sum(min_count=1).round(6),
                "share_with_forecast": owned.count() / owned.size(),
            }
        ).reindex(self.table.index)
        return risk.assign(share_with_forecast=(risk.share_with_forecast.fillna(0) * self.on_grid).round(2))


def _read_shapes(path: Path, layout: Layout) -> tuple[pd.DataFrame, np.ndarray]:
    table = read_one(path, layout)
    if table.ragged:
        raise WfcastError(
            f"{table.ragged} rows of {path.name} have more or fewer cells than its header. Repair them."
        )
    if len(table.cells) > MOST_ASSETS:
        raise WfcastError(f"{path.name} holds more than the limit of {MOST_ASSETS:,} assets. Split it.")
    shapes = shapes_of(table, layout)
    if unplaced := int(shapely.is_missing(shapes).sum()):
        log.warning("%d rows of %s have no position, and are listed last.", unplaced, path.name)
    return table.cells.drop(columns=SHAPE, errors="ignore").reset_index(drop=True).apply(_typed), shapes


def _typed(text: pd.Series) -> pd.Series:
    """Numbers as numbers, unless that would change how one is written, as it would 007 or 1.10."""
    numbers = pd.to_numeric(text.replace("", None), errors="coerce", dtype_backend="numpy_nullable")
    return numbers if numbers.notna().any() and numbers.astype(str).fillna("").eq(text).all() else text


def _share(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """By area, length or number of points, whichever the whole has."""
    measures = (shapely.area, shapely.length, shapely.get_num_coordinates)
    kinds = [shapely.get_dimensions(wholes) == dimensions for dimensions in (2, 1, 0)]
    part, whole = (np.select(kinds, [measure(shapes) for measure in measures]) for shapes in (parts, wholes))
    return np.nan_to_num(part / np.where(whole > 0, whole, np.nan))


def _unlike(names: list[str], taken: list[str]) -> list[str]:
    """The user's column names, lengthened where they clash. A GeoPackage ignores their case."""
    used, distinct = {name.lower() for name in taken}, []
    for name in map(str, names):
        while not name or name.lower() in used:
            name += "_"
        used.add(name.lower())
        distinct.append(name)
    return distinct
