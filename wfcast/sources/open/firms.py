"""NASA FIRMS's detections: its feeds of the last week, its yearly files by country, and its keyed API."""

import logging
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import shapely
from odc.geo.geobox import GeoBox

from wfcast.cube.coverage import Span, Status
from wfcast.cube.screening import Revision
from wfcast.cube.sensors import MODIS, UNNAMED, VIIRS
from wfcast.days import Limits, day_number, runs, to_date, today, year_days
from wfcast.errors import WfcastError
from wfcast.geo.cells import locate, to_grid_crs
from wfcast.geo.grids import lonlat_bounds, project_onto
from wfcast.geo.shapes import lonlat_box
from wfcast.sources.file_coverage import Claim, file_spans
from wfcast.sources.fire_files import read_fire_file
from wfcast.sources.located import Layout
from wfcast.sources.open.services import address, download, excerpt, size_of
from wfcast.sources.plans import Delivery, Job, last_whole_day, no_records

log = logging.getLogger(__name__)

HOST = "https://firms.modaps.eosdis.nasa.gov"
FEED_DAYS, API_DAYS = 7, 5
API_BYTES = 100_000  # a guess: the size of an answer cannot be known beforehand
# The stamps of near-real-time days, and of those that will not change again.
RECENT, FINAL = "recent", "final"
# The feeds and the boxes that they cover. Alaska's and Canada's are left out: in winter they are so nearly
# empty that a quiet day could not be told from an outage.
FEEDS = {
    "USA_contiguous_and_Hawaii": (-160.5, 17.5, -63.8, 50),
    "Central_America": (-119.5, 7, -58.5, 33.5),
    "South_America": (-112, -60, -26, 13),
    "Europe": (-26, 34, 35, 82),
    "Australia_NewZealand": (110, -55, 180, -10),
    "Southern_Africa": (10, -36, 58.5, -4),
    "Northern_and_Central_Africa": (-27, -10, 52, 37.5),
    "South_Asia": (54, 5.5, 102, 40),
    "SouthEast_Asia": (88, -12, 163, 31),
    "Russia_Asia": (26, 9, 180, 83.5),
    "Global": (-180, -90, 180, 90),
}


@dataclass(frozen=True)
class Stream:
    """What FIRMS publishes apart: each VIIRS satellite, and the two MODIS ones together."""

    sensor: str
    satellite: str | None
    api: str
    feed: str | None = None
    archive: str | None = None
    first_year: int = 0

    @property
    def name(self) -> str:
        return f"FIRMS {self.satellite or self.sensor.upper()}"


STREAMS = (
    Stream(VIIRS, "NOAA-20", "VIIRS_NOAA20", "noaa-20-viirs-c2/csv/J1_VIIRS_C2", "viirs-jpss1", 2018),
    Stream(VIIRS, "NOAA-21", "VIIRS_NOAA21", "noaa-21-viirs-c2/csv/J2_VIIRS_C2"),
    Stream(VIIRS, "Suomi NPP", "VIIRS_SNPP", None, "viirs-snpp", 2012),
    Stream(MODIS, None, "MODIS", "modis-c6.1/csv/MODIS_C6_1", "modis", 2000),
)


def read_detections(content: bytes, stream: Stream, secret: str = "") -> pd.DataFrame:
    """The records of an answer. FIRMS also sends its errors with status 200, and those are no lack of fires."""
    header, _, rows = content.removeprefix(b"\xef\xbb\xbf").partition(b"\n")
    if not {b"latitude", b"longitude", b"acq_date"} <= set(header.strip().split(b",")):
        raise WfcastError(f"The answer is no table of detections, but {excerpt(content, secret)}.")
    if not rows.strip():
        return no_records()
    with TemporaryDirectory() as folder:
        Path(folder, "FIRMS.csv").write_bytes(content)
        file = read_fire_file(Path(folder, "FIRMS.csv"), Layout(stream.sensor))
    if file.dropped["wrong number of cells"]:
        raise WfcastError("The table of detections is cut short or damaged.")
    return file.records.assign(satellite=stream.satellite) if stream.satellite else file.records


def _delivery(stream: Stream, grid: GeoBox, records: pd.DataFrame, spans: list[Span], stamp: str) -> Delivery:
    """Records and longitude/latitude spans, cut to the grid. A day that was cut short may be fetched again."""
    areas = {area: project_onto(area, grid) for area in {span.area for span in spans}}
    spans = [replace(span, area=areas[span.area], fetched=True) for span in spans if areas[span.area].area]
    days = {day for span in spans for day in span.days}
    unfinished = {
        day for span in spans if span.status == Status.PARTIAL and stamp != FINAL for day in span.days
    }
    *_, on_grid = locate(*to_grid_crs(records.lon.to_numpy(), records.lat.to_numpy(), grid), grid)
    return Delivery(
        {(stream.name, day): stamp for day in days - unfinished},
        records[on_grid & records.day.isin(days)],
        tuple(spans),
        Revision(stream.sensor, stream.satellite, frozenset(days)),
    )


def feed_days() -> range:
    return range(today() - FEED_DAYS, last_whole_day(time.time()) + 1)


def feed_url(stream: Stream, name: str) -> str:
    return address(f"{HOST}/data/active_fire/{stream.feed}_{name}_7d.csv")


