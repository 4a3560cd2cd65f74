"""UTC days: dates at the public interface, whole numbers (days since 1970) inside."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from itertools import groupby

from wfcast.errors import WfcastError

DateLike = date | str

EPOCH = date(1970, 1, 1)
MAX_PERIOD_YEARS = 200


def day_number(value: DateLike) -> int:
    """The day that a date, a datetime or ISO text falls on."""
    if isinstance(value, str):
        try:
            value = date.fromisoformat(value.strip())
        except ValueError:
            raise WfcastError(f"{value!r} is not a date. Write it as YYYY-MM-DD.") from None
    if isinstance(value, datetime):
        value = (value.astimezone(UTC) if value.tzinfo else value).date()
    if not 1800 <= value.year <= 2200:
        raise WfcastError(f"{value} is outside the years that wfcast handles, 1800 to 2200.")
    return (value - EPOCH).days


def optional_day(value: DateLike | None) -> int | None:
    return None if value is None else day_number(value)


def to_date(day: int) -> date:
    return EPOCH + timedelta(days=int(day))


def today() -> int:
    return day_number(datetime.now(UTC))


def period(first: int, last: int) -> range:
    """The days from `first` to `last`, both included."""
    if last < first:
        raise WfcastError(f"The period ends ({to_date(last)}) before it starts ({to_date(first)}).")
    if last - first > MAX_PERIOD_YEARS * 366:
        raise WfcastError(f"The period is longer than the limit of {MAX_PERIOD_YEARS} years.")
    return range(first, last + 1)


def parse_period(text: str) -> range:
    """`2019`, `2003:2018` or `2024-06-01:2024-08-31`, both ends included."""
    first, _, last = str(text).partition(":")
    first, last = first.strip(), (last or first).strip()
    return period(
        day_number(f"{first}-01-01" if re.fullmatch(r"\d{4}", first) else first),
        day_number(f"{last}-12-31" if re.fullmatch(r"\d{4}", last) else last),
    )


def runs(days: Iterable[int]) -> list[range]:
    """Group days into runs of consecutive ones."""
    ranked = enumerate(sorted({int(day) for day in days}))
    groups = ([day for _, day in group] for _, group in groupby(ranked, lambda pair: pair[1] - pair[0]))
    return [range(group[0], group[-1] + 1) for group in groups]


def describe(days: range) -> str:
    first, last = to_date(days[0]), to_date(days[-1])
    return str(first) if first == last else f"{first}..{last}"


def describe_runs(days: Iterable[int], most: int = 6) -> str:
    found = runs(days)
    more = f" and {len(found) - most} more" if len(found) > most else ""
    return ", ".join(map(describe, found[:most])) + more
