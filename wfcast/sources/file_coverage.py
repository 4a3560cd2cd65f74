"""Working out which days and places a file of detections speaks for."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import shapely
from shapely import Geometry

from wfcast.cube.coverage import Span, Status
from wfcast.cube.sensors import FIRE_KINDS, REPORTED, UNNAMED
from wfcast.days import Limits, runs, today
from wfcast.geo.regions import LOWER_48_BOUNDS, lower_48
from wfcast.geo.shapes import lonlat_extent, padded_box
from wfcast.sources.located import strays

# The extent of the records is padded by this share of its size, within these bounds in degrees.
PAD_SHARE, LEAST_PAD, MOST_PAD = 0.05, 0.1, 1.0

# Records show the shape of what was searched once they span these days and quarter-degree places.
SHAPE_DAYS, SHAPE_PLACES = 180, 100
# In degrees. A fire this near the region's border may be the neighbour's.
CLOSING, SHAPE_PAD, BORDER = 2.0, 0.5, 0.1
# Of the states' land in a file's extent. A few small states can go without fire in a file of the whole country.
SILENT_SHARE = 0.1
# A quiet run is a gap when (detections on a slow day nearby - 1) × √(its days) reaches this.
IMPLAUSIBLE_QUIET = 20
IMPLAUSIBLE_MISSED_DAYS = 10
NEARBY_DAYS, SLOW_DAY_PERCENTILE = 10, 20

# A day was cut short when this many places usually turn up after its last record, and none did.
IMPLAUSIBLE_MISSING_PLACES, SUSPECT_MISSING_PLACES = 12, 5
# Passes drift from day to day, so "after" starts this many minutes later.
PASS_DRIFT = 45
# The local solar hours within which a satellite can see a place, by night and by day.
# Terra and Aqua have drifted since 2022, so theirs are wider than those of the VIIRS satellites.
VIIRS_HOURS = ((0.5, 4.0), (11.0, 14.5))
PASS_HOURS = {
    "Terra": ((18.5, 23.5), (7.5, 13.0)),
    "Aqua": ((0.5, 6.0), (11.0, 17.0)),
    UNNAMED: ((0.0, 24.0),),
}


@dataclass(frozen=True)
class Claim:
    """What the user says that a file covers. Whatever is left out is judged from its records."""

    limits: Limits = field(default_factory=Limits)
    area: Geometry | None = None


def padded_extent(records: pd.DataFrame, region: Geometry | None = None) -> Geometry:
    """A stray row does not stretch it, unless it lies in the region that is asked for."""
    far = records[strays(records.lon.to_numpy(), records.lat.to_numpy())]
    records = records.drop(far.index[~shapely.intersects_xy(region, far.lon, far.lat)])
    outlines = shapely.get_coordinates(shapely.from_wkb(records.perimeter.dropna().to_numpy(object)))
    lon, lat = np.r_[records[["lon", "lat"]].to_numpy(), outlines].T
    west, south, east, north = extent = lonlat_extent(lon, lat)
    size = max((east - west) % 360, north - south)
    return padded_box(extent, min(max(PAD_SHARE * size, LEAST_PAD), MOST_PAD))


def likely_area(records: pd.DataFrame, region: Geometry) -> Geometry:
    """The records' extent, less silent states; or their shape, if a long and busy record has no fire in the region.

    A file of one state or country says nothing of the neighbours that share its box.
    """
    box = padded_extent(records, region)
    if np.ptp(records.day) < SHAPE_DAYS:
        return box
    places = np.unique(np.round(4 * (records.lon + 1j * records.lat))) / 4
    box = _without_silent_states(box, records, len(places))
    if len(places) < SHAPE_PLACES or _has_fire(region, records):
        return box
    # Bays narrower than twice the closing distance are filled, and so is all that the fires surround.
    grown = shapely.union_all(
        shapely.buffer(shapely.points(places.real, places.imag), CLOSING + SHAPE_PAD, quad_segs=2)
    )
    shape = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(grown))))
    return shape.buffer(-CLOSING) & box


def _without_silent_states(box: Geometry, records: pd.DataFrame, places: int) -> Geometry:
    """Less the US states in which a long record has no fire, if they are too much of it to have had none."""
    if not box.intersects(shapely.box(*LOWER_48_BOUNDS)):
        return box
    states = [state for state in lower_48().geometry if state.intersects(box)]
    silent = [state for state in states if not _has_fire(state, records)]
    share = sum((state & box).area for state in silent) / (sum((state & box).area for state in states) or 1)
    if share < SILENT_SHARE or share * places < IMPLAUSIBLE_MISSING_PLACES:
        return box
    return box - shapely.union_all(silent).buffer(-BORDER)


def _has_fire(area: Geometry, records: pd.DataFrame) -> bool:
    inland = area.simplify(BORDER / 4).buffer(-BORDER)
    return bool(shapely.contains_xy(inland, records.lon, records.lat).any())


def file_spans(records: pd.DataFrame, claim: Claim, source: str) -> list[Span]:
    """The file's coverage in longitude and latitude, judged from all its rows, wherever they lie."""
    own = range(records.day.min(), records.day.max() + 1)
    days = claim.limits.closed_by(own)
    area = padded_extent(records) if claim.area is None else claim.area

    # The minute after which a day's records are missing; 0 where nothing of the day can be trusted.
    detections = records[records.sensor != REPORTED]
    cut_at = _days_cut_short(detections)
    # Backwards in time, a first day that starts late is a last day that ends early.
    early = detections[detections.day <= own[0] + NEARBY_DAYS]
    backwards = early.assign(day=-early.day, minute=1439 - early.minute)
    if claim.limits.first is None and -own[0] in _days_cut_short(
        backwards, IMPLAUSIBLE_MISSING_PLACES * 2, np.inf
    ):
        cut_at[own[0]] = 0
    beyond = set(days).difference(own, range(today(), days.stop))
    beyond = beyond if beyond and _is_never_quiet(detections, own) else set()
    if claim.limits.last is None and records.provisional[records.day == own[-1]].any():
        cut_at[own[-1]] = 0
    cut_at |= dict.fromkeys(range(today(), days.stop), 0)

    spans: list[Span] = []
    daily = list(_daily_counts(records, own))
    for sensor, satellite, counts in daily:
        whole = Span(sensor, satellite, days, area, Status.COMPLETE, source)
        of_sensor = sum(others for name, _, others in daily if name == sensor)
        gaps = set() if sensor == REPORTED else (_gaps(counts, of_sensor - counts, own) | beyond) & set(days)
        cut = {day: minute for day, minute in cut_at.items() if day in days and day not in gaps}
        spans += [replace(whole, days=run) for run in runs(set(days) - gaps - cut.keys())]
        spans += [replace(whole, days=run, status=Status.GAP) for run in runs(gaps)]
        spans += [replace(whole, days=run, status=Status.PARTIAL) for run in runs(cut)]
        spans += [
            replace(whole, days=range(day, day + 1), area=area & _passed_over_by(minute, satellite))
            for day, minute in cut.items()
            if minute
        ]
    return spans


