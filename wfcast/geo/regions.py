"""Regions: a US state, a box in degrees, or the polygons of a vector file."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import shapely
from shapely import Geometry

from wfcast.errors import WfcastError
from wfcast.geo.shapes import LONLAT, lonlat_box, project, transformer, wrap_longitude

# The offline state outlines cut the coast by kilometres, and miss land borders by one or two.
COAST_PAD_METRES = 15_000
BORDER_PAD_METRES = 2_000


@dataclass(frozen=True)
class Region:
    """A named area in longitude and latitude.

    Statistics use `outline`. Forecasts fill `padded`, which also takes in what a coarse outline may miss.
    """

    name: str
    outline: Geometry
    padded: Geometry

    @classmethod
    def exact(cls, name: str, outline: Geometry) -> "Region":
        return cls(name, outline, outline)


RegionLike = Region | str | Path | tuple[float, float, float, float]


def resolve_region(region: RegionLike) -> Region:
    """The region that a state code or name, `west,south,east,north` or a vector file stands for."""
    if isinstance(region, Region):
        return region
    text = ",".join(map(str, region)) if isinstance(region, tuple | list) else str(region).strip()
    if re.fullmatch(r"[-+\d.,\s]+", text):
        return _box(text)
    if Path(text).is_file():
        return _polygons(Path(text))
    return _state(text)


def _box(text: str) -> Region:
    try:
        west, south, east, north = map(float, text.split(","))
    except ValueError:
        raise WfcastError(f"The box {text!r} needs four numbers: west,south,east,north.") from None
    if not (-90 <= south < north <= 90) or max(abs(west), abs(east)) > 360 or west == east:
        raise WfcastError(f"The box {text!r} is not west,south,east,north in degrees. Longitude comes first.")
    west, east = float(wrap_longitude(west)), float(wrap_longitude(east))
    if 0 < west - east < 180:
        raise WfcastError(f"The box {text!r} has its west edge east of its east edge. Swap the two.")
    return Region.exact(f"{west:g},{south:g},{east:g},{north:g}", lonlat_box(west, south, east, north))


def _polygons(path: Path) -> Region:
    from wfcast.geo.vectors import read_vector

    parts = shapely.get_parts(read_vector(path).union_all())
    outline = shapely.union_all(parts[shapely.area(parts) > 0])
    if outline.is_empty:
        raise WfcastError(f"{path.name} holds no polygons, so it cannot outline a region.")
    return Region.exact(path.stem, outline)


def _state(text: str) -> Region:
    import pyogrio

    # Found by path, because importing libpysal takes seconds.
    package = find_spec("libpysal")
    assert package and package.origin
    states = pyogrio.read_dataframe(Path(package.origin).parent / "examples/us_income/us48.shp")
    wanted = text.lower().replace("_", " ")
    chosen = (states.STATE_ABBR.str.lower() == wanted) | (states.STATE_NAME.str.lower() == wanted)
    if not chosen.any():
        raise WfcastError(
            f"{text!r} is not a region. Give the code or name of one of the lower 48 US states, "
            "west,south,east,north in degrees, or the path of a vector file."
        )
    outline = states[chosen].union_all()
    land = project(outline, "EPSG:5070")
    neighbours = project(states[~chosen & states.intersects(outline.buffer(1))].union_all(), "EPSG:5070")
    padded = (land.buffer(COAST_PAD_METRES) - neighbours) | land.buffer(BORDER_PAD_METRES)
    to_lonlat = transformer("EPSG:5070", LONLAT).transform
    padded = shapely.transform(padded.simplify(100).segmentize(10_000), to_lonlat, interleaved=False)
    return Region(states.STATE_NAME[chosen].iloc[0], outline, padded)
