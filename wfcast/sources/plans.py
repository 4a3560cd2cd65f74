"""What a fetch wants, the jobs that a source plans for it, and running them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import pandas as pd
import shapely

from wfcast.cube.catalogue import Layer
from wfcast.cube.coverage import Coverage, Span, Status
from wfcast.cube.fires import SCHEMA
from wfcast.cube.ledger import Stamps, record_stamps
from wfcast.cube.screening import Revision, add_fires
from wfcast.cube.sensors import UNNAMED
from wfcast.cube.workspace import Workspace
from wfcast.days import runs, today
from wfcast.errors import WfcastError
from wfcast.geo.grids import footprint
from wfcast.parallel import run_tasks
from wfcast.progress import progress_bar

# The one cap on requests in flight, here or on a cluster. Earth Engine allows a project 40.
CONCURRENCY = 10
# What one request aims to carry, and what may be in memory before it is stored.
REQUEST_BYTES, WAVE_BYTES = 8 * 2**20, 64 * 2**20
# A detection reaches the near-real-time products within this time.
NEAR_REAL_TIME_SECONDS = 3 * 3600


@dataclass(frozen=True)
class Want:
    days: range
    sensors: tuple[str, ...] = ()
    layers: tuple[Layer, ...] = ()
    drivers: tuple[Layer, ...] = ()  # on the seasonal grid


@dataclass(frozen=True)
class Delivery:
    """What a job leaves to be recorded. Fires are gathered, because storing any rewrites them all."""

    stamps: Stamps
    records: pd.DataFrame | None = None
    spans: tuple[Span, ...] = ()
    revision: Revision | None = None


@dataclass(frozen=True)
class Job:
    label: str
    requests: int
    bytes: int
    # Runs on any thread or machine, and touches no file.
    download: Callable[[], Any]
    # Runs here, on what `download` returned.
    deliver: Callable[[Any], Delivery]
    # The days of fire that stay unknown if it fails.
    fires: Revision | None = None
    # A forecast can do without it: it is one of several satellites.
    dispensable: bool = False


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    # Days of fire that the source does not offer now, but may later.
    awaited: set[int] = field(default_factory=set)


def last_whole_day(seconds: float) -> int:
    """The latest day that a near-real-time product made at this Unix time holds in full."""
    return int((seconds - NEAR_REAL_TIME_SECONDS) // 86_400) - 1


def fire_days(workspace: Workspace, sensor: str, days: range) -> list[int]:
    """The days that have ended, less those for which the user's own files cover the region."""
    own = Coverage(span for span in workspace.fires().coverage.of(sensor).spans if not span.fetched)

    @cache
    def covers(areas: frozenset[shapely.Geometry]) -> bool:
        return (workspace.outline - shapely.union_all(list(areas))).area < workspace.outline.area / 100

    return [
        day
        for day in range(days.start, min(days.stop, today()))
        if not covers(frozenset(span.area for span in own.complete_during(range(day, day + 1))))
    ]


def run_jobs(workspace: Workspace, jobs: list[Job], scheduler: str | None) -> list[tuple[Job, str]]:
    """Run the jobs in waves, storing each wave before the next. Return those that failed, and why."""
    failures: list[tuple[Job, str]] = []
    done = 0
    with progress_bar("Fetching") as show:
        for wave in _waves(jobs):
            failed = _run_wave(workspace, wave, scheduler)
            failures += failed
            done += len(wave)
            show(done / len(jobs))
            if sum(not job.dispensable for job, _ in failed) == len(wave) > 2:
                break  # the service is down or refuses us, and the rest would only take as long to fail
    return failures


def _waves(jobs: list[Job]) -> Iterator[list[Job]]:
    wave: list[Job] = []
    for job in jobs:
        if wave and (len(wave) == CONCURRENCY or sum(other.bytes for other in [*wave, job]) > WAVE_BYTES):
            yield wave
            wave = []
        wave.append(job)
    if wave:
        yield wave


def _attempt(task: Callable[[], Any]) -> Any:
    """The result or the error, so that one failure does not lose its neighbours' downloads."""
    try:
        return task()
    except WfcastError as error:
        return WfcastError(str(error))


def _run_wave(workspace: Workspace, wave: list[Job], scheduler: str | None) -> list[tuple[Job, str]]:
    payloads = run_tasks([partial(_attempt, job.download) for job in wave], scheduler, CONCURRENCY)
    deliveries, failures = [], []
    for job, payload in zip(wave, payloads, strict=True):
        outcome = payload if isinstance(payload, WfcastError) else _attempt(partial(job.deliver, payload))
        if isinstance(outcome, WfcastError):
            failures.append((job, str(outcome)))
        else:
            deliveries.append(outcome)

    spans = [span for delivery in deliveries for span in delivery.spans] + [
        Span(
            fires.sensor,
            fires.satellite or UNNAMED,
            run,
            footprint(workspace.grid),
            Status.FAILED,
            job.label,
            True,
        )
        for job, _ in failures
        if (fires := job.fires)
        for run in runs(fires.days)
    ]
    if spans:
        tables = [delivery.records for delivery in deliveries if delivery.records is not None]
        revisions = [delivery.revision for delivery in deliveries if delivery.revision]
        add_fires(workspace, pd.concat(tables or [no_records()], ignore_index=True), spans, revisions)
    record_stamps(
        workspace, {key: stamp for delivery in deliveries for key, stamp in delivery.stamps.items()}
    )
    return failures


def no_records() -> pd.DataFrame:
    return SCHEMA.empty_table().to_pandas()
