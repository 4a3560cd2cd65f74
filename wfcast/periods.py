"""The 8-day periods and months of seasonal data, numbered so that they can be counted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wfcast.days import to_date
from wfcast.errors import WfcastError

# MODIS and SeasFire start anew each 1 January, so a year's last period has five or six days.
EIGHT_DAY = "8-day"
RUNNING = "running 8-day"
MONTHLY = "monthly"
YEAR = 365.25


def _count(values: ArrayLike, unit: str, wanted: str) -> np.ndarray:
    """Days, months or years since 1970, in another of these units."""
    return np.asarray(values).astype(f"datetime64[{unit}]").astype(f"datetime64[{wanted}]").astype(int)


def month_of(days: ArrayLike) -> np.ndarray:
    return _count(days, "D", "M")


def _day_of_year(days: ArrayLike) -> np.ndarray:
    return np.asarray(days) - _count(_count(days, "D", "Y"), "Y", "D")


@dataclass(frozen=True)
class Calendar:
    kind: str
    # Running periods start on the days that leave this remainder.
    phase: int = 0

    @classmethod
    def of(cls, days: np.ndarray, name: str) -> "Calendar":
        """The calendar of time steps that begin on these rising days; a month's may be any day in it."""
        steps = np.diff(days)
        if not steps.all():
            raise WfcastError(f"{name} has the time step {to_date(days[steps.argmin()])} repeated. Keep one.")
        usual = np.median(steps) if len(steps) else 0
        if 5 <= usual <= 8 and not (_day_of_year(days) % 8).any():
            return cls(EIGHT_DAY)
        if usual == 8 and not (steps % 8).any():
            return cls(RUNNING, int(days[0] % 8))
        if 28 <= usual <= 31 and np.diff(month_of(days)).all():
            return cls(MONTHLY)
        found = f"about {usual:g} days apart, from {to_date(days[0])}" if usual else "only one"
        raise WfcastError(
            f"The time steps of {name} are {found}. Outlooks need one step a month, or one for each 8-day period, "
            "dated by its first day (1 January, 9 January and so on). Resample the file, or shift its dates."
        )

    @property
    def seasons(self) -> int:
        """How many periods a year has."""
        return 12 if self.kind == MONTHLY else 46

    def numbers(self, days: ArrayLike) -> np.ndarray:
        if self.kind == MONTHLY:
            return month_of(days)
        if self.kind == RUNNING:
            return (np.asarray(days) - self.phase) // 8
        return _count(days, "D", "Y") * 46 + _day_of_year(days) // 8

    def starts(self, numbers: ArrayLike) -> np.ndarray:
        numbers = np.asarray(numbers)
        if self.kind == MONTHLY:
            return _count(numbers, "M", "D")
        if self.kind == RUNNING:
            return numbers * 8 + self.phase
        return _count(numbers // 46, "Y", "D") + numbers % 46 * 8

    def season(self, numbers: ArrayLike) -> np.ndarray:
        """Each period's place in its year."""
        if self.kind == RUNNING:
            return _day_of_year(self.starts(numbers)) // 8
        return np.asarray(numbers) % self.seasons

    @property
    def lengths(self) -> np.ndarray:
        """Each season's length as a share of a full period."""
        lengths = np.ones(self.seasons, np.float32)
        if self.kind == EIGHT_DAY:
            lengths[-1] = YEAR / 8 - 45
        return lengths

    def number(self, day: int) -> int:
        return int(self.numbers(day))

    def days(self, first: int, last: int | None = None) -> range:
        """The days of one period, or of several in a row."""
        return range(*self.starts([first, (first if last is None else last) + 1]).tolist())

    def within(self, days: range) -> range:
        """The periods that lie wholly in these days."""
        return range(self.number(days.start - 1) + 1, self.number(days.stop))

    def last_ended(self, day: int) -> int:
        """The last period that was over when `day` began."""
        return self.number(day) - 1
