"""Files of fires (FIRMS, HMS, agency lists, perimeters) as records in the store's form."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from wfcast.cube.sensors import REPORTED
from wfcast.days import today
from wfcast.errors import WfcastError
from wfcast.geo.shapes import LONLAT, parse_crs, transformer, wrap_longitude
from wfcast.sources.archives import VECTOR_SUFFIXES, content_suffix
from wfcast.sources.dates import to_minutes, to_timestamps
from wfcast.sources.satellites import identify
from wfcast.sources.tables import Table, read_bytes, read_table, to_numbers

LONGITUDE = ("longitude", "lon", "long", "lng")
LATITUDE = ("latitude", "lat")
EASTING, NORTHING = ("x", "easting"), ("y", "northing")
DATE = (
    *("acq_date", "yearday", "date", "datetime", "acq_datetime", "timestamp", "alarm_date", "discovery_date"),
    *("ignition_date", "ig_date", "start_date", "fire_date", "rep_date", "fecha", "data_alerta", "time"),
)
TIME = ("acq_time", "time")
FALSE_ALARM = ("false_alarm", "falso_alarme", "falsa_alarma")
SHAPE = "\0shape"  # no file can have a column of this name

# A few bad rows are dropped and counted. More than this mean that the file is being misread.
MOST_UNREADABLE = 0.05
FEW_ROWS = 3


@dataclass(frozen=True)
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


@dataclass
class FireFile:
    """A file's readable rows, other sensors' included, and the count of the rest by reason."""

    name: str
    records: pd.DataFrame
    dropped: Counter[str]


def read_fire_file(path: Path, layout: Layout) -> FireFile:
    return to_records(read_any(path, layout), layout)


def to_records(table: Table, layout: Layout) -> FireFile:
    lon, lat = positions(table, layout)
    day, minute = _times(table, layout)
    sensor, satellite = identify(table, layout.sensor)

    def numbers(*names: str) -> np.ndarray:
        column = table.find(*names)
        return np.full(len(lon), np.nan) if column is None else to_numbers(column)

    frp = (
        to_numbers(table.column(layout.frp_column)) if layout.frp_column else numbers("frp", "fire radpower")
    )
    version = table.find("version")
    records = pd.DataFrame(
        {
            "day": day,
            "minute": minute,
            "lon": lon,
            "lat": lat,
            "sensor": sensor,
            "satellite": satellite,
            "frp": np.where((frp >= 0) & (frp < 1e6), frp, np.nan),  # HMS writes -999 for none
            "footprint": numbers("scan") * numbers("track"),
            # NRT, RT and URT are FIRMS's feeds.
            "provisional": False if version is None else version.astype(str).str.upper().str.endswith("RT"),
            # In a list of reported fires, `type` means something else.
            "flagged": (numbers("type") > 0) & (sensor != REPORTED),
            "perimeter": _perimeters(table),
        }
    )
    records["twin"] = _twins(table, records) if (sensor == REPORTED).any() else 0
    dropped = Counter({"wrong number of cells": table.ragged})
    _refuse_if_many(table, table.ragged, "have more or fewer cells than its header", "Check its separators")
    for reason, unusable in {
        "no valid position": np.isnan(lon),
        "no valid date": np.isnan(day),
        "false alarm": numbers(*FALSE_ALARM) == 1,
    }.items():
        unusable = pd.Series(unusable, table.cells.index)[records.index]
        dropped[reason] = int(unusable.sum())
        records = records[~unusable]
    return FireFile(table.name, records.astype({"day": "int32"}), +dropped)


def read_any(path: Path, layout: Layout) -> Table:
    suffix = content_suffix(path)
    if suffix == ".json" and (content := read_bytes(path).removeprefix(b"\xef\xbb\xbf")).lstrip()[:1] == b"[":
        try:
            return Table(path.name, pd.DataFrame(json.loads(content)).astype(str).fillna(""))
        except ValueError as error:
            raise WfcastError(f"{path.name} is not a whole JSON list of records: {error}") from None
    if suffix in VECTOR_SUFFIXES:
        from wfcast.geo.vectors import read_vector

        features = read_vector(path, layout.crs)
        cells = pd.DataFrame(features.drop(columns=features.geometry.name)).astype(str).fillna("")
        return Table(path.name, cells.assign(**{SHAPE: features.geometry.to_numpy()}))
    return read_table(path)


def _perimeters(table: Table) -> np.ndarray | None:
    if SHAPE not in table.cells:
        return None
    shapes = table.cells[SHAPE].to_numpy()
    return np.where(shapely.area(shapes) > 0, shapely.to_wkb(shapes), np.array(None))


def _twins(table: Table, records: pd.DataFrame) -> pd.Series:
    """Agencies place fires at a town's centre, so rows that differ in any other cell are different fires."""
    content = pd.util.hash_pandas_object(table.cells.drop(columns=SHAPE, errors="ignore"), index=False)
    place_and_time = [records[column] for column in ("day", "minute", "lon", "lat")]
    return content.groupby(place_and_time, dropna=False).rank(method="dense").astype("int32") - 1


