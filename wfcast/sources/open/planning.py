"""Planning a fetch from the open services."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

import shapely

from wfcast.cube.ledger import Ledger
from wfcast.cube.workspace import Workspace
from wfcast.days import describe_runs, to_date, today, year_days
from wfcast.geo.grids import lonlat_bounds
from wfcast.geo.regions import share_in_lower_48
from wfcast.geo.shapes import lonlat_box
from wfcast.sources.open import firms
from wfcast.sources.open.firms import FINAL, RECENT, STREAMS, Stream
from wfcast.sources.open.gridmet import gridmet_jobs
from wfcast.sources.open.outlines import COUNTRIES, outlines
from wfcast.sources.plans import Job, Plan, Want, fire_days

log = logging.getLogger(__name__)

KEY_PAGE = "https://firms.modaps.eosdis.nasa.gov/api/map_key/"
# With a key, fewer days of a year than this come through the API, which sends only the region's.
FEW_DAYS = 90
# No yearly file appears sooner after its year.
PUBLICATION_DAYS = 60
# A neighbouring country's file is worth its size when its land lies this near.
NEIGHBOUR_DEGREES = 0.2


def map_key() -> str:
    return quote(os.environ.get("FIRMS_MAP_KEY", "").strip(), safe="")


def plan_jobs(workspace: Workspace, want: Want, ledger: Ledger) -> Plan:
    plan, planner = Plan(), FirePlanner(workspace, ledger, map_key())
    for sensor in want.sensors:
        days = {day for day in fire_days(workspace, sensor, want.days) if day < firms.feed_days().stop}
        streams = [stream for stream in STREAMS if stream.sensor == sensor]
        jobs = [job for stream in streams for job in planner.jobs(stream, days)]
        plan.jobs += jobs
        coming = {day for job in jobs if job.fires for day in job.fires.days}
        lacking = {
            day for day in days - coming if not any(ledger.stamp(stream.name, day) for stream in streams)
        }
        plan.awaited |= lacking
        if lacking:
            advice = (
                "" if planner.key else f" For days since its last yearly file, set FIRMS_MAP_KEY: {KEY_PAGE}"
            )
            log.info("FIRMS offers no %s for %s.%s", sensor.upper(), describe_runs(lacking), advice)
    if want.layers and share_in_lower_48(workspace.region.outline):
        plan.jobs += [
            job for layer in want.layers for job in gridmet_jobs(workspace, layer, want.days, ledger)
        ]
    if want.drivers:
        log.info(
            "The open services have fire counts and climate indices, but not the other seasonal drivers."
        )
    return plan


@dataclass
class FirePlanner:
    workspace: Workspace
    ledger: Ledger
    key: str

    def jobs(self, stream: Stream, days: set[int]) -> Iterator[Job]:
        """Yearly files where they exist, the feed for the last week, and the API for what lies between."""
        grid, feed = self.workspace.grid, set(firms.feed_days())
        days = {day for day in days if self.ledger.stamp(stream.name, day) != FINAL}
        for year, count in Counter(to_date(day).year for day in sorted(days)).items():
            published = stream.first_year <= year < to_date(today() - PUBLICATION_DAYS).year
            worthwhile = stream.archive and published and (count >= FEW_DAYS or not self.key)
            if worthwhile and (job := firms.archive_job(stream, grid, year, *self.countries)):
                days -= set(year_days(year))
                yield job
        new = {day for day in days if self.ledger.stamp(stream.name, day) != RECENT}
        if stream.feed and new & feed and (job := firms.feed_job(stream, grid)):
            yield job
        if self.key and days - feed:
            standard = days.intersection(self.offered.get(f"{stream.api}_SP", ())) - feed
            # A product's last day may have been cut short by an outage, or by its end.
            recent = new.intersection(self.offered.get(f"{stream.api}_NRT", range(0))[:-1]) - standard - feed
            yield from firms.api_jobs(stream, grid, self.key, f"{stream.api}_SP", standard)
            yield from firms.api_jobs(stream, grid, self.key, f"{stream.api}_NRT", recent)

    @cached_property
    def offered(self) -> dict[str, range]:
        return firms.availability(self.key)

    @cached_property
    def countries(self) -> tuple[Any, shapely.Geometry]:
        """The countries whose files are needed, and the land of the others on the grid."""
        found, extent = outlines(COUNTRIES), lonlat_box(*lonlat_bounds(self.workspace.grid))
        found = found[found.intersects(extent)]
        found = found.set_geometry(found.geometry.make_valid().intersection(extent))
        near = shapely.dwithin(found.geometry.to_numpy(), self.workspace.region.outline, NEIGHBOUR_DEGREES)
        return found[near], found[~near].union_all()
