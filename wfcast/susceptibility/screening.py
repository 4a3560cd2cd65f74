"""Keeping out what must not be a predictor: coordinates, identifiers, dates, and the label in disguise."""

import logging

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from wfcast.errors import WfcastError
from wfcast.sources.located import X_WORDS, Y_WORDS
from wfcast.sources.tables import words_of
from wfcast.susceptibility.choice import Choice, among
from wfcast.susceptibility.predictors import MAX_LEVELS, describe_predictors, encode, is_category
from wfcast.susceptibility.validation import auc

ID_WORDS = {
    *("id", "fid", "gid", "oid", "uid", "uuid", "objectid", "pointid", "cellid", "unnamed"),
    # The US Census's.
    *("geoid", "affgeoid", "fips", "statefp", "statens", "countyfp", "countyns", "tractce"),
}
ID_NAMES = {"", "index", "row", "col", "column", "cell", "fold", "block", "split"}
# These also name classes and measures, such as a land-cover code or the drought code.
CODE_WORDS = {"cod", "code", "codigo", "key", "no", "nr", "zip"}
TEXT_WORDS = {"note", "notes", "remark", "remarks", "comment", "comments"}
DATE_WORDS = {"date", "datetime", "timestamp", "fecha"}
# These make a date only on their own: "time since fire" and "rain 30 day" are predictors.
CALENDAR_WORDS = {"time", "year", "yr", "month", "week", "day", "doy", "julian", "hour", "año", "mes"}
CALENDAR_FILLERS = {"of", "acq", "fire", "ignition", "discovery", "start", "end"}
WRITTEN_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b.*|\d{4}-\d\d|(19|20)\d\d[01]\d[0-3]\d(\.0)?"
# How much of a column's variance a plane through the places must explain, with and without a telling name.
PLANE_IF_NAMED, PLANE = 0.9, 0.9999
# No driver of fire separates it this well alone.
GIVEAWAY_AUC = 0.99
SAMPLE_ROWS = 5000


def bookkeeping(name: str, values: pd.Series, coordinates: np.ndarray) -> str | None:
    """What a column is, if it says only where, when or which a row is. `coordinates` is (row, any number)."""
    words, known = words_of(name), values.dropna()
    if values.nunique(dropna=False) < 2:  # a flag that is either set or blank does vary
        return "the same or unknown everywhere"
    calendar = words & CALENDAR_WORDS and words <= CALENDAR_WORDS | CALENDAR_FILLERS
    if (
        words & DATE_WORDS
        or calendar
        or known[:SAMPLE_ROWS].astype(str).str.fullmatch(WRITTEN_DATE).mean() > 0.9
    ):
        return "a date"
    if words & ID_WORDS or name.strip().lower() in ID_NAMES:
        return "an identifier"
    if is_category(values):
        return "free text" if known.nunique() > MAX_LEVELS or words & TEXT_WORDS else None
    plane = _share_on_plane(known.to_numpy(), coordinates[values.notna()])
    if (
        plane > (PLANE_IF_NAMED if words & (X_WORDS | Y_WORDS) else PLANE)
        or name.lower() in X_WORDS | Y_WORDS
    ):
        return "a coordinate"
    numbering = known.is_unique and (known.is_monotonic_increasing or np.ptp(known) < 2 * len(known))
    if known.nunique() > MAX_LEVELS and (known % 1 == 0).all() and (numbering or words & CODE_WORDS):
        return None if "drought" in words else "an identifier"
    return None


def _share_on_plane(values: np.ndarray, coordinates: np.ndarray) -> float:
    step = len(values) // SAMPLE_ROWS + 1
    values, axes = (
        values[::step] - values[::step].mean(),
        coordinates[::step] - coordinates[::step].mean(axis=0),
    )
    residual = values - axes @ np.linalg.lstsq(axes, values)[0]
    return 1 - residual.var() / values.var() if len(values) > 20 and values.any() else 0


def screen(frame: pd.DataFrame, fire: np.ndarray, choice: Choice) -> list[str]:
    """The predictors that vary and do not give the label away."""
    kept = []
    for name in frame.columns:
        if frame[name].nunique(dropna=False) < 2:
            choice.leave_out(name, "it is the same or unknown everywhere")
        elif among(name, choice.trusted) or not (reason := _giveaway(frame[[name]], fire)):
            kept.append(name)
        elif among(name, choice.features):
            raise WfcastError(
                f"{name} gives the label away: {reason}. Take it out of --features or, if it is truly known "
                f"before any fire, add --trust {name}."
            )
        else:
            remedy = f"--trust {name} keeps it"
            choice.leave_out(name, f"it gives the label away, since {reason} ({remedy})", logging.WARNING)
    if not kept:
        raise WfcastError("No predictor is left. Add columns, or rasters and vectors with --predictor.")
    return kept


def _giveaway(column: pd.DataFrame, fire: np.ndarray) -> str | None:
    codes = pd.factorize(column.iloc[:, 0], use_na_sentinel=False)[0]
    unusual = codes != np.bincount(codes[~fire]).argmax()
    if unusual[~fire].mean() < 0.001 and unusual[fire].sum() >= max(10, 0.1 * fire.sum()):
        return "it varies only where there is fire"
    rows = encode(column, describe_predictors(column))
    fit, test, fit_fire, test_fire = train_test_split(
        rows, fire, test_size=0.5, stratify=fire, random_state=0
    )
    tree = DecisionTreeClassifier(max_leaf_nodes=rows.shape[1] + 5, class_weight="balanced", random_state=0)
    skill = auc(test_fire, tree.fit(fit, fit_fire).predict_proba(test)[:, 1])
    return f"alone it has an AUC of {skill:.3f}" if skill >= GIVEAWAY_AUC else None