def positions(table: Table, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    if SHAPE in table.cells:
        lon, lat, *_ = shapely.bounds(shapely.point_on_surface(table.cells[SHAPE].to_numpy())).T
        return lon, lat

    projected = layout.crs is not None and not parse_crs(layout.crs).is_geographic
    x_names, y_names = (
        (EASTING + LONGITUDE, NORTHING + LATITUDE)
        if projected
        else (LONGITUDE + EASTING, LATITUDE + NORTHING)
    )
    x = table.column(layout.x_column) if layout.x_column else table.find(*x_names)
    y = table.column(layout.y_column) if layout.y_column else table.find(*y_names)
    if x is None or y is None:
        raise WfcastError(
            f"{table.name} has no coordinates that wfcast recognises, and fires cannot be mapped without them. "
            f"If two columns hold them, name them with --x-column and --y-column. {table.listing()}"
        )
    lon, lat = to_numbers(x), to_numbers(y)
    placed = (lon != 0) | (lat != 0)  # 0, 0 is how agencies write "not located"
    if projected and np.all(~(np.abs(lon) > 360) & ~(np.abs(lat) > 360)) and len(lon):
        raise WfcastError(
            f"{x.name} and {y.name} in {table.name} look like degrees, not {layout.crs}. Leave out --crs."
        )
    if layout.crs:
        lon, lat = transformer(layout.crs, LONLAT).transform(lon, lat)
    valid = placed & (np.abs(lat) <= 90) & (lon >= -180) & (lon <= 360)
    if not valid.all():
        _refuse_if_many(
            table,
            int((~valid).sum()),
            f"have no valid position, such as {x.name} {x[~valid].iloc[0]!r}, {y.name} {y[~valid].iloc[0]!r}",
            "Positions must be decimal degrees, or projected with --crs; if the columns are swapped or others "
            "hold the position, name them with --x-column and --y-column",
        )
    return np.where(valid, wrap_longitude(lon), np.nan), lat


def _times(table: Table, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """The UTC day of each row and its minute of that day."""
    dates = table.column(layout.date_column) if layout.date_column else table.find(*DATE)
    if dates is None:
        raise WfcastError(
            f"{table.name} has no date column that wfcast recognises. Name it with --date-column. {table.listing()}"
        )
    stamps = to_timestamps(dates, layout.date_order, table.name)
    day, minute = np.divmod(np.asarray((stamps - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(minutes=1)), 1440)
    valid = (stamps.year >= 1800) & (day <= today() + 1)
    if not valid.all():
        example = dates[~valid].iloc[0]
        problem = f"have no past date in {dates.name}, such as {example!r}"
        _refuse_if_many(
            table, int((~valid).sum()), problem, "Write dates as YYYY-MM-DD, or give --date-column"
        )

    times = table.column(layout.time_column) if layout.time_column else table.find(*TIME)
    if times is not None and times.name != dates.name:
        minute = to_minutes(times)
    elif np.unique(minute[valid]).size <= 1:
        minute = np.full(len(day), np.nan)  # one time on every row is a date without a time
    return np.where(valid, day, np.nan), np.floor(minute)


def _refuse_if_many(table: Table, count: int, problem: str, remedy: str) -> None:
    total = len(table.cells) + table.ragged
    if count > max(MOST_UNREADABLE * total, FEW_ROWS) or (count and count >= total / 2):
        raise WfcastError(f"{count:,} of {total:,} rows in {table.name} {problem}. {remedy}.")
