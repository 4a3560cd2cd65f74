"""Dates and times as tables spell them. A day/month order that the column does not settle is refused."""

import numpy as np
import pandas as pd

from wfcast.errors import WfcastError

DATE_ORDERS = ("dmy", "mdy", "ymd")
YEAR_LAST = r"^(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4}|\d{2})((?:[ T,].*)?)$"
SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30", tz="UTC")


def to_timestamps(column: pd.Series, order: str | None, file: str) -> pd.DatetimeIndex:
    """The column as UTC timestamps, with NaT for whatever is no date."""
    codes, spellings = pd.factorize(column.astype(str).fillna(""))
    text = _year_first(pd.Series(spellings, dtype=str).str.replace(r"\.0$", "", regex=True), order, file)

    def parse(pattern: str, layout: str) -> pd.Series:
        chosen = text[text.str.fullmatch(pattern)]
        return pd.to_datetime(chosen, format=layout, utc=True, errors="coerce").dt.as_unit("us")

    serials = pd.to_numeric(text[text.str.fullmatch(r"[2-6]\d{4}(\.\d+)?")]).astype(float)
    milliseconds = pd.to_numeric(text[text.str.fullmatch(r"\d{12,13}")]).astype(float)
    stamps = pd.concat(
        [
            parse(r"\d{7}", "%Y%j"),
            parse(r"\d{8}([ T].*)?|\d{4}[-/.]\d{1,2}[-/.]\d{1,2}([ T,].*)?", "mixed"),
            # A month by name, with both a day and a year: the parser would invent a missing one.
            parse(
                r"[A-Za-z, ]*(\d{1,2}\w*\W+[A-Za-z]{3,}|[A-Za-z]{3,}\W+\d{1,2}\w*)\W+\d{2,4}( .*)?", "mixed"
            ),
            (SPREADSHEET_EPOCH + pd.to_timedelta(serials, unit="D")).dt.round("s").dt.as_unit("us"),
            pd.to_datetime(milliseconds, unit="ms", utc=True).dt.as_unit("us"),
        ]
    )
    return pd.DatetimeIndex(stamps.reindex(text.index))[codes]


def _year_first(text: pd.Series, order: str | None, file: str) -> pd.Series:
    parts = text.str.extract(YEAR_LAST).dropna()
    if parts.empty:
        return text
    first, second, third, rest = (parts[number] for number in range(4))
    order = order or _settle_order(first.astype(int), second.astype(int), text[parts.index], file)
    year, month, day = {
        "dmy": (third, second, first),
        "mdy": (third, first, second),
        "ymd": (first, second, third),
    }[order]
    century = np.where(year.str.len() == 4, "", np.where(year.astype(int) < 69, "20", "19"))
    return text.mask(
        text.index.isin(parts.index), century + year.str.zfill(2) + "-" + month + "-" + day + rest
    )


def _settle_order(first: pd.Series, second: pd.Series, text: pd.Series, file: str) -> str:
    day_first, month_first = first > 12, second > 12
    if day_first.any() and month_first.any():
        raise WfcastError(
            f"{file} mixes day-first dates such as {text[day_first].iloc[0]!r} with month-first ones such as "
            f"{text[month_first].iloc[0]!r}. Export it again with dates as YYYY-MM-DD."
        )
    if not day_first.any() and not month_first.any() and (first != second).any():
        raise WfcastError(
            f"In {file}, {text[first != second].iloc[0]!r} could be day first or month first. "
            "Say which with --date-order dmy or --date-order mdy."
        )
    return "dmy" if day_first.any() else "mdy"


def to_minutes(column: pd.Series) -> np.ndarray:
    """Minutes since midnight from `0056`, `56`, `0:56:00` or `12:56 AM`, with NaN for anything else."""
    codes, spellings = pd.factorize(column.astype(str).fillna(""))
    text = (
        pd.Series(spellings, dtype=str)
        .str.strip()
        .str.upper()
        .str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
    )
    text = text.str.replace(
        "^([12])[,.' \u00a0\u202f](\\d{3})$", r"\1\2", regex=True
    )  # 1,347 from a spreadsheet
    text = text.mask(text.str.fullmatch(r"\d{1,4}"), text.str.zfill(4))
    parts = text.str.extract(
        r"^(?:\S+[ T])??(\d{1,2})[:H]?(\d\d)(?::\d\d(?:\.\d+)?)?\s*(AM|PM)?\s*(?:Z|UTC)?$"
    )
    hour, minute = parts[0].astype(float), parts[1].astype(float)
    hour = hour.mask(parts[2].notna(), hour % 12 + 12 * (parts[2] == "PM"))
    return (hour * 60 + minute).where((hour < 24) & (minute < 60)).to_numpy()[codes]
