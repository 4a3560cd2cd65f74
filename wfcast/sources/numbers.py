"""Numbers as tables spell them: with decimal points or commas, and with or without thousands."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd

# The rows that show how a file writes its numbers.
SAMPLE_ROWS = 500
# The share of a column's cells that must show a decimal mark for the column to vouch for it.
VOUCHING = 0.1
DEGREES = r"(?i)lat|lon|lng"


def to_numbers(column: pd.Series) -> np.ndarray:
    """A column as floats, with NaN for whatever is no number."""
    try:
        return column.replace("", None).astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError):
        pass
    text = (
        column.astype(str).str.normalize("NFKC").str.replace("−", "-").str.replace("[\\s'°%]", "", regex=True)
    )
    # As accountants write a negative number: (1.5) or 1.5-.
    text = text.str.replace(r"^\(([0-9.,]+)\)$", r"-\1", regex=True).str.replace(
        r"^([0-9.,]+)-$", r"-\1", regex=True
    )
    decimal = _decimal_shown(text) or (
        "," if text.str.contains(",").sum() > text.str.contains(r"\.").sum() else "."
    )
    return pd.to_numeric(_with_point(text, decimal), errors="coerce").to_numpy(float, na_value=np.nan)


def to_degrees(column: pd.Series) -> np.ndarray:
    """Without their sign, angles that may also be written in degrees, minutes and seconds."""
    parts = column.astype(str).str.extract(r"^\D*([0-9]+)[°º: ]+([0-9]+)[^0-9.,]+([0-9]+)").astype(float)
    return np.where(parts[0].notna(), parts.to_numpy() @ [1, 1 / 60, 1 / 3600], np.abs(to_numbers(column)))


def settle_thousands(cells: pd.DataFrame) -> pd.DataFrame:
    """Respell the columns in which 1.234 or 1,234 groups thousands, as the rest of the file shows."""
    sample, cells = cells.iloc[:: max(len(cells) // SAMPLE_ROWS, 1)], cells.copy(deep=False)

    @cache
    def shown() -> set[str | None]:
        return {_decimal_shown(column, VOUCHING) for _, column in sample.items()} - {None}

    for at, seen in enumerate(sample.to_numpy(object).T):
        text = "\n".join(seen)
        for mark, other in ((".", ","), (",", ".")):
            # Most columns show at a glance that they have no such number, or decimals of another length.
            if re.search(rf"\d[{mark}](?!\d{{3}}(?!\d))", text) or (
                mark not in text and len(sample) == len(cells)
            ):
                continue
            if _groups_thousands(column := cells.iloc[:, at], mark, shown):
                cells.isetitem(at, _with_point(column, other))
    return cells


def _groups_thousands(column: pd.Series, mark: str, shown: Callable[[], set]) -> bool:
    """`shown` gives the decimal marks of the file's columns."""
    marked = column[column.str.contains(mark, regex=False)]
    if marked.empty or not marked.str.fullmatch(_grouped(mark)).all() or re.search(DEGREES, str(column.name)):
        return False
    beside_hundreds = column.str.fullmatch(r"[-+]?[1-9]\d\d").any()
    if not shown() or len(shown()) > 1:
        return mark == "," and beside_hundreds
    # Numbers that all have three digits after a mark, and could be degrees, are more likely pasted from elsewhere.
    beyond_degrees = marked.str.extract(r"(\d+)")[0].astype(int).max() > 180
    return mark not in shown() and (beside_hundreds or beyond_degrees or mark == ",")


def _decimal_shown(text: pd.Series, share: float = 0) -> str | None:
    """The decimal mark of the numbers that leave no doubt, such as 0.5 and 1,234,567, if over this share do."""
    votes = {
        mark: (
            text.str.fullmatch(rf"([-+]?\d*|{_grouped(other)})[{mark}]\d+|{_grouped(other)}[{other}]\d{{3}}")
            & ~text.str.fullmatch(_grouped(mark))
        ).sum()
        for mark, other in ((".", ","), (",", "."))
    }
    return max(votes, key=votes.__getitem__) if max(votes.values()) > share * len(text) else None


def _with_point(text: pd.Series, decimal: str) -> pd.Series:
    thousands = "." if decimal == "," else ","
    grouped = text.str.fullmatch(_grouped(thousands) + rf"([{decimal}]\d*)?")
    return text.mask(grouped, text.str.replace(thousands, "")).str.replace(decimal, ".")


def _grouped(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+"
