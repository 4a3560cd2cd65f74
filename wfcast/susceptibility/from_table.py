"""A study whose places are the rows of a table."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from wfcast.arguments import several
from wfcast.errors import WfcastError
from wfcast.geo.cells import cells_inside, centres_of
from wfcast.geo.grids import analysis_grid, equal_area_crs
from wfcast.geo.regions import Region
from wfcast.geo.shapes import LONLAT, lonlat_extent, padded_box, project, transformer
from wfcast.sources.located import Layout
from wfcast.susceptibility.footprints import Footprints
from wfcast.susceptibility.gathering import Scope, check_size, gather_predictors
from wfcast.susceptibility.labelled import Located, read_label, read_located, read_predictors
from wfcast.susceptibility.sites import Sites
from wfcast.susceptibility.subject import Subject

log = logging.getLogger(__name__)

# Where this many rasters are all exactly zero, and hardly any row of the table is, zero is their no data.
ZEROS_AT_ONCE, RARE = 3, 0.01


def of_table(path: Path, label: str | None, layout: Layout, scope: Scope) -> Subject:
    located = _within(read_located(path, layout), scope.region)
    crs = equal_area_crs(padded_box(lonlat_extent(located.lon, located.lat), 0.01))
    move = transformer(LONLAT, crs).transform
    x, y = move(located.lon, located.lat)
    amount = read_label(located.table, label) if label else np.full(len(x), np.nan)
    own = read_predictors(located, np.column_stack([located.lon, located.lat, x, y]), scope.choice, label)

    shapes = None if located.shapes is None else shapely.transform(located.shapes, move, interleaved=False)
    footprints = Footprints(x, y, shapes)
    hull, outline = (
        footprints.hull(scope.cell_metres / 2),
        scope.region and project(scope.region.outline, crs),
    )
    grid = check_size(analysis_grid(hull if outline is None else hull | outline, crs, scope.cell_metres))
    sites = Sites(grid, x, y, points=footprints.scattered if scope.points is None else scope.points)
    event = f"a place like the rows of {path.name} being labelled {label}"
    subject = Subject(path.stem, event, grid, x, y, amount, own, *footprints.showing(grid), outline)
    if own.columns.empty and scope.choice.features and not several(scope.files.specs):
        raise WfcastError(
            f"{path.name} has no column {scope.choice.features[0]!r}. {located.table.listing()}"
        )
    if own.columns.empty:
        cells = np.flatnonzero(cells_inside(hull if outline is None else outline, grid))
        if outline is None:
            log.warning(
                "No --region was given, so the map fills the rows' hull, wherever a predictor is known."
            )
        return _on_every_cell(subject, sites, cells, scope).where_known()

    extra = gather_predictors(sites, scope, None, None)
    if twice := list(extra.columns.intersection(own.columns)):
        log.warning(f"Both {path.name} and a predictor file have {', '.join(twice)}. The table's is used.")
    frame, points = own.join(extra.drop(columns=twice)), None if extra.empty else sites.points
    return replace(subject, predictors=frame, points=points, scattered=footprints.scattered).where_known()


def _within(located: Located, region: Region | None) -> Located:
    if region is None:
        return located
    inside = shapely.intersects_xy(region.padded, located.lon, located.lat)
    if not inside.any():
        raise WfcastError(f"No row of {located.table.name} lies in {region.name}. Check --region and --crs.")
    if not inside.all():
        log.info(f"{(~inside).sum():,} rows lie outside {region.name}, and are left out.")
    return located.where(inside)


def _on_every_cell(subject: Subject, sites: Sites, cells: np.ndarray, scope: Scope) -> Subject:
    """Files hold all the predictors, so the map need not stop at the table's rows: cells join as unlabelled ones."""
    x, y = np.hstack([[sites.x, sites.y], centres_of(cells, sites.grid)])
    frame, rows = (
        gather_predictors(replace(sites, x=x, y=y), scope, None, None),
        len(sites.x) + np.arange(len(cells)),
    )
    amount = np.r_[subject.amount, np.full(len(cells), np.nan)]
    frame = _without_zero_fill(frame, len(sites.x))
    return replace(
        subject, x=x, y=y, amount=amount, predictors=frame, cells=cells, rows=rows, points=sites.points
    )


def _without_zero_fill(frame: pd.DataFrame, table_rows: int) -> pd.DataFrame:
    zero = (frame == 0).all(axis=1)
    if len(frame.columns) < ZEROS_AT_ONCE or zero[:table_rows].mean() > RARE:
        return frame
    return frame.mask(zero & (frame.index >= table_rows), axis=0)
