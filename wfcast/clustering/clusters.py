"""Adjoining hot or cold units as polygons, with their statistics."""

from collections import defaultdict
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox
from rasterio.features import shapes
from scipy import ndimage

from wfcast.clustering.field import Field
from wfcast.clustering.significance import HOT, Significance
from wfcast.geo.cells import centres_of, lonlat_at, to_lonlat
from wfcast.geo.grids import cell_size
from wfcast.geo.linking import groups_of
from wfcast.geo.shapes import wrap_longitude

# Polygons adjoin across a sliver of this many metres, and points within this many usual spacings.
SLIVER, SPACINGS = 1.0, 1.5


def find_clusters(field: Field, found: Significance) -> geopandas.GeoDataFrame:
    """One row for each cluster: the hot ones first, each kind from its strongest down."""
    label = _label(field, np.sign(np.nan_to_num(found.classes)) * (np.abs(found.classes) >= HOT))
    members = np.flatnonzero(label)
    units = pd.DataFrame({"value": field.values[members], "z": np.abs(found.z[members])}, members)
    groups = units.groupby(label[members])
    peak = groups.z.idxmax().to_numpy(np.intp)
    outlines = geopandas.GeoSeries(outline_labels(field, label), crs=field.grid.crs.wkt)  # type: ignore[union-attr]
    lon, lat = to_lonlat(*_positions(field, peak), field.grid)
    columns = {
        "kind": np.where(found.z[peak] > 0, "hot", "cold"),
        "cells" if field.features is None else "features": groups.size().to_numpy(),
        "area_km2": _square_km(outlines, field.grid),
        "count": groups.value.sum().to_numpy(),
        "mean": groups.value.mean().to_numpy(),
        "peak_z": found.z[peak],
        "peak_p": found.p[peak],
        "peak_class": found.classes[peak].astype(int),
        "peak_lon": wrap_longitude(lon),
        "peak_lat": lat,
    }
    clusters = geopandas.GeoDataFrame(columns, geometry=outlines)
    clusters = clusters.iloc[np.lexsort((-np.abs(found.z[peak]), found.z[peak] < 0))].reset_index(drop=True)
    clusters.insert(0, "cluster", clusters.index + 1)
    return clusters


def outline_labels(field: Field, label: np.ndarray) -> list[shapely.Geometry]:
    """The shape of the units of each label above 0 that occurs, in the labels' order."""
    if field.features is not None:
        return list(field.features.geometry[label > 0].groupby(label[label > 0]).agg(shapely.union_all))
    plane = np.append(label, 0).astype(np.int32)[field.units]
    parts = defaultdict(list)
    for shape, number in shapes(plane, plane > 0, transform=field.grid.affine):
        parts[number].append(shapely.geometry.shape(shape))
    return [shapely.MultiPolygon(parts[number]) for number in sorted(parts)]


def _label(field: Field, sign: np.ndarray) -> np.ndarray:
    """A number above 0 for the cluster of each unit whose sign is not 0."""
    if field.features is None:
        plane = np.append(sign, 0).astype(np.int8)[field.units]
        hot, hot_count = ndimage.label(plane > 0, np.ones((3, 3)))
        cold, _ = ndimage.label(plane < 0, np.ones((3, 3)))
        return np.where(cold, cold + hot_count, hot)[field.units >= 0]
    members = np.flatnonzero(sign)
    spots = field.features.geometry.to_numpy()[members]
    gap = SLIVER if field.features.area.any() else SPACINGS * field.facts["spacing_metres"]
    pairs = shapely.STRtree(spots).query(spots, "dwithin", gap)
    pairs = pairs[:, sign[members][pairs[0]] == sign[members][pairs[1]]]
    label = np.zeros(len(sign), int)
    label[members] = 1 + groups_of(pairs, len(spots))
    return label


def _positions(field: Field, units: np.ndarray) -> tuple[Any, Any]:
    if field.features is not None:
        x, y = shapely.get_coordinates(field.features.geometry.iloc[units].representative_point()).T
        return x, y
    return centres_of(np.flatnonzero(field.units >= 0)[units], field.grid)


def _square_km(outlines: geopandas.GeoSeries, grid: GeoBox) -> np.ndarray:
    """Areas on the ground, whatever the grid's own projection does to them."""
    middle, _ = lonlat_at(grid.width / 2, grid.height / 2, grid)
    curved = outlines.segmentize(16 * cell_size(grid))
    return curved.to_crs(f"+proj=cea +lon_0={middle} +datum=WGS84").area.to_numpy() / 1e6
