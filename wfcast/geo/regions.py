"""Regions: a US state, a box in degrees, or the polygons of a vector file."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from wfcast.arguments import as_path
from wfcast.errors import WfcastError
from wfcast.geo.shapes import LONLAT, lonlat_box, project, transformer, wrap_longitude

# The offline state outlines cut the coast by kilometres, and miss land borders by one or two.
COAST_PAD_METRES = 15_000
BORDER_PAD_METRES = 2_000
OUTLINE_ERROR_DEGREES = 0.05
# Of a file. The system raises an error when asked about a longer one.
LONGEST_NAME = 200
LOWER_48_BOUNDS = (-125, 24, -66, 49.5)
# Boxes along the Pacific, Gulf and Atlantic coasts that hold no other country's land.
US_SEAS = (
    (-130, 32.5, -117, 48.3),
    (-97.5, 25.9, -79.5, 31),
    (-84, 24, -79.5, 26),
    (-82, 27.5, -66, 41.6),
    (-74, 41, -67, 44.6),
)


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


def resolve_region(region: RegionLike, gazetteer: Callable[[str], Region] | None = None) -> Region:
    """The region that a state code or name, `west,south,east,north` or a vector file stands for.

    `gazetteer` looks up any other name.
    """
    if isinstance(region, Region):
        return region
    text = ",".join(map(str, region)) if isinstance(region, tuple | list) else str(region).strip()
    if re.fullmatch(r"[-+\d.,\s]+", text):
        return _box(text)
    if len(Path(text).name) <= LONGEST_NAME and as_path(text).is_file():
        return _polygons(as_path(text))
    return _state(text, gazetteer)


def _box(text: str) -> Region:
    try:
        west, south, east, north = map(float, text.split(","))
    except ValueError:
        raise WfcastError(f"The box {text!r} needs four numbers: west,south,east,north.") from None
    if not (-90 <= south < north <= 90) or max(abs(west), abs(east)) > 360 or west == east:
        raise WfcastError(f"The box {text!r} is not west,south,east,north in degrees. Longitude comes first.")
    west, east = (-180, 180) if east - west >= 360 else map(float, wrap_longitude(np.array([west, east])))
    if 0 <= west - east < 180 or west - east == 360:
        raise WfcastError(f"The box {text!r} has its west edge east of its east edge. Swap the two.")
    return Region.exact(f"{west:g},{south:g},{east:g},{north:g}", lonlat_box(west, south, east, north))


def _polygons(path: Path) -> Region:
    from wfcast.geo.vectors import read_vector

    parts = shapely.get_parts(read_vector(path, crs_option=None).union_all())
    outline = shapely.union_all(parts[shapely.area(parts) > 0])
    if outline.is_empty:
        raise WfcastError(f"{path.name} holds no polygons, so it cannot outline a region.")
    return Region.exact(path.stem, outline)


def lower_48() -> Any:
    """The states' outlines, as a GeoDataFrame."""
    import pyogrio

    # Found by path, because importing libpysal takes seconds.
    package = find_spec("libpysal")
    assert package and package.origin
    return pyogrio.read_dataframe(Path(package.origin).parent / "examples/us_income/us48.shp")


def share_in_lower_48(outline: Geometry) -> float:
    """How much of an outline lies in the contiguous United States or off their coasts."""
    states = lower_48().geometry
    near = shapely.buffer(states[states.intersects(outline)].to_numpy(), OUTLINE_ERROR_DEGREES, quad_segs=1)
    if not len(near):
        return 0
    return (outline & shapely.union_all([*near, *(shapely.box(*sea) for sea in US_SEAS)])).area / outline.area


def _state(text: str, gazetteer: Callable[[str], Region] | None) -> Region:
    states = lower_48()
    wanted = text.lower().replace("_", " ")
    chosen = (states.STATE_ABBR.str.lower() == wanted) | (states.STATE_NAME.str.lower() == wanted)
    if not chosen.any():
        if gazetteer and not re.search(r"[/\\]|\.\w{3,7}$", text):  # a mistyped path is no name
            return gazetteer(text)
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
