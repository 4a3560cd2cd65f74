"""Tables and vector files whose rows lie somewhere: fires, assets, stations and samples."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import shapely

from wfcast.arguments import check_choice
from wfcast.cube.sensors import FIRE_KINDS
from wfcast.errors import WfcastError
from wfcast.geo.shapes import LONLAT, VECTOR_SUFFIXES, parse_crs, transformer, wrap_longitude
from wfcast.sources.archives import content_suffix, data_files
from wfcast.sources.dates import DATE_ORDERS
from wfcast.sources.fills import FILL_VALUES
from wfcast.sources.numbers import settle_thousands, to_degrees, to_numbers
from wfcast.sources.tables import Table, read_bytes, read_table, words_of

log = logging.getLogger(__name__)

LONGITUDE = ("longitude", "lon", "long", "lng")
LATITUDE = ("latitude", "lat")
EASTING, NORTHING = ("x", "easting"), ("y", "northing")
X_WORDS = {"x", "lon", "long", "lng", "longitude", "longitud", "easting", "xcoord"}
Y_WORDS = {"y", "lat", "latitude", "latitud", "northing", "ycoord"}
SHAPE = "\0shape"  # no file can have a column of this name
# A few bad rows are dropped and counted. More than this mean that the file is being misread.
MOST_UNREADABLE = 0.05
FEW_ROWS = 3
AGREEING_DEGREES = 0.1
STRAY_DEGREES, FEWEST_FOR_STRAYS = 25, 100


@dataclass
class Layout:
    """What a file does not say of itself, or says in words that wfcast does not know."""

    sensor: str | None = None
    crs: str | None = None
    x_column: str | None = None
    y_column: str | None = None
    date_column: str | None = None
    time_column: str | None = None
    frp_column: str | None = None
    date_order: str | None = None
    # How the user can tell the coordinate system and the coordinates' columns, for messages.
    crs_option: ClassVar[str] = "--crs"
    columns_remedy: ClassVar[str] = "name them with --x-column and --y-column"

    def __post_init__(self) -> None:
        self.sensor = self.sensor and check_choice("sensor", self.sensor, FIRE_KINDS)
        self.date_order = self.date_order and check_choice("date-order", self.date_order, DATE_ORDERS)


def read_any(path: Path, layout: Layout) -> Table:
    suffix = content_suffix(path)
    if suffix == ".json" and (content := read_bytes(path).removeprefix(b"\xef\xbb\xbf")).lstrip()[:1] == b"[":
        try:
            return Table(path.name, pd.DataFrame(json.loads(content)).astype(str).fillna(""))
        except ValueError as error:
            raise WfcastError(f"{path.name} is not a whole JSON list of records: {error}") from None
    if suffix in VECTOR_SUFFIXES:
        from wfcast.geo.vectors import read_vector

        features = read_vector(path, layout.crs, layout.crs_option)
        cells = pd.DataFrame(features.drop(columns=features.geometry.name)).astype(str).fillna("")
        return Table(path.name, settle_thousands(cells).assign(**{SHAPE: features.geometry.to_numpy()}))
    return read_table(path)


def read_one(path: Path, layout: Layout) -> Table:
    """A file, or the only one in an archive or a folder."""
    with data_files([path]) as files:
        if len(files) > 1:
            raise WfcastError(f"{path.name} holds {len(files)} data files. Name one of them.")
        return read_any(files[0], layout)


def shapes_of(table: Table, layout: Layout) -> np.ndarray:
    """Each row's shape in longitude and latitude, or None."""
    if SHAPE in table.cells:
        return shapely.force_2d(table.cells[SHAPE].to_numpy())
    lon, lat = positions(table, layout)
    return np.where(np.isfinite(lon), shapely.points(lon, lat), np.array(None))


