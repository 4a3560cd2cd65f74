"""Predictors, and the columns of numbers that a forest sees of them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

log = logging.getLogger(__name__)

# More values than this make a column a list of names, not a category.
MAX_LEVELS = 64
MAX_PREDICTORS = 250


@dataclass(frozen=True)
class Predictor:
    """A number, or a category with one column for each of its levels."""

    name: str
    levels: Sequence[str] = ()


def is_category(column: pd.Series) -> bool:
    return column.dtype.kind != "f"


def describe_predictors(frame: pd.DataFrame) -> list[Predictor]:
    return [
        Predictor(str(name), sorted(column.dropna().unique()) if is_category(column) else ())
        for name, column in frame.items()
    ]


def player_of(predictors: Sequence[Predictor]) -> np.ndarray:
    """For each column, the number of its predictor."""
    return np.repeat(np.arange(len(predictors)), [len(predictor.levels) or 1 for predictor in predictors])


def encode(frame: pd.DataFrame, predictors: Sequence[Predictor]) -> np.ndarray:
    """Float32 (row, column). Missing values stay NaN, since the trees learn which way to send them."""
    return np.column_stack([_columns(frame[predictor.name], predictor) for predictor in predictors])


def _columns(values: pd.Series, predictor: Predictor) -> np.ndarray:
    if not predictor.levels:
        return values.to_numpy(np.float32)
    codes = pd.Index(predictor.levels).get_indexer(values)
    if len(unknown := values[(codes < 0) & values.notna()]):
        log.warning(
            f"{len(unknown):,} rows have a {predictor.name} that the forest never saw, such as "
            f"{unknown.iloc[0]!r}. They count as missing."
        )
    return np.where(codes[:, None] < 0, np.float32("nan"), codes[:, None] == np.arange(len(predictor.levels)))
