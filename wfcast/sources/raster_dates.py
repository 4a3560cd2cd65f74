"""Which days each step of a raster stands for: by its time axis, or else by its name."""

import calendar
import re
from datetime import date

import numpy as np

from wfcast.days import day_number, year_days
from wfcast.errors import WfcastError
from wfcast.sources.rasters import Raster

# Fewer steps than this show no rhythm.
FEWEST_STEPS = 4


def own_periods(raster: Raster, cadence: int | None = None) -> list[range]:
    """None at all if the raster does not say. `cadence` is the usual number of days between two values."""
    return (
        _period_in_name(raster.name, cadence) if raster.times is None else _periods_of_steps(raster, cadence)
    )


def _periods_of_steps(raster: Raster, cadence: int | None) -> list[range]:
    assert raster.times is not None
    starts = raster.times.astype("datetime64[D]").astype(int)
    if len(np.unique(starts)) < len(starts):
        raise WfcastError(f"{raster.name} has several steps a day. Reduce it to daily values first.")
    months = raster.times.astype("datetime64[M]")
    spacing = int(np.median(np.diff(starts))) if len(starts) > 1 else cadence or 1
    if cadence == 1 and len(starts) < FEWEST_STEPS and not 28 <= spacing <= 31:
        spacing = 1
    if raster.time_bounds is not None:
        starts, stops = raster.time_bounds.astype("datetime64[D]").astype(int).T
    elif 28 <= spacing <= 31:
        starts, stops = ((months + later).astype("datetime64[D]").astype(int) for later in (0, 1))
    else:
        # A composite may take in more days than lie between two of them, and counts only once it has ended.
        stops = starts + (1 if spacing == 1 else max(spacing, cadence or 1))
    return [
        range(start, max(stop, start + 1))
        for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)
    ]


def _period_in_name(name: str, cadence: int | None) -> list[range]:
    if modis := re.search(r"\bA(20\d\d)([0-3]\d\d)\b", name.replace("_", " ")):
        first = year_days(int(modis[1])).start + int(modis[2]) - 1
        return [range(first, first + (cadence or 1))]
    found = re.findall(
        r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])(?:[-_.]?(0[1-9]|[12]\d|3[01]))?(?!\d)", name
    )
    if len(found) == 1:
        year, month, day = (int(part or 0) for part in found[0])
        days_in_month = calendar.monthrange(year, month)[1]
        if day <= days_in_month:
            first = day_number(date(year, month, day or 1))
            return [range(first, first + (cadence or 1 if day else days_in_month))]
    return []
