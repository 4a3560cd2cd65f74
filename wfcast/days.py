"""UTC days: dates at the public interface, whole numbers (days since 1970) inside."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from typing import Any

from wfcast.errors import WfcastError

DateLike = date | str

EPOCH = date(1970, 1, 1)
MAX_PERIOD_YEARS = 200
YEARS = range(1800, 2201)
DAYS = range((date(YEARS.start, 1, 1) - EPOCH).days, (date(YEARS.stop, 1, 1) - EPOCH).days)


def day_number(value: DateLike) -> int:
    """The day that a date, a datetime or ISO text falls on."""
    if not isinstance(value, date):
        try:
            value = date.fromisoformat(str(value).strip())
        except ValueError:
            raise WfcastError(f"{value!r} is not a date. Write it as YYYY-MM-DD.") from None
    if isinstance(value, datetime):
        value = (value.astimezone(UTC) if value.tzinfo else value).date()
    if value.year not in YEARS:
        raise WfcastError(f"{value} is outside the years that wfcast handles, {YEARS[0]} to {YEARS[-1]}.")
    return (value - EPOCH).days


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


def year_days(year: int) -> range:
    return range(day_number(date(year, 1, 1)), day_number(date(year + 1, 1, 1)))


def optional_period(first: DateLike | None, last: DateLike | None = None) -> range | None:
    """The days from --date to --until; without the second, the one day."""
    if first is None and last is not None:
        raise WfcastError("Give the first day too: --date FIRST --until LAST.")
    return None if first is None else period(day_number(first), day_number(last or first))


@dataclass(frozen=True)
class Limits:
    """The first and the last day that the user asked for. Either may be left to the data."""

    first: int | None = None
    last: int | None = None

    @classmethod
    def of(cls, start: DateLike | None, end: DateLike | None) -> "Limits":
        return cls(*(None if day is None else day_number(day) for day in (start, end)))

    def __post_init__(self) -> None:
        if self.first is not None and self.last is not None:
            period(self.first, self.last)

    def __bool__(self) -> bool:
        return self.first is not None or self.last is not None

    @property
    def days(self) -> range | None:
        """The period, if both of its ends were given."""
        return None if self.first is None or self.last is None else range(self.first, self.last + 1)

    def closed_by(self, held: range) -> range:
        """The period, with the end of `held` for each one that is open."""
        return period(
            held[0] if self.first is None else self.first, held[-1] if self.last is None else self.last
        )

    def admit(self, days: Any, until: Any = None) -> Any:
        """Whether each day, or each run from it `until` another, falls within the limits at all."""
        first, last = (
            -math.inf if self.first is None else self.first,
            math.inf if self.last is None else self.last,
        )
        return ((days if until is None else until) >= first) & (days <= last)


def parse_period(text: str) -> range:
    """`2019`, `2003:2018` or `2024-06-01:2024-08-31`, both ends included."""
    first, last = (str(text).rpartition(":")[0] or str(text)).strip(), str(text).rpartition(":")[2].strip()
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
