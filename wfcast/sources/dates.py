"""Dates and times as tables spell them. A day/month order that the column does not settle is refused."""

import numpy as np
import pandas as pd

from wfcast.days import DAYS, day_number
from wfcast.errors import WfcastError

DATE_ORDERS = ("dmy", "mdy", "ymd")
YEAR_LAST = r"^(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4}|\d{2})((?:[ T,].*)?)$"
EPOCH, SPREADSHEET_EPOCH = pd.Timestamp("1970-01-01", tz="UTC").as_unit("s"), day_number("1899-12-30")
# From the year down to the hour, minute or second. Other numbers of this length count from 1970.
COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d([0-5]\d){0,2}"
TIME_AND_OFFSET = r"(\d:\d\d(?::\d\d)?(?:\.\d+)?)\s*(?:Z|\(?(?:UTC|GMT)?[-+][\d:]+\)?)$"


def to_minutes_since_1970(column: pd.Series, order: str | None, file: str) -> np.ndarray:
    """The column's times in UTC, with NaN for whatever is no date of the years that wfcast handles."""
    codes, spellings = pd.factorize(column.astype(str).fillna(""))
    text = (
        pd.Series(spellings, dtype=str)
        .str.normalize("NFKC")
        .str.replace(r"\.0$| \([A-Za-z ]+\)$", "", regex=True)
    )
    # The parser reads GMT-7 as POSIX does, for seven hours east.
    text = text.str.replace(r"\s*\(?(?:UTC|GMT)([-+][\d:]+)\)?", r" \1", regex=True)
    text = _year_first(text.where(text.str.isascii(), ""), order, file)

    def chosen(pattern: str) -> pd.Series:
        return text[text.str.fullmatch(pattern)]

    def parse(spelled: pd.Series, layout: str) -> pd.Series:
        stamps = pd.to_datetime(spelled, format=layout, utc=True, errors="coerce", yearfirst=order == "ymd")
        return (stamps.dt.as_unit("s") - EPOCH) / pd.Timedelta(minutes=1).as_unit("s")

    compact, by_day_of_year = chosen(COMPACT), chosen(r"\d{7}")
    counted = chosen(r"\d{10}|\d{12,13}").drop(compact.index, errors="ignore")
    minutes = pd.concat(
        [
            # The parser lets a 366th day spill into the next year.
            parse(
                by_day_of_year[
                    ~by_day_of_year.str.endswith("366") | (by_day_of_year.str[:4].astype(int) % 4 == 0)
                ],
                "%Y%j",
            ),
            parse(compact.str.ljust(14, "0"), "%Y%m%d%H%M%S"),
            parse(chosen(r"\d{8}([ T].*)?|\d{4}[-/.]\d{1,2}[-/.]\d{1,2}([ T,].*)?"), "mixed"),
            # A month by name, with both a day and a year: the parser would invent a missing one.
            parse(
                chosen(r"[A-Za-z, ]*(\d{1,2}\w*\W+[A-Za-z]{3,}|[A-Za-z]{3,}\W+\d{1,2}\w*)\W+\d{2,4}( .*)?"),
                "mixed",
            ),
            ((chosen(r"[2-6]\d{4}(\.\d+)?").astype(float) + SPREADSHEET_EPOCH) * 86_400).round() / 60,
            counted.astype(float) / np.where(counted.str.len() > 10, 60_000, 60),
        ]
    ).reindex(text.index)
    return minutes.where(minutes.between(DAYS.start * 1440, DAYS.stop * 1440)).to_numpy(float)[codes]


def _year_first(text: pd.Series, order: str | None, file: str) -> pd.Series:
    parts = text.str.extract(YEAR_LAST).dropna()
    if parts.empty:
        return text
    first, second, third, rest = (parts[number] for number in range(4))
    # The year of a list changes less often than its day does.
    could_be_year_first = (
        third.str.len().max() == 2 and third.astype(int).max() <= 31 and second.astype(int).max() <= 12
    )
    if not order and could_be_year_first and third.nunique() > 2 * first.nunique():
        raise WfcastError(
            f"In {file}, {text[parts.index[0]]!r} could have its year first or last. Say which with --date-order "
            "ymd, dmy or mdy."
        )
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
    hour = hour.mask(parts[2].notna(), hour.where(hour <= 12) % 12 + 12 * (parts[2] == "PM"))
    return (hour * 60 + minute).where((hour < 24) & (minute < 60)).to_numpy()[codes]
