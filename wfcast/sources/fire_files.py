"""Files of fires (FIRMS, HMS, agency lists, perimeters) as records in the store's form."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from wfcast.cube.sensors import REPORTED
from wfcast.days import today
from wfcast.errors import WfcastError
from wfcast.sources.dates import to_minutes, to_minutes_since_1970
from wfcast.sources.located import SHAPE, Layout, positions, read_any, refuse_if_many, refuse_if_ragged
from wfcast.sources.numbers import to_numbers
from wfcast.sources.satellites import identify
from wfcast.sources.tables import Table

DATE = (
    *("acq_date", "yearday", "date", "datetime", "acq_datetime", "timestamp", "alarm_date", "discovery_date"),
    *("ignition_date", "ig_date", "start_date", "fire_date", "rep_date", "fecha", "data_alerta", "time"),
)
TIME = ("acq_time", "time")
YES = ("true", "t", "yes", "y", "x", "sim", "si", "sí", "s", "verdadero", "verdadeiro")
FALSE_ALARM = ("false_alarm", "falso_alarme", "falsa_alarma")


@dataclass
class FireFile:
    """A file's readable rows, other sensors' included, and the count of the rest by reason."""

    name: str
    records: pd.DataFrame
    dropped: Counter[str]


def read_fire_file(path: Path, layout: Layout) -> FireFile:
    return to_records(read_any(path, layout), layout)


def to_records(table: Table, layout: Layout) -> FireFile:
    table = _one_point_a_row(table)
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
    rounded = np.allclose(lon, lon.round(2), 0, 1e-9, equal_nan=True)
    records["twin"] = _twins(table, records) if rounded or (sensor == REPORTED).any() else 0
    dropped = Counter({"wrong number of cells": table.ragged})
    refuse_if_ragged(table)
    for reason, unusable in {
        "no valid position": np.isnan(lon),
        "no valid date": np.isnan(day),
        "false alarm": _is_set(table.find(*FALSE_ALARM)),
    }.items():
        unusable = pd.Series(unusable, table.cells.index)[records.index]
        dropped[reason] = int(unusable.sum())
        records = records[~unusable]
    return FireFile(table.name, records.astype({"day": "int32"}), +dropped)


def _one_point_a_row(table: Table) -> Table:
    if SHAPE not in table.cells:
        return table
    shapes = table.cells[SHAPE].to_numpy()
    many = shapely.get_type_id(shapes) == shapely.GeometryType.MULTIPOINT
    points, row = shapely.get_parts(shapes[many], return_index=True)
    cells = pd.concat(
        [table.cells[~many], table.cells[many].iloc[row].assign(**{SHAPE: points})], ignore_index=True
    )
    return replace(table, cells=cells)


def _is_set(flag: pd.Series | None) -> np.ndarray | bool:
    return flag is not None and (flag.str.lower().isin(YES) | (to_numbers(flag) == 1)).to_numpy()


def _perimeters(table: Table) -> np.ndarray | None:
    if SHAPE not in table.cells:
        return None
    shapes = table.cells[SHAPE].to_numpy()
    return np.where(shapely.area(shapes) > 0, shapely.to_wkb(shapes), np.array(None))


def _twins(table: Table, records: pd.DataFrame) -> pd.Series:
    """Agencies place fires at a town's centre, and spreadsheets round: rows that differ in any cell are distinct."""
    content = pd.util.hash_pandas_object(table.cells.drop(columns=SHAPE, errors="ignore"), index=False)
    place_and_time = [records[column] for column in ("day", "minute", "lon", "lat")]
    return content.groupby(place_and_time, dropna=False).rank(method="dense").astype("int32") - 1


def _times(table: Table, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """The UTC day of each row and its minute of that day."""
    dates = table.column(layout.date_column) if layout.date_column else table.find(*DATE)
    if dates is None:
        raise WfcastError(
            f"{table.name} has no date column that wfcast recognises. Name it with --date-column. {table.listing()}"
        )
    day, minute = np.divmod(to_minutes_since_1970(dates, layout.date_order, table.name), 1440)
    valid = day <= today() + 1
    if not valid.all():
        example = dates[~valid].iloc[0]
        problem = f"have no past date in {dates.name}, such as {example!r}"
        refuse_if_many(
            table, int((~valid).sum()), problem, "Write dates as YYYY-MM-DD, or give --date-column"
        )

    times = table.column(layout.time_column) if layout.time_column else table.find(*TIME)
    if times is not None and times.name != dates.name:
        minute = to_minutes(times)
    elif np.unique(minute[valid]).size <= 1:
        minute = np.full(len(day), np.nan)  # one time on every row is a date without a time
    return np.where(valid, day, np.nan), np.floor(minute)