def positions(
    table: Table, layout: Layout, most_unplaced: float = MOST_UNREADABLE
) -> tuple[np.ndarray, np.ndarray]:
    if SHAPE in table.cells:
        lon, lat, *_ = shapely.bounds(shapely.point_on_surface(table.cells[SHAPE].to_numpy())).T
        return lon, lat

    projected = layout.crs is not None and not parse_crs(layout.crs).is_geographic
    x_names, y_names = (
        (EASTING + LONGITUDE, NORTHING + LATITUDE)
        if projected
        else (LONGITUDE + EASTING, LATITUDE + NORTHING)
    )
    x, y = _axis(table, layout.x_column, x_names, X_WORDS), _axis(table, layout.y_column, y_names, Y_WORDS)
    if x is None or y is None:
        raise WfcastError(
            f"{table.name} has no coordinates that wfcast recognises, and its rows cannot be mapped without them. "
            f"If two columns hold them, {layout.columns_remedy}. {table.listing()}"
        )
    lon, lat = to_numbers(x), to_numbers(y)
    # 0, 0 is how agencies write "not located".
    placed = ((lon != 0) | (lat != 0)) & ~np.isin(lon, FILL_VALUES) & ~np.isin(lat, FILL_VALUES)
    if projected and np.all(~(np.abs(lon) > 360) & ~(np.abs(lat) > 360)) and len(lon):
        raise WfcastError(
            f"{x.name} and {y.name} in {table.name} look like degrees, not {layout.crs}. Leave out {layout.crs_option}."
        )
    if layout.crs:
        lon, lat = transformer(layout.crs, LONLAT).transform(lon, lat)
    valid = placed & (np.abs(lat) <= 90) & (lon >= -180) & (lon <= 360)
    if not valid.all():
        refuse_if_many(
            table,
            int((~valid).sum()),
            f"have no valid position, such as {x.name} {x[~valid].iloc[0]!r}, {y.name} {y[~valid].iloc[0]!r}",
            f"Positions must be decimal degrees, or projected with {layout.crs_option}; if the columns are swapped or "
            f"others hold the position, {layout.columns_remedy}",
            most_unplaced,
        )
    lon = np.where(valid, wrap_longitude(lon), np.nan)
    if projected:
        _compare_with_degrees(table, lon, lat, f"{x.name} and {y.name}, read as {layout.crs},")
    return lon, lat


def _axis(table: Table, named: str | None, usual: tuple[str, ...], words: set[str]) -> pd.Series | None:
    """Failing a usual name, a column such as x_25830 or POINT_X, if no other could be meant."""
    if (column := table.column(named) if named else table.find(*usual)) is not None:
        return column
    found = [name for name in table.cells.columns if (own := words_of(str(name))) & words and len(own) <= 2]
    return table.cells[found[0]] if len(found) == 1 else None


def _compare_with_degrees(table: Table, lon: np.ndarray, lat: np.ndarray, used: str) -> None:
    """A table that also gives degrees can show that its projected coordinates are being misread."""
    columns = [column for names in (LONGITUDE, LATITUDE) if (column := table.find(*names)) is not None]
    if len(columns) < 2 or not any((column != "").any() for column in columns):
        return
    # Without signs, since lists in degrees and minutes leave them out.
    other_lon, other_lat = map(to_degrees, columns)
    apart = np.where(
        (other_lon <= 180) & (other_lat <= 90) & (other_lat > 0),
        np.hypot(other_lon - np.abs(lon), other_lat - np.abs(lat)),
        np.nan,
    )
    agree, named = np.count_nonzero(apart <= AGREEING_DEGREES), f"{columns[0].name} and {columns[1].name}"
    if 2 * agree < np.isfinite(apart).sum():
        raise WfcastError(
            f"In {table.name}, {used} lie about {np.nanmedian(apart):.1f}° from its own {named}. "
            "Check that coordinate system, or remove the columns that are wrong."
        )
    if np.isnan(to_numbers(columns[1])).any() or agree < np.isfinite(lon).sum():
        log.warning(
            f"In {table.name}, {named} are not all sound decimal degrees, so {used} are used. "
            f"The two agree on {agree:,} of {len(lon):,} rows."
        )


def strays(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """The few positions that lie a continent away from all the others, as after a lost sign or digit."""
    if len(lon) < FEWEST_FOR_STRAYS:
        return np.zeros(len(lon), bool)
    turned = (lon - lon[np.argsort(lon)[len(lon) // 2]] + 180) % 360
    points = np.column_stack([turned, lat])
    low, high = np.partition(points, (FEW_ROWS, -FEW_ROWS - 1), axis=0)[[FEW_ROWS, -FEW_ROWS - 1]]
    reach = max(STRAY_DEGREES, *(high - low))
    return ((points < low - reach) | (points > high + reach)).any(axis=1)


def refuse_if_many(
    table: Table, count: int, problem: str, remedy: str, most: float = MOST_UNREADABLE
) -> None:
    total = len(table.cells) + table.ragged
    if count > max(most * total, FEW_ROWS) or (count and count >= total / 2):
        raise WfcastError(f"{count:,} of {total:,} rows in {table.name} {problem}. {remedy}.")


def refuse_if_ragged(table: Table) -> None:
    refuse_if_many(table, table.ragged, "have more or fewer cells than its header", "Check its separators")
