"""Jobs that bring fire detections from Earth Engine.

Fire pixels are rare, so they are asked for as a list, on the asset's own lattice
and with their tags. Where a product did not look comes as a raster on our grid.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import ee
import numpy as np
import pandas as pd
import shapely
from odc.geo.geobox import GeoBox
from scipy.ndimage import maximum_filter, minimum_filter

from wfcast.cube.assets import Asset, Band, Packing
from wfcast.cube.coverage import Span, Status
from wfcast.cube.layers import storage_grid
from wfcast.cube.ledger import Ledger
from wfcast.cube.screening import Revision
from wfcast.cube.sensors import MODIS, UNNAMED, VIIRS
from wfcast.cube.workspace import Workspace
from wfcast.days import runs, today
from wfcast.errors import WfcastError
from wfcast.geo.cells import cell_centres, to_grid_crs, to_lonlat
from wfcast.geo.grids import cell_size, footprint
from wfcast.sources.earthengine.centres import buried, centres, detections_of
from wfcast.sources.earthengine.client import Account, TooLarge, compute_value, connect, crs_text, halves
from wfcast.sources.earthengine.listing import DAY_MILLISECONDS, Image, Listing, Step, during
from wfcast.sources.earthengine.pixels import MOST_SPLITS, Read
from wfcast.sources.plans import Delivery, Job, fire_days, last_whole_day, no_records

# The pixels that one request has the service search, and the days that it spans.
MOST_PIXELS, MOST_DAYS = 5e8, 96
# A list's size cannot be known beforehand. This is about an ordinary summer day's, for each km².
LIST_BYTES_A_KM2 = 0.02
# By this age a day has reached every archive that will have it.
ARCHIVE_LAG_DAYS = 30
BLOCK_METRES = 16_000
NO_VALUE = -1


@dataclass(frozen=True)
class Product:
    id: str
    sensor: str
    satellite: str
    metres: float
    # A pixel has fire where this band reaches this value, whether the others are masked or zero.
    marker: tuple[str, float]
    # Equal on all pixels of one detection.
    tag: str
    frp: str | None = None
    megawatts: float = 1
    time: str | None = None
    # Its footprints are so large, and its passes so many, that some detections do not show at all.
    is_crowded: bool = False

    @property
    def is_archive(self) -> bool:
        return self.marker[0] == "FireMask"

    @property
    def least_pixels(self) -> int:
        """That one detection is painted on: a box as wide as a pixel touches two each way."""
        return 1 if self.is_archive else 4

    @property
    def asset(self) -> Asset:
        return Asset((self.id,), self.metres, packing=Packing.BIT)

    @property
    def bands(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.tag, self.frp, self.time))))


_ARCHIVE: dict[str, Any] = {"metres": 927, "marker": ("FireMask", 7), "tag": "MaxFRP", "frp": "MaxFRP"}
_LANCE: dict[str, Any] = {
    "marker": ("Bright_ti4", 200),
    "tag": "line_number",
    "frp": "frp",
    "time": "acq_epoch",
}
PRODUCTS = (
    Product("NASA/LANCE/NOAA20_VIIRS/C2", VIIRS, "NOAA-20", 375, **_LANCE),
    Product("NASA/LANCE/SNPP_VIIRS/C2", VIIRS, "Suomi NPP", 375, **_LANCE),
    Product("NASA/VIIRS/002/VNP14A1", VIIRS, "Suomi NPP", **_ARCHIVE),
    Product("MODIS/061/MOD14A1", MODIS, "Terra", megawatts=0.1, **_ARCHIVE),
    Product("MODIS/061/MYD14A1", MODIS, "Aqua", megawatts=0.1, **_ARCHIVE),
    Product("FIRMS", MODIS, UNNAMED, 927, ("T21", 200), "line_number", is_crowded=True),
)


def _no_input(image: Any) -> Any:
    return image.select("FireMask").unmask(0, False).lte(1)


NO_INPUT = Band("FireMask", (0, 1), prepare=_no_input, smooth=False)


@dataclass(frozen=True)
class FireRead:
    """Some days of one product."""

    account: Account
    product: Product
    images: tuple[Image, ...]
    grid: GeoBox

    @property
    def gaps(self) -> Read | None:
        """The request for where an archive had no input. Near-real-time products do not say."""
        if not self.product.is_archive:
            return None
        steps = tuple(Step(images=(image,)) for image in self.images)
        return Read(
            self.account, self.product.asset, (NO_INPUT,), steps, storage_grid(self.grid, 2 * BLOCK_METRES)
        )

    def pixels(self, splits: int = MOST_SPLITS) -> np.ndarray:
        """Rows of day, longitude, latitude and the product's bands."""
        connect(self.account)
        days = {image.day for image in self.images}
        images = during(self.product.id, range(min(days), max(days) + 1))
        if len(runs(days)) > 1:
            images = images.filter(ee.Filter.inList("system:index", [image.index for image in self.images]))
        try:
            found = compute_value(ee.FeatureCollection(images.map(self._listed)))
        except TooLarge:
            if not splits:
                raise
            return np.concatenate([part.pixels(splits - 1) for part in self._halves()])
        lists = [
            (feature["properties"]["time"] // DAY_MILLISECONDS, feature["properties"]["list"])
            for feature in found["features"]
        ]
        if {day for day, _ in lists} != days:
            raise WfcastError("Its days changed while they were being read.")
        rows = [[day, *pixel] for day, pixels in lists for pixel in pixels]
        return np.array(rows, float).reshape(-1, 3 + len(self.product.bands))

    def _listed(self, image: Any) -> Any:
        marker, least = image.select(self.product.marker[0]), self.product.marker[1]
        values = ee.Image.pixelLonLat().addBands(image.select(self.product.bands).toDouble().unmask(NO_VALUE))
        found = values.updateMask(marker.gte(least)).reduceRegion(
            ee.Reducer.toList(2 + len(self.product.bands)),
            ee.Geometry.Rectangle(list(self.grid.boundingbox), crs_text(self.grid), False),
            crs=marker.projection(),
            maxPixels=1e13,
        )
        return ee.Feature(None, {"time": image.get("system:time_start"), "list": found.get("list")})

    def _halves(self) -> list["FireRead"]:
        if middle := len(self.images) // 2:
            return [replace(self, images=self.images[:middle]), replace(self, images=self.images[middle:])]
        return [replace(self, grid=half) for half in halves(self.grid)]

    def records(self, pixels: np.ndarray) -> pd.DataFrame:
        """A record for each detection that the pixels show."""
        if not len(pixels):
            return no_records()
        product, found = self.product, self._detections(np.unique(pixels, axis=0))
        minute = found[product.time] // 60 - found.day * 1440 if product.time else found.day * np.nan
        if product.time and minute.between(0, 1439).mean() < 0.5:
            raise WfcastError(f"Its {product.time} is not within each image's UTC day. Upgrade wfcast.")
        power = found[product.frp] * product.megawatts if product.frp else found.day * np.nan
        return found[["lon", "lat"]].assign(
            day=found.day.astype("int32"),
            minute=minute.where(minute.between(0, 1439)),
            sensor=product.sensor,
            satellite=product.satellite,
            frp=power.where(power >= 0),
            footprint=np.nan,
            provisional=not product.is_archive,
            flagged=False,
            twin=0,
            perimeter=None,
        )

    def _detections(self, pixels: np.ndarray) -> pd.DataFrame:
        """The pixels' columns, with a row for each detection and its centre as the position."""
        product = self.product
        table = pd.DataFrame(pixels, columns=["day", "lon", "lat", *product.bands])
        x, y = to_grid_crs(pixels[:, 1], pixels[:, 2], self.grid)
        places = np.column_stack([table.day, x / product.metres, y / product.metres])
        # Pixels without a tag have nothing in common.
        detection = detections_of(
            places, np.where(table[product.tag] > 0, table[product.tag], -1 - table.index)
        )
        middles = centres(places, detection, product.least_pixels)
        lon, lat = to_lonlat(middles[:, 1] * product.metres, middles[:, 2] * product.metres, self.grid)
        found = table.groupby(detection).max().assign(lon=lon, lat=lat)
        return (
            pd.concat([found, table[buried(places, middles)]], ignore_index=True)
            if product.is_crowded
            else found
        )


def fire_jobs(
    workspace: Workspace, account: Account, sensor: str, images: Listing, days: range, ledger: Ledger
) -> Iterator[Job]:
    """A job holds all of a sensor's products for its days, so that a revised day is replaced as a whole."""
    products = {p: {image.day: image for image in images[p.id]} for p in PRODUCTS if p.sensor == sensor}
    unfinished = {image for by_day in products.values() if (image := _unfinished(by_day))}
    missing = {}
    for day in fire_days(workspace, sensor, days):
        chosen = _choose(day, {product: by_day[day] for product, by_day in products.items() if day in by_day})
        stamp = Step(images=tuple(chosen.values())).stamp + "?" * bool(unfinished & set(chosen.values()))
        if chosen and ledger.stamp(sensor, day) != stamp:
            missing[day] = (chosen, stamp)

    area = footprint(workspace.grid).area
    for used, group in groupby(missing, lambda day: tuple(missing[day][0])):
        alike = list(group)
        count = min(math.ceil(MOST_PIXELS / area * min(product.metres for product in used) ** 2), MOST_DAYS)
        for batch in (alike[first : first + count] for first in range(0, len(alike), count)):
            reads = [
                FireRead(account, p, tuple(products[p][day] for day in batch), workspace.grid) for p in used
            ]
            yield _job(sensor, reads, {day: missing[day][1] for day in batch}, unfinished)


def _job(sensor: str, reads: list[FireRead], stamps: dict[int, str], unfinished: set[Image]) -> Job:
    gaps = [read.gaps for read in reads if read.gaps]
    listed = sum(len(read.images) * footprint(read.grid).area / 1e6 * LIST_BYTES_A_KM2 for read in reads)
    revision = Revision(sensor, None, frozenset(stamps))
    delivery = Delivery({(sensor, day): stamp for day, stamp in stamps.items()}, revision=revision)
    return Job(
        " + ".join(read.product.id for read in reads) + " (fires)",
        len(reads) + sum(read.requests for read in gaps),
        int(listed) + sum(read.bytes for read in gaps),
        partial(_download, reads),
        partial(_deliver, reads, unfinished, delivery),
        revision,
    )


def _unfinished(by_day: dict[int, Image]) -> Image | None:
    """The newest image, if it was ingested before all of its day's detections can have come in."""
    newest = by_day[max(by_day)] if by_day else None
    return newest if newest and last_whole_day(newest.version / 1e6) < newest.day else None


def _choose(day: int, offered: dict[Product, Image]) -> dict[Product, Image]:
    """VIIRS's 375 m pixels before its 750 m archive; MODIS's archives once both satellites' have come."""
    archives = {product: image for product, image in offered.items() if product.is_archive}
    recent = {product: image for product, image in offered.items() if not product.is_archive}
    is_modis = any(product.sensor == MODIS for product in archives)
    if is_modis and (len(archives) > 1 or day < today() - ARCHIVE_LAG_DAYS):
        return archives
    return recent or archives


def _download(reads: list[FireRead]) -> list[tuple[np.ndarray, np.ndarray | None]]:
    return [(read.pixels(), read.gaps.download() if read.gaps else None) for read in reads]


def _deliver(reads: list[FireRead], unfinished: set[Image], delivery: Delivery, payloads: list) -> Delivery:
    records = [read.records(pixels) for read, (pixels, _) in zip(reads, payloads, strict=True)]
    spans = [
        span
        for read, (_, gaps) in zip(reads, payloads, strict=True)
        for span in _spans(read, gaps, unfinished)
    ]
    return replace(delivery, records=pd.concat(records, ignore_index=True), spans=tuple(spans))


def _spans(read: FireRead, packed: np.ndarray | None, unfinished: set[Image]) -> Iterator[Span]:
    frame, product, gaps = footprint(read.grid), read.product, read.gaps
    days: dict[tuple[Status, shapely.Geometry], list[int]] = {}
    for step, image in enumerate(read.images):
        unseen = shapely.Polygon()
        if gaps and packed is not None:
            unseen = _outline(gaps.plane(packed, step, NO_INPUT), gaps.grid) & frame
        status = Status.PARTIAL if image in unfinished else Status.COMPLETE
        for key in ((status, frame - unseen if unseen.area else frame), (Status.GAP, unseen)):
            days.setdefault(key, []).append(image.day)
    source = f"Earth Engine {product.id} (centres estimated from {product.metres:g} m pixels)"
    for (status, area), those in days.items():
        for run in runs(those if area.area else []):
            yield Span(product.sensor, product.satellite, run, area, status, source, fetched=True)


def _outline(no_input: np.ndarray, blocks: GeoBox) -> shapely.Geometry:
    """Where swaths are missing. Each block was sampled at one pixel, so lone ones prove nothing."""
    wide = maximum_filter(minimum_filter(no_input, 3, mode="nearest"), 3, mode="nearest") > 0
    (x, y), half = (axis[wide] for axis in cell_centres(blocks)), cell_size(blocks) / 2
    return shapely.union_all(shapely.box(x - half, y - half, x + half, y + half)).simplify(0)
