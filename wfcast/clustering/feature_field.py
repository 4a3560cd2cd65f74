"""Polygons or points with a column of values as a field, with libpysal's weights."""

import logging
from dataclasses import replace
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import shapely
from libpysal.graph import Graph
from libpysal.weights import DistanceBand
from odc.geo.geobox import GeoBox
from pyproj import CRS, Proj
from rasterio.features import rasterize
from scipy import sparse
from scipy.spatial import KDTree

from wfcast.clustering.field import TRUE_SCALE, Field, Scope
from wfcast.clustering.weights import BAND, QUEEN, REACH_TOLERANCE, MatrixWeights, Neighbourhood
from wfcast.errors import WfcastError
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import analysis_grid, equal_area_crs
from wfcast.geo.shapes import LONLAT, VECTOR_SUFFIXES, lonlat_extent, padded_box, parse_crs
from wfcast.geo.vectors import read_vector
from wfcast.sources.archives import content_suffix
from wfcast.sources.fills import without_fills
from wfcast.sources.located import SHAPE, Layout, read_any, shapes_of
from wfcast.sources.numbers import to_numbers
from wfcast.sources.tables import MISSING

log = logging.getLogger(__name__)

MAX_PAIRS = 25_000_000
# Cells along the longer side of the raster that shows the features, unless --grid says otherwise.
PICTURE_CELLS = 1500
# More borders than this would hide the map.
MOST_BORDERS = 4000
PROJECTED_SUFFIXES = VECTOR_SUFFIXES - {".json", ".kml"}


def feature_field(paths: list[Path], scope: Scope, column: str, layout: Layout) -> Field:
    scope.refuse_time(paths[0].name)
    parts = [_read(path, column, layout) for path in paths]
    features = pd.concat([features for features, _ in parts], ignore_index=True)
    values = np.concatenate([values for _, values in parts])
    located = (features.geometry.notna() & ~features.is_empty).to_numpy()
    inside = located.copy()
    if scope.region:
        inside &= features.representative_point().within(scope.region.padded).to_numpy()
    # The same layer in two formats, as a folder may hold it, would make each feature its own neighbour.
    file = np.repeat(np.arange(len(parts)), [len(values) for _, values in parts])
    alike = pd.Series(file).groupby([*features.bounds.round(6).to_numpy().T, values], dropna=False)
    again = file != alike.transform("min").to_numpy()
    wanted = inside & ~again & np.isfinite(values)
    if not wanted.any():
        raise WfcastError(f"No feature in the area has a number in {column!r}. Check --value and --region.")
    left_out = {
        "features without a position": int((~located).sum()),
        "features outside the region": int((located & ~inside).sum()),
        "features that an earlier file holds": int((inside & again).sum()),
        "features without a value": int((inside & ~again & ~wanted).sum()),
    }
    lonlat = features[wanted].reset_index(drop=True)
    extent = lonlat_extent(*shapely.get_coordinates(lonlat.geometry).T)
    features = lonlat.to_crs(equal_area_crs(padded_box(extent, 0.01)))

    measured = lonlat.to_crs(own) if (own := _true_projection(paths[0], layout, lonlat)) else features
    centres = shapely.get_coordinates(measured.centroid) * measured.crs.axis_info[0].unit_conversion_factor
    weights, spacing = _weights(features, centres, scope.neighbourhood)
    grid, units = _picture(features, spacing, scope.cell_metres)
    facts = {
        "unit": column,
        "region": scope.region.name if scope.region else paths[0].stem,
        "cell_metres": None,
        "spacing_metres": spacing,
        "left_out": {reason: count for reason, count in left_out.items() if count},
    }
    outlined = len(features) <= MOST_BORDERS and (features.area > 0).all()
    borders = shapely.GeometryCollection(list(shapely.get_parts(features.geometry))) if outlined else None
    return Field(values[wanted], weights, grid, units, facts, borders, features=features)


def _picture(
    features: geopandas.GeoDataFrame, spacing: float, cell_metres: float | None
) -> tuple[GeoBox, np.ndarray]:
    """A grid, and the feature that each cell shows. Points are discs large enough to see."""
    side = max(np.ptp(features.total_bounds.reshape(2, 2), axis=0))
    shapes = features.geometry.where(
        features.area > 0, features.centroid.buffer(max(spacing / 2, side / 200))
    )
    cell = cell_metres or float(f"{side / PICTURE_CELLS:.1g}")
    grid = analysis_grid(shapely.box(*shapes.total_bounds), features.crs.to_string(), cell)
    # A polygon that holds no cell's centre still gets the cell that it lies in, unless another one fills that.
    numbered = [
        (shape, number)
        for drawn in (shapes.representative_point(), shapes)
        for number, shape in drawn.items()
    ]
    return grid, rasterize(numbered, grid.shape.yx, fill=-1, transform=grid.affine, dtype="int32")