def feed_job(stream: Stream, grid: GeoBox) -> Job | None:
    """The smallest feed that covers the grid, or None if the satellite has none any more."""
    extent = lonlat_box(*lonlat_bounds(grid))
    for name, box in FEEDS.items():
        if shapely.box(*box).covers(extent) and (size := size_of(url := feed_url(stream, name))) is not None:
            revision = Revision(stream.sensor, stream.satellite, frozenset(feed_days()))
            deliver = partial(_deliver_feed, stream, grid, shapely.box(*box))
            return Job(
                f"{stream.name} feed", 1, size, partial(download, url), deliver, revision, dispensable=True
            )
    return None


def _deliver_feed(stream: Stream, grid: GeoBox, area: shapely.Geometry, content: bytes) -> Delivery:
    records, days = read_detections(content, stream), feed_days()
    if not records.day.isin(days).any():
        return Delivery({})  # a continent is never without fire for a week: the satellite is out
    # A feed that stopped before its time speaks for nothing after, nor for all of its last day.
    first, last = max(days.start, records.day.min()), days[-1] if records.day.max() >= days[-1] else None
    spans = file_spans(
        records.assign(provisional=True), Claim(Limits(first, last), area), f"{stream.name} feed"
    )
    return _delivery(stream, grid, records, spans, RECENT)


def archive_job(
    stream: Stream, grid: GeoBox, year: int, countries: Any, others: shapely.Geometry
) -> Job | None:
    """A year of these countries, or None if it is not published. The land of `others` stays unknown."""
    files, absent = {}, []
    for name, outline in zip(countries.NAME_LONG, countries.geometry, strict=True):
        url = address(
            f"{HOST}/data/country/{stream.archive}/{year}/{stream.archive}_{year}_{_file_name(name)}.csv"
        )
        if (size := size_of(url)) is None:
            others |= outline
            absent.append(name)
        else:
            files[url] = size
    if not files:
        return None
    if absent:
        log.warning(
            "%s has no file of %d for %s, whose fires stay unknown.", stream.name, year, ", ".join(absent)
        )
    days = year_days(year)
    claim = Claim(Limits(days[0], days[-1]), lonlat_box(*lonlat_bounds(grid)) - others)
    return Job(
        f"{stream.name} yearly files",
        len(files),
        sum(files.values()),
        partial(_download_all, list(files)),
        partial(_deliver_archive, stream, grid, claim),
        Revision(stream.sensor, stream.satellite, frozenset(days)),
    )


def _file_name(country: str) -> str:
    return re.sub(r"[^A-Za-z-]+", "_", country.replace("ô", "o")).strip("_")


def _download_all(urls: list[str]) -> list[bytes]:
    return [download(url) for url in urls]


def _deliver_archive(stream: Stream, grid: GeoBox, claim: Claim, contents: list[bytes]) -> Delivery:
    records = pd.concat([read_detections(content, stream) for content in contents], ignore_index=True)
    if records.empty:
        raise WfcastError("A whole year holds no detection, so the file is not finished.")
    if to_date(first := records.day.min()).year == stream.first_year:
        claim = replace(claim, limits=replace(claim.limits, first=first))
    delivery = _delivery(
        stream,
        grid,
        records,
        file_spans(records, claim, f"{stream.name} archive"),
        FINAL,
    )
    days = year_days(to_date(first).year)
    return replace(delivery, stamps={(stream.name, day): FINAL for day in days})


def availability(key: str) -> dict[str, range]:
    """The days that each of the API's products holds."""
    content = download(address(f"{HOST}/api/data_availability/csv/{key}/ALL"), key)
    rows = re.findall(r"^(\w+),([\d-]{10}),([\d-]{10})", content.decode(errors="replace"), re.MULTILINE)
    if not rows:
        raise WfcastError(f"FIRMS answered {excerpt(content, key)}. Check FIRMS_MAP_KEY, or unset it.")
    return {name: range(day_number(first), day_number(last) + 1) for name, first, last in rows}


def api_jobs(stream: Stream, grid: GeoBox, key: str, product: str, days: set[int]) -> Iterator[Job]:
    west, south, east, north = lonlat_bounds(grid)
    box = (west, south, east, north) if west < east else (-180, south, 180, north)
    for run in runs(days):
        for batch in (run[first : first + API_DAYS] for first in range(0, len(run), API_DAYS)):
            path = (
                f"{key}/{product}/{','.join(f'{edge:.4f}' for edge in box)}/{len(batch)}/{to_date(batch[0])}"
            )
            source = f"FIRMS API {product}"
            span = Span(
                stream.sensor, stream.satellite or UNNAMED, batch, shapely.box(*box), Status.COMPLETE, source
            )
            yield Job(
                source,
                1,
                API_BYTES,
                partial(download, address(f"{HOST}/api/area/csv/{path}"), key),
                partial(_deliver_api, stream, grid, key, span),
                Revision(stream.sensor, stream.satellite, frozenset(batch)),
            )


def _deliver_api(stream: Stream, grid: GeoBox, key: str, span: Span, content: bytes) -> Delivery:
    stamp = RECENT if span.source.endswith("NRT") else FINAL
    return _delivery(stream, grid, read_detections(content, stream, key), [span], stamp)
