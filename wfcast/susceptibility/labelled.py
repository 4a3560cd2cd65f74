"""A table of places: where its rows lie, whether they burned, and its columns as predictors."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from wfcast.errors import WfcastError
from wfcast.sources.fills import FILL_VALUES, HUGE, without_fills
from wfcast.sources.located import (
    SHAPE,
    Layout,
    positions,
    read_one,
    refuse_if_ragged,
    strays,
)
from wfcast.sources.numbers import to_numbers
from wfcast.sources.tables import MISSING, Table, plain
from wfcast.susceptibility.choice import Choice, among
from wfcast.susceptibility.predictors import MAX_LEVELS, MAX_PREDICTORS, is_category
from wfcast.susceptibility.screening import bookkeeping

log = logging.getLogger(__name__)

LABEL_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "fire", "burned", "burnt", "presence", "present"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "nofire", "notfire", "nonfire", "unburned", "unburnt"), 0.0),
    **dict.fromkeys(("absence", "absent"), 0.0),
}
# A column in which more of the filled cells than this are numbers is one of numbers.
MOSTLY = 0.5


@dataclass(frozen=True)
class Located:
    """The rows that have a position. `table` no longer has the columns that gave it."""

    table: Table
    lon: np.ndarray
    lat: np.ndarray
    shapes: np.ndarray | None

    def where(self, wanted: np.ndarray) -> "Located":
        shapes = None if self.shapes is None else self.shapes[wanted]
        return Located(
            Table(self.table.name, self.table.cells[wanted]), self.lon[wanted], self.lat[wanted], shapes
        )


def read_located(path: Path, layout: Layout) -> Located:
    table = read_one(path, layout)
    table.cells = table.cells.reset_index(drop=True)
    refuse_if_ragged(table)
    if table.cells.empty:
        raise WfcastError(f"{table.name} has no rows.")
    lon, lat = positions(table, layout)
    lon[np.flatnonzero(np.isfinite(lon))[strays(lon[np.isfinite(lon)], lat[np.isfinite(lon)])]] = np.nan
    if lost := table.ragged + int(np.isnan(lon).sum()):
        log.warning(
            f"{lost:,} rows of {table.name} are left out: cut short, unplaced, or far from all the others."
        )
    shapes = table.cells.pop(SHAPE).to_numpy() if SHAPE in table.cells else None
    return Located(table, lon, lat, shapes).where(np.isfinite(lon))


def read_label(table: Table, name: str) -> np.ndarray:
    """How much fire each row had: 0 or 1, a count or an area. NaN where the table does not say."""
    column = table.column(name)
    numbers = to_numbers(column)
    values = np.where(np.isnan(numbers), column.map(plain).map(LABEL_WORDS).to_numpy(float), numbers)
    unknown = _is_blank(column).to_numpy() | np.isin(numbers, FILL_VALUES)
    if (unreadable := ~unknown & ~((values >= 0) & (values < HUGE))).any():
        raise WfcastError(
            f"{column.name} in {table.name} holds {column[unreadable].iloc[0]!r}. A label is 0 for no fire and "
            "1 or a count for fire; or yes and no; or empty where it is unknown."
        )
    if unknown.any():
        log.info(f"{unknown.sum():,} rows have no {column.name}. They are mapped, but teach nothing.")
    return np.where(unknown, np.nan, values)


def read_predictors(
    located: Located,
    coordinates: np.ndarray,
    choice: Choice,
    label: str | None = None,
) -> pd.DataFrame:
    """The columns that the user named, or else all that are no bookkeeping."""
    table, columns = located.table, dict[str, pd.Series]()
    label = label and str(table.column(label).name)
    if label and among(label, choice.features):
        raise WfcastError(f"{label} is the label, so it cannot be a predictor. Take it out of --features.")
    for header, text in table.cells.items():
        name, named = str(header), among(str(header), choice.features)
        if name == label or not choice.wants(name):
            continue
        values = _typed(name, text, choice)
        if not named and (kind := bookkeeping(name, values, coordinates)):
            choice.leave_out(name or "The unnamed column", f"it is {kind}")
            continue
        if is_category(values) and values.nunique() > MAX_LEVELS:
            raise WfcastError(
                f"{name} holds {values.nunique():,} different texts, such as {values.dropna().iloc[0]!r}; a "
                f"category has at most {MAX_LEVELS}. Make it numbers, group it, or take it out of --features."
            )
        if not columns.setdefault(name, values).equals(values):
            raise WfcastError(f"{table.name} has two different columns named {name!r}. Rename one.")
        if len(columns) > MAX_PREDICTORS:
            raise WfcastError(
                f"{table.name} has over {MAX_PREDICTORS} predictors. Choose some with --features."
            )
    return pd.DataFrame(columns, table.cells.index).reset_index(drop=True)


def _is_blank(text: pd.Series) -> pd.Series:
    return text.str.lower().isin([*MISSING, "?", ".", "--", "nodata"]) | text.str.fullmatch(r"#[A-Z/0]+[!?]")


def _typed(name: str, text: pd.Series, choice: Choice) -> pd.Series:
    """Floats, or lower-case text for a category, with NaN where a value is missing."""
    text = text.str.normalize("NFKC")
    numbers = to_numbers(text)
    blank = _is_blank(text) | (np.isnan(without_fills(numbers)) & ~np.isnan(numbers))
    words = ~blank & np.isnan(numbers)
    category = choice.says_category(name)
    if category or (category is None and words.sum() > MOSTLY * (~blank).sum()):
        # 21 and 21.0 are one class.
        codes = pd.Series(numbers, text.index).astype(str).str.removesuffix(".0")
        return text.str.lower().str.rstrip(".").where(words, codes).mask(blank)
    if words.any():
        log.warning(
            f"{words.sum():,} cells of {name} are no numbers, such as {text[words].iloc[0]!r}: taken as missing."
        )
    return pd.Series(numbers, text.index).mask(blank)
