"""Moving points and outlines between coordinate systems, across the date line too."""

from functools import cache
from typing import Any

import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError
from shapely import Geometry

from wfcast.errors import WfcastError

LONLAT = "EPSG:4326"
VECTOR_SUFFIXES = {".fgb", ".geojson", ".gml", ".gpkg", ".json", ".kml", ".shp"}
VAST_DEGREES = 60
Bounds = tuple[float, float, float, float]


def parse_crs(text: Any) -> CRS:
    try:
        return CRS.from_user_input(text)
    except CRSError:
        raise WfcastError(f"{text!r} is not a coordinate system. Give a code such as EPSG:3310.") from None


@cache
def transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def project(lonlat: Geometry, crs: Any) -> Geometry:
    """A longitude/latitude outline in `crs`, with enough vertices for its edges to curve."""
    move = transformer(LONLAT, str(crs)).transform
    moved = shapely.transform(shapely.segmentize(lonlat, 0.1), move, interleaved=False)
    return shapely.make_valid(moved, method="structure", keep_collapsed=False)


def wrap_longitude(lon: Any) -> Any:
    """Longitudes in -180..180. Those already there keep their exact value."""
    return np.where(lon > 180, lon - 360, np.where(lon < -180, lon + 360, lon))


def lonlat_box(west: float, south: float, east: float, north: float) -> Geometry:
    """A box in degrees. Where `west` lies east of `east`, it crosses the date line."""
    if west <= east:
        return shapely.box(west, south, east, north)
    return shapely.union(shapely.box(west, south, 180, north), shapely.box(-180, south, east, north))


def lonlat_extent(lon: np.ndarray, lat: np.ndarray) -> Bounds:
    """The narrowest box around points: it leaves out the widest empty stretch of longitude."""
    ordered = np.unique(lon)
    widest = int(np.argmax(np.diff(ordered, append=ordered[0] + 360)))
    west, east = ordered[(widest + 1) % len(ordered)], ordered[widest]
    return float(west), float(lat.min()), float(east), float(lat.max())


def outline_extent(lonlat: Geometry) -> Bounds:
    return lonlat_extent(*shapely.get_coordinates(shapely.segmentize(lonlat, 1)).T)


def padded_box(extent: Bounds, degrees: float) -> Geometry:
    west, south, east, north = extent
    south, north = max(south - degrees, -90), min(north + degrees, 90)
    if east - west + (360 if east < west else 0) + 2 * degrees >= 360:
        return lonlat_box(-180, south, 180, north)
    return lonlat_box(
        float(wrap_longitude(west - degrees)), south, float(wrap_longitude(east + degrees)), north
    )


def tidied(lonlat: np.ndarray) -> np.ndarray:
    """Shapes in degrees made valid, with their longitudes in -180..180, and cut where they cross the date line."""
    shapes = lonlat.copy()
    west, _, east, _ = shapely.bounds(shapes).T
    wide = (east - west > 180) | (east > 180) | (west < -180)
    shapes[wide] = [_unwrapped(shape) for shape in shapes[wide]]
    # By structure, so that where two parts overlap there is no hole.
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure")
    shapes[wide] = [_split_at_date_line(shape) for shape in shapes[wide]]
    return shapes


def _unwrapped(shape: Geometry) -> Geometry:
    """An edge takes the short way round the Earth, so one that jumps the date line runs on past 180."""
    if not isinstance(shape, shapely.Polygon | shapely.LineString):
        return type(shape)([*map(_unwrapped, shape.geoms)]) if hasattr(shape, "geoms") else shape
    lon, lat = shapely.get_coordinates(shape).T
    short = lon + 360 * np.round((np.unwrap(lon, period=360) - lon) / 360)
    # These do mean the long way: a side of a map of the world, a box around much of it, and a ring round a pole.
    is_vast_box = len(lon) <= 5 and max(np.ptp(lat), np.ptp(short)) > VAST_DEGREES
    circles = isinstance(shape, shapely.Polygon) and short[len(shape.exterior.coords) - 1] != short[0]
    if is_vast_box or circles or (np.abs(np.diff(lon)) == 360).any():
        return shape
    return shapely.transform(shape, lambda _: np.column_stack([short, lat]))


def _split_at_date_line(shape: shapely.Geometry) -> shapely.Geometry:
    """Bring longitudes into -180..180."""
    turns = (
        shapely.affinity.translate(shape, turn) & shapely.box(-180, -90, 180, 90) for turn in (-360, 0, 360)
    )
    return shapely.union_all(
        [part for part in turns if shapely.get_dimensions(part) == shapely.get_dimensions(shape)]
    )
