"""Merging new fire records into the store: duplicates go, static heat sources are set aside."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from wfcast.cube.coverage import Coverage, Span, Status
from wfcast.cube.fires import SCHEMA, write_fires
from wfcast.cube.sensors import REPORTED, UNNAMED
from wfcast.cube.workspace import Workspace
from wfcast.days import runs

SPOT_DEGREES = 0.01
SPOTS_PER_ROW = 36_002

# A spot is a static source once, within a year, it was hot on this many days spread over this many
# 30-day periods (a wildfire does not last so long in one place), or flagged by the provider this often.
HOT_DAYS, HOT_PERIODS, FLAGGED_DAYS = 8, 5, 3
MEMORY_DAYS = 365


@dataclass(frozen=True)
class Revision:
    """Days that a fetch brings anew, of one satellite or of all that carry a sensor."""

    sensor: str
    satellite: str | None
    days: frozenset[int]


def add_fires(
    workspace: Workspace, new: pd.DataFrame, spans: Iterable[Span], revisions: Sequence[Revision] = ()
) -> tuple[int, Counter[str]]:
    """Store the records and their coverage. Return how many fires were added and why the others were not.

    With `revisions`, the records are fetched ones, and take the place of those fetched before.
    """
    with workspace.editing():
        store = workspace.fires()
        old, kept = store.records().to_pandas(), store.coverage.spans
        old["fetched"] = old.get("fetched", False)
        for revision in revisions:
            old, kept = _without(revision, old, kept)
        new = _to_table(new.assign(static=False, fetched=bool(revisions))).to_pandas()
        records = pd.concat([old.assign(new=False), new.assign(new=True)], ignore_index=True)
        records = records[~_duplicates(records)].sort_values(
            ["day", "minute", "lon", "lat"], ignore_index=True
        )
        records["static"] = records.flagged | _on_static_source(records)

        added = records[records.new]
        coverage = Coverage([*kept, *spans])
        if len(added) or revisions or coverage.spans != store.coverage.spans:
            write_fires(workspace.fires_path, _to_table(records), coverage)
    dropped = Counter(
        {
            "duplicate": len(new) - len(added),
            "static heat source, by the file's type column": int(added.flagged.sum()),
            "static heat source, by its past": int((added.static & ~added.flagged).sum()),
        }
    )
    return int((~added.static).sum()), +dropped


def _without(revision: Revision, records: pd.DataFrame, spans: list[Span]) -> tuple[pd.DataFrame, list[Span]]:
    revised = records.fetched & (records.sensor == revision.sensor) & records.day.isin(revision.days)
    if revision.satellite:
        revised &= records.satellite == revision.satellite

    def rest(span: Span) -> list[Span]:
        its_own = revision.satellite in (None, span.satellite) or span.status == Status.FAILED
        if span.fetched and span.sensor == revision.sensor and its_own:
            return [replace(span, days=run) for run in runs(set(span.days) - revision.days)]
        return [span]

    return records[~revised], [part for span in spans for part in rest(span)]


def _to_table(records: pd.DataFrame) -> pa.Table:
    """Missing numbers stay NaN and do not become nulls, so that they read straight into NumPy."""
    columns = [
        pa.array(records[column.name], column.type, from_pandas=not pa.types.is_floating(column.type))
        for column in SCHEMA
    ]
    return pa.Table.from_arrays(columns, schema=SCHEMA)


def _spots(records: pd.DataFrame) -> np.ndarray:
    """A number for each record's spot on a global lattice, so that no grid or region matters."""
    row = np.floor((records.lat.to_numpy() + 90) / SPOT_DEGREES).astype(np.int64)
    col = np.floor((records.lon.to_numpy() + 180) / SPOT_DEGREES).astype(np.int64)
    return row * SPOTS_PER_ROW + col


def _around(spots: np.ndarray) -> np.ndarray:
    """Each spot with its eight neighbours, as nine columns."""
    steps = np.arange(-1, 2)
    return spots[:, None] + (steps[:, None] * SPOTS_PER_ROW + steps).ravel()


def _duplicates(records: pd.DataFrame) -> np.ndarray:
    """Repeats, and poorer copies of a detection that the store holds in a better form."""
    identity = records[["sensor", "satellite", "day", "minute", "lon", "lat", "twin", "perimeter"]].round(5)
    fullest_first = np.lexsort(
        (records.fetched, records.footprint.isna(), records.frp.isna(), records.provisional)
    )
    duplicate = identity.iloc[fullest_first].duplicated().sort_index().to_numpy()

    # Another release of a detection rounds or shifts its position, so those match by neighbourhood.
    detection = (records.sensor != REPORTED).to_numpy()
    bare = (records.minute.isna() | (records.satellite == UNNAMED)).to_numpy()
    provisional = records.provisional.to_numpy()
    by_sensor = _superseded(records, "sensor", poor=detection & bare, good=~bare)
    by_satellite = _superseded(records, "satellite", poor=provisional & ~bare, good=~provisional & ~bare)
    return duplicate | by_sensor | by_satellite


def _superseded(records: pd.DataFrame, column: str, poor: np.ndarray, good: np.ndarray) -> np.ndarray:
    """The poor records next to a good one of the same day that agrees with them in `column`."""
    superseded = np.zeros(len(records), bool)
    if poor.any() and good.any():
        group = records.groupby([column, "day"]).ngroup().to_numpy()
        keys = group * SPOTS_PER_ROW**2 + _spots(records)
        superseded[poor] = np.isin(_around(keys[poor]), keys[good]).any(axis=1)
    return superseded


def _on_static_source(records: pd.DataFrame) -> np.ndarray:
    """Detections at or beside a spot that earlier days showed to be static. Later days play no part."""
    detections = records.assign(spot=_spots(records))[records.sensor != REPORTED]
    hot = detections.groupby(["spot", "day"], as_index=False).flagged.any()
    hot = hot[hot.groupby("spot").day.transform("size") >= min(HOT_DAYS, FLAGGED_DAYS)]
    spot, day = hot.spot.to_numpy(), hot.day.to_numpy().astype(np.int64)

    # Rows are ordered by spot and day, so each row's past year is a slice that ends with the row.
    keys = spot * 1_000_000 + day
    first, last = np.searchsorted(keys, keys - MEMORY_DAYS), np.arange(len(keys))
    flags = np.cumsum(np.r_[0, hot.flagged])
    periods = np.cumsum(np.diff(day // 30, prepend=0) != 0)
    lasting = (last - first + 1 >= HOT_DAYS) & (periods[last] - periods[first] + 1 >= HOT_PERIODS)
    proven = lasting | (flags[last + 1] - flags[first] >= FLAGGED_DAYS)

    proofs = np.sort(np.r_[-1_000_000_000, (_around(spot[proven]) * 1_000_000 + day[proven, None]).ravel()])
    asked = detections.spot.to_numpy() * 1_000_000 + detections.day.to_numpy()
    static = np.zeros(len(records), bool)
    static[detections.index] = asked - proofs[np.searchsorted(proofs, asked) - 1] <= MEMORY_DAYS
    return static
