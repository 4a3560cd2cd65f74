"""How a command gets the days and layers that it needs from the workspace's source."""

import logging
from collections.abc import Sequence

from wfcast.cube.catalogue import CATALOGUE
from wfcast.cube.ledger import Ledger
from wfcast.cube.sensors import MODIS, SENSORS, VIIRS
from wfcast.cube.workspace import EARTH_ENGINE, OPEN, REMOTE_SOURCES, Workspace
from wfcast.days import Limits, day_number, describe, to_date, today, year_days
from wfcast.errors import WfcastError

log = logging.getLogger(__name__)

LATEST_DAYS = 30
FIRST_VIIRS_DAY = day_number("2012-01-20")
ANALYSIS_YEARS = 3
# How long after its end a year is whole at each source. FIRMS publishes its yearly files during the next.
YEAR_LAG_DAYS = {EARTH_ENGINE: 3, OPEN: 365}


def latest_days() -> range:
    return range(today() - LATEST_DAYS, today())


def ensure(
    workspace: Workspace,
    days: range | None,
    *,
    sensors: Sequence[str] = (),
    layers: Sequence[str] = (),
    offline: bool = False,
) -> None:
    """Fetch what is missing of these sensors' fires and these layers. The user's own files have no more.

    Without `days`, the latest ones are meant. Without `sensors`, VIIRS is where it has the days, or else MODIS;
    reported fires are never fetched, so naming only those asks for layers alone.
    """
    if offline or workspace.source not in REMOTE_SOURCES:
        return
    days = days or latest_days()
    first_choice = VIIRS if days.start >= FIRST_VIIRS_DAY else MODIS
    _supply(
        workspace, days, [name for name in sensors if name in SENSORS] if sensors else [first_choice], layers
    )
    if not sensors and first_choice == VIIRS:
        # The day before yesterday is the latest that a flying satellite is sure to have.
        last = min(days[-1], today() - 2)
        if last in days and not workspace.fires().coverage.of(VIIRS).complete_during(range(last, last + 1)):
            _supply(workspace, days, [MODIS], ())
    if lacking := [name for name in layers if all(piece["layer"] != name for piece in workspace.pieces)]:
        log.info("The source has no %s for this region and these days.", ", ".join(lacking))


def _supply(workspace: Workspace, days: range, sensors: Sequence[str], layers: Sequence[str]) -> None:
    ledger = Ledger.read(workspace)
    stored = {piece["layer"] for piece in workspace.pieces}
    entries = [CATALOGUE[name] for name in layers if name in CATALOGUE]
    entries = [layer for layer in entries if layer.origins and (layer.cadence or layer.name not in stored)]
    entries = [layer for layer in entries if not ledger.is_current(layer.name, days)]
    sensors = [sensor for sensor in sensors if not ledger.is_current(sensor, days)]
    if not (sensors or entries):
        return
    from wfcast.sources.fetch import top_up
    from wfcast.sources.plans import Want

    try:
        top_up(workspace, Want(days, tuple(sensors), tuple(entries)))
    except WfcastError as error:
        if not all(ledger.has_looked(item, days) for item in [*sensors, *(layer.name for layer in entries)]):
            raise WfcastError(f"{error}\nTo use only what the workspace holds, give --offline.") from None
        log.warning("Going on with what was fetched earlier, which could not be refreshed. %s", error)


def default_period(workspace: Workspace) -> range | None:
    """The whole recent years that an analysis of a remote source covers; None means all that is stored."""
    if workspace.source not in REMOTE_SOURCES:
        return None
    year = to_date(today() - YEAR_LAG_DAYS[workspace.source]).year
    return range(year_days(year - ANALYSIS_YEARS).start, year_days(year).start)


def ensure_analysis(
    workspace: Workspace, limits: Limits, sensor: str | None, offline: bool
) -> tuple[Limits, str | None]:
    """Settle an analysis's days and sensor, and fetch those fires.

    A remote source gives each a stated default, so that the result does not depend on what happens to be stored.
    """
    if usual := default_period(workspace):
        last = usual[-1] if limits.last is None else limits.last
        first = min(usual[0], last + 1 - len(usual)) if limits.first is None else limits.first
        limits, sensor = Limits(first, last), sensor or (VIIRS if first >= FIRST_VIIRS_DAY else MODIS)
        ensure(workspace, limits.days, sensors=[sensor], offline=offline)
    return limits, sensor


def how_to_get(workspace: Workspace, days: range) -> str:
    if workspace.source not in REMOTE_SOURCES:
        return f"Ingest a file that covers all of {describe(days)}."
    if days.start >= today():
        return "That day has not ended in UTC. Choose an earlier --date, or a longer --lead."
    if not any(Ledger.read(workspace).is_current(sensor, days) for sensor in SENSORS):
        return f"Leave out --offline, or run `wfcast fetch --start {to_date(days[0])} --end {to_date(days[-1])}`."
    if days.start >= today() - 2:
        return "The source has not published it in full yet. Run `wfcast fetch` later, or give --lead 2."
    other = "Set FIRMS_MAP_KEY and fetch again" if workspace.source == OPEN else "Try the other --sensor"
    return f"The source does not have it. {other}, or ingest a file that covers {describe(days)}."