def _daily_counts(records: pd.DataFrame, days: range) -> Iterator[tuple[str, str, np.ndarray]]:
    for sensor in FIRE_KINDS:
        rows = records[records.sensor == sensor]
        satellites = sorted(rows.satellite.unique())
        # A blank among named satellites is a missing cell, not one more satellite.
        for satellite in (
            satellites if len(satellites) == 1 else [name for name in satellites if name != UNNAMED]
        ):
            seen = rows.day[rows.satellite == satellite].to_numpy()
            yield sensor, satellite, np.bincount(seen - days.start, minlength=len(days))


def _gaps(counts: np.ndarray, by_other_satellites: np.ndarray, days: range) -> set[int]:
    """Quiet days that the file's rate makes implausible.

    Where quiet days come naturally, so do days with a detection or two. The test therefore uses a slow
    day near the run, which also follows the seasons. A satellite was also not looking if it stayed silent
    while the sensor's others found fire day after day.
    """
    active = np.flatnonzero(counts)
    gaps: set[int] = set()
    for run in runs(np.flatnonzero(counts == 0)):
        at = np.searchsorted(active, run.start)
        nearby = counts[active[max(at - NEARBY_DAYS, 0) : at + NEARBY_DAYS]]
        too_quiet = (np.percentile(nearby, SLOW_DAY_PERCENTILE) - 1) * np.sqrt(len(run)) >= IMPLAUSIBLE_QUIET
        if (
            too_quiet
            or np.count_nonzero(by_other_satellites[run.start : run.stop] >= 3) >= IMPLAUSIBLE_MISSED_DAYS
        ):
            gaps.update(days[run.start : run.stop])
    return gaps