def _true_projection(path: Path, layout: Layout, lonlat: geopandas.GeoDataFrame) -> CRS | None:
    """The file's own projection, if its distances are near the ground's: cells 5 km apart in it stay so."""
    stated = layout.crs or (
        pyogrio.read_info(path)["crs"] if content_suffix(path) in PROJECTED_SUFFIXES else None
    )
    if not stated or not (crs := parse_crs(stated)).is_projected:
        return None
    factors = Proj(crs).get_factors(*shapely.get_coordinates(lonlat.representative_point()).T)
    scales = np.array([factors.meridional_scale, factors.parallel_scale])
    return crs if np.abs(scales - 1).max() < TRUE_SCALE else None


def _read(path: Path, column: str, layout: Layout) -> tuple[geopandas.GeoDataFrame, np.ndarray]:
    table = read_any(path, layout)
    text = table.column(column)
    values = to_numbers(text)
    unread = np.isnan(values) & ~text.str.lower().isin([*MISSING, "<na>"]).to_numpy()
    if unread.any() or table.ragged:
        problem = f"{text[unread].iloc[0]!r} in {column!r}" if unread.any() else "rows of the wrong length"
        raise WfcastError(
            f"{path.name} has {problem}. Give each row a number there, or leave the cell empty."
        )
    values = without_fills(values)
    if SHAPE in table.cells:
        return read_vector(path, layout.crs), values  # again, for attributes that are not all text
    cells = table.cells.loc[:, ~table.cells.columns.str.lower().duplicated() & (table.cells.columns != "")]
    return geopandas.GeoDataFrame(cells, geometry=shapes_of(table, layout), crs=LONLAT), values


def _weights(
    features: geopandas.GeoDataFrame, centres: np.ndarray, wanted: Neighbourhood
) -> tuple[MatrixWeights, float]:
    """The weights, and the usual distance from a feature to the nearest one elsewhere."""
    places, place = np.unique(centres, axis=0, return_inverse=True)
    if len(places) < 3:
        raise WfcastError(f"Hotspots need at least three places with a value, and there are {len(places)}.")
    nearest = KDTree(places).query(places, 2)[0][:, 1]
    if wanted.kind == BAND and np.isinf(wanted.metres):
        wanted = replace(wanted, metres=float(np.ceil(nearest.max())))  # so that each has a neighbour

    if wanted.kind == QUEEN:
        if not (features.area > 0).any():
            raise WfcastError("--weights queen is for polygons. For points, use band or inverse.")
        pairs = sparse.coo_array(Graph.build_fuzzy_contiguity(features, buffer=0.5).sparse)
    else:
        pairs = _within(centres, places, place, wanted.metres)
    rows, cols = (ends[(pairs.row != pairs.col) & (pairs.data > 0)] for ends in pairs.coords)
    weight = wanted.weigh(np.hypot(*(centres[rows] - centres[cols]).T), nearest[place[rows]])
    if not len(rows):
        raise WfcastError(
            f"No feature has a neighbour. Use a --distance of at least {describe_distance(np.ceil(nearest.max()))}."
        )
    if alone := len(centres) - len(np.unique(rows)):
        log.warning("%s features have no neighbour.", f"{alone:,}")
    own = sparse.eye_array(len(centres)) * wanted.self_weight
    matrix = sparse.csr_array((weight, (rows, cols)), shape=own.shape) + own
    return MatrixWeights(matrix.tocsr(), wanted), float(np.median(nearest))


def _within(centres: np.ndarray, places: np.ndarray, place: np.ndarray, metres: float) -> sparse.coo_array:
    tree = KDTree(centres)
    if (pairs := tree.count_neighbors(tree, metres)) > MAX_PAIRS:
        raise WfcastError(
            f"These weights link {pairs:,} pairs of features; the limit is {MAX_PAIRS:,}. Give a shorter --distance."
        )
    if np.isinf(metres):
        return sparse.coo_array(np.ones((len(centres), len(centres)), bool))
    # libpysal does not link features that share a place, so it is given each place once.
    band = DistanceBand(places, metres * REACH_TOLERANCE, silence_warnings=True).sparse
    return sparse.coo_array((sparse.csr_array(band) + sparse.eye_array(len(places)))[place][:, place])
