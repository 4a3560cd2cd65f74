"""Numbers as tables spell them: with decimal points or commas, and with or without thousands."""

import re

import numpy as np
import pandas as pd

# The rows that show how a file writes its numbers.
SAMPLE_ROWS = 500
# Among this many decimals that drop their trailing zeros, some would have fewer than three.
TELLING = 20
DEGREES = r"(?i)\W*(lat|lon|lng)"


def to_numbers(column: pd.Series) -> np.ndarray:
    """A column as floats, with NaN for whatever is no number."""
    try:
        return column.replace("", None).astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError):
        pass
    text = (
        column.astype(str).str.normalize("NFKC").str.replace("−", "-").str.replace("[\\s'°%]", "", regex=True)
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
    """Respell the columns in which 1.234 or 1,234 could be one or a thousand, as the rest of the file shows."""
    sample = cells.iloc[:: max(len(cells) // SAMPLE_ROWS, 1)]
    in_file = _decimal_shown(pd.Series(sample.to_numpy(object).ravel(), dtype=str))
    cells = cells.copy()
    for at, name in enumerate(cells.columns):
        column = cells.iloc[:, at]
        for mark, other in (".,", ",."):
            if not _is_ambiguous(sample.iloc[:, at], mark) or re.match(DEGREES, str(name)):
                continue
            beside_whole = column.str.fullmatch(r"[-+]?[1-9]\d{0,2}").any()
            groups = in_file == other or (
                in_file is None
                and beside_whole
                and (mark == "," or column.str.contains(r"\.").sum() >= TELLING)
            )
            if groups and _is_ambiguous(column, mark):
                cells.isetitem(at, _with_point(column, other))
    return cells


def _is_ambiguous(text: pd.Series, mark: str) -> bool:
    marked = text[text.str.contains(rf"\d[{mark}]\d")]
    return bool(len(marked) and marked.str.fullmatch(_grouped(mark)).all())


def _decimal_shown(text: pd.Series) -> str | None:
    """The decimal mark of most of the numbers that leave no doubt, such as 0.5 and 1,234,567."""
    votes = {
        mark: (
            text.str.fullmatch(rf"([-+]?\d*|{_grouped(other)})[{mark}]\d+|{_grouped(other)}[{other}]\d{{3}}")
            & ~text.str.fullmatch(_grouped(mark))
        ).sum()
        for mark, other in (".,", ",.")
    }
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _with_point(text: pd.Series, decimal: str) -> pd.Series:
    thousands = "." if decimal == "," else ","
    grouped = text.str.fullmatch(_grouped(thousands) + rf"([{decimal}]\d*)?")
    return text.mask(grouped, text.str.replace(thousands, "")).str.replace(decimal, ".")


def _grouped(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+"