def _is_never_quiet(detections: pd.DataFrame, days: range) -> bool:
    """Whether even its slow days find fire in so many places that the file cannot go on without any."""
    visits = pd.DataFrame({"day": detections.day, "lon": detections.lon // 1, "lat": detections.lat // 1})
    places = np.bincount(visits.drop_duplicates().day - days.start, minlength=len(days))
    return bool(np.percentile(places, SLOW_DAY_PERCENTILE) >= IMPLAUSIBLE_MISSING_PLACES)


def _days_cut_short(
    records: pd.DataFrame,
    implausible: float = IMPLAUSIBLE_MISSING_PLACES,
    suspect: float = SUSPECT_MISSING_PLACES,
) -> dict[int, int]:
    """Days whose records stop although the file's other days go on to find fire in many more places.

    Places, not detections, are counted: one cloud can hide a large fire, but not a dozen far apart.
    """
    timed = records.dropna(subset="minute")
    visits = timed.assign(lon=timed.lon // 1, lat=timed.lat // 1, hour=timed.minute // 60)
    visits = visits.drop_duplicates(["day", "lon", "lat", "hour"]).sort_values("day")
    minutes, last = visits.minute.to_numpy(), timed.groupby("day").minute.max()
    starts = np.searchsorted(visits.day.to_numpy(), np.append(last.index, np.inf))
    cut = {}
    for at, (day, minute) in enumerate(last.items()):
        first, stop = max(at - NEARBY_DAYS, 0), min(at + NEARBY_DAYS + 1, len(last))
        nearby = np.r_[minutes[starts[first] : starts[at]], minutes[starts[at + 1] : starts[stop]]]
        later = np.count_nonzero(nearby > minute + PASS_DRIFT)
        usual = later / max(stop - first - 1, 1)
        # A day that was slow from its start, as under widespread rain, is expected to end slowly too.
        at_this_pace = (starts[at + 1] - starts[at]) * later / max(len(nearby) - later, 1)
        is_last = at == len(last) - 1  # where downloads end, so less evidence will do
        if min(usual, at_this_pace) >= implausible or (is_last and usual >= suspect):
            cut[int(day)] = int(minute)
    return cut


def _passed_over_by(minute: int, satellite: str) -> Geometry:
    """The longitudes where the satellite had no pass left to make in the UTC day."""
    orbit = PASS_HOURS.get(satellite, VIIRS_HOURS)
    wests = np.arange(-180, 180, 2)
    solar_hours = (np.arange(minute + PASS_DRIFT, 1440, 5)[:, None] / 60 + (wests + 1) / 15) % 24
    pending = np.any([(solar_hours >= start) & (solar_hours <= end) for start, end in orbit], axis=(0, 1))
    return shapely.union_all(shapely.box(wests[~pending], -90, wests[~pending] + 2, 90)).simplify(0)
