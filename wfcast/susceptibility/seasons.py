"""The fire season: the days over which changing layers are averaged."""

import calendar
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wfcast.days import describe, runs
from wfcast.errors import WfcastError

log = logging.getLogger(__name__)

NORTHERN, SOUTHERN = "6-8", "12-2"


@dataclass(frozen=True)
class Season:
    """Some months of each year of a period. Without a period, of any year."""

    months: tuple[int, ...]
    period: range | None

    @classmethod
    def of(cls, text: str | None, latitude: float, period: range | None) -> "Season":
        """`text` is the first and last month, such as 6-8 or 12-2. The default is the hemisphere's summer."""
        match = re.fullmatch(r"(\d\d?)(?:[-:](\d\d?))?", text or (NORTHERN if latitude >= 0 else SOUTHERN))
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not (1 <= first <= 12 and 1 <= last <= 12):
            raise WfcastError(
                f"{text!r} is not a season. Give its first and last month, such as 6-8 or 12-2."
            )
        return cls(tuple((first - 1 + step) % 12 + 1 for step in range((last - first) % 12 + 1)), period)

    def __str__(self) -> str:
        return "–".join(dict.fromkeys(calendar.month_name[self.months[at]] for at in (0, -1)))

    def holds(self, days: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.isin(
            np.array(days, "datetime64[D]").astype("datetime64[M]").astype(int) % 12 + 1, self.months
        )

    @property
    def spans(self) -> list[range]:
        """The period's seasons or, if it holds none, the last one before it."""
        if self.period is None:
            return []
        days = self.period if self.holds(self.period).any() else range(self.period[0] - 365, self.period[0])
        return runs(np.array(days)[self.holds(days)])

    def choose(self, name: str, days: Sequence[int] | np.ndarray) -> np.ndarray:
        """The positions of the days to average: those of the period's seasons, or else of any year's."""
        wanted = np.isin(days, [day for span in self.spans for day in span])
        if not wanted.any():
            wanted = self.holds(days)
            if wanted.any() and self.period is not None:
                log.warning(f"{name} holds no {self} of {describe(self.period)}, so other years stand in.")
        return np.flatnonzero(wanted)
