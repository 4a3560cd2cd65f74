"""CSV files that a spreadsheet opens as they are meant: in UTF-8, and with text that stays text."""

import re
from pathlib import Path

import pandas as pd

from wfcast.files import atomic

# A spreadsheet runs a cell that starts with one of these as a formula.
FORMULA = ("=", "+", "-", "@", "\t", "\r")
NEGATIVE = r"-[0-9]+(\.[0-9]+)?"


def write_csv(path: Path, table: pd.DataFrame) -> Path:
    """Write the table without its index. Text that could run as a formula gets an apostrophe in front."""
    safe = table.apply(lambda column: column if column.dtype.kind in "biufmM" else column.map(_as_text))
    with atomic(path) as draft:
        # Without the byte-order mark, Excel reads accents in the system's code page.
        safe.rename(columns=_as_text).to_csv(draft, index=False, encoding="utf-8-sig", lineterminator="\r\n")
    return path


def _as_text(cell: object) -> object:
    runs = isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA) and not re.fullmatch(NEGATIVE, cell)
    return f"'{cell}" if runs else cell
