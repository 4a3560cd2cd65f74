"""Which images exist, in one request, and the steps that they make.

Listing first means that an empty day is known to be missing, and that a revised image is noticed.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import ee

from wfcast.cube.assets import Asset, Form
from wfcast.days import today
from wfcast.errors import WfcastError
from wfcast.sources.earthengine.client import compute_value

DAY_MILLISECONDS = 86_400_000
# Observations are never further behind than this, so no older day takes a forecast.
LONGEST_LAG_DAYS = 20
FORECAST_STEP_HOURS, LAST_FORECAST_HOUR = 3, 384


@dataclass(frozen=True)
class Image:
    collection: str
    index: str
    milliseconds: int  # when it starts; for a forecast, when its run does
    version: int  # changes with each revision: the time of ingestion, in microseconds
    hours: int = 0  # from a forecast's run to its valid time

    @property
    def id(self) -> str:
        return f"{self.collection}/{self.index}"

    @property
    def day(self) -> int:
        return self.milliseconds // DAY_MILLISECONDS


@dataclass(frozen=True)
class Step:
    """One map of a layer: the days that it stands for (None if it never changes) and the images it combines."""

    period: range | None = None
    images: tuple[Image, ...] = ()

    @property
    def first_day(self) -> int | None:
        return None if self.period is None else self.period.start

    @property
    def stamp(self) -> str:
        return hashlib.sha256(repr(self.images).encode()).hexdigest()[:10]


Listing = dict[str, list[Image]]


def list_images(assets: Iterable[Asset], days: range) -> Listing:
    """The images of each collection that start on these days."""
    queries = {name: _query(name, asset, days) for asset in assets if asset.is_dated for name in asset.ids}
    found = compute_value(ee.Dictionary(queries)) if queries else {}
    try:
        return {
            name: sorted(
                (Image(name, index, *map(int, numbers)) for index, *numbers in zip(*columns, strict=True)),
                key=lambda image: (image.milliseconds, image.hours),
            )
            for name, columns in found.items()
        }
    except (ValueError, TypeError):
        raise WfcastError(
            "Earth Engine's images no longer all have a time and a version. Upgrade wfcast."
        ) from None


def _query(name: str, asset: Asset, days: range) -> list:
    properties = ["system:index", "system:time_start", "system:version"]
    if asset.form == Form.FORECAST:
        last_hour = min(24 * (max(days.stop - today(), 0) + 2), LAST_FORECAST_HOUR)
        days = range(max(days.start, today() - LONGEST_LAG_DAYS) - 1, days.stop)
        hours = list(range(FORECAST_STEP_HOURS, last_hour + 1, FORECAST_STEP_HOURS))
        images = during(name, days).filter(ee.Filter.inList("forecast_hours", hours))
        properties = ["system:index", "creation_time", "system:version", "forecast_hours"]
    elif asset.hour is not None:
        images = during(name, days).filter(ee.Filter.calendarRange(asset.hour, asset.hour, "hour"))
    else:
        images = during(name, days)
    return [images.aggregate_array(key) for key in properties]


def during(name: str, days: range) -> ee.ImageCollection:
    return ee.ImageCollection(name).filterDate(days.start * DAY_MILLISECONDS, days.stop * DAY_MILLISECONDS)


def series_steps(asset: Asset, listing: Listing) -> list[Step]:
    """A step for each day on which images start. A composite's period runs on from there, and must have ended."""
    by_day = defaultdict(list)
    for name in asset.ids:
        for image in listing[name]:
            by_day[image.day].append(image)
    starts = [day for day in sorted(by_day) if day + asset.days <= today()]
    return [Step(range(day, day + asset.days), tuple(by_day[day])) for day in starts]


def forecast_steps(asset: Asset, listing: Listing, days: Iterable[int]) -> list[Step]:
    """Each day from the latest run that began no later than the day did, and that has all of it."""
    by_run: dict[int, dict[int, Image]] = defaultdict(dict)
    for image in listing[asset.ids[0]]:
        by_run[image.milliseconds // 3_600_000][image.hours] = image
    steps = []
    for day in days:
        for run in sorted((run for run in by_run if run <= day * 24), reverse=True):
            hours = range(day * 24 - run + FORECAST_STEP_HOURS, day * 24 - run + 25, FORECAST_STEP_HOURS)
            if all(hour in by_run[run] for hour in hours):
                steps.append(Step(range(day, day + 1), tuple(by_run[run][hour] for hour in hours)))
                break
    return steps


def seasonal_steps(asset: Asset, listing: Listing, periods: list[range]) -> list[Step]:
    """Each period from all of its days, or else from the latest composite that ended in it or just before."""
    by_end = {step.period[-1]: step.images for step in series_steps(asset, listing) if step.period}
    steps = []
    for period in periods:
        if asset.days == 1 and all(day in by_end for day in period):
            steps.append(Step(period, tuple(image for day in period for image in by_end[day])))
        elif asset.days > 1 and (
            ends := [day for day in range(period.stop - asset.days, period.stop) if day in by_end]
        ):
            steps.append(Step(period, by_end[ends[-1]]))
    return steps
