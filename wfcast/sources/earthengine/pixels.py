"""Reading many steps and bands of an asset in one `computePixels` request, packed into small integers."""

import math
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import ee
import numpy as np
from odc.geo.geobox import GeoBox

from wfcast.cube.assets import Asset, Band, Form, Packing
from wfcast.days import year_days
from wfcast.errors import WfcastError
from wfcast.sources.earthengine.client import Account, TooLarge, compute_pixels, connect, halves
from wfcast.sources.earthengine.listing import Step, during
from wfcast.sources.plans import REQUEST_BYTES

# The service's limits. It counts one more byte for each value's mask.
MOST_BYTES, MOST_BANDS, MOST_SIDE = 48 * 2**20, 1024, 32_000
# Our own: images in one expression, and times that a refused request is halved.
MOST_IMAGES, MOST_SPLITS = 400, 5
BITS = 32
# What a masked pixel becomes. What the service would send for one is not documented.
MASKED = {Packing.FLOAT: -99_999, Packing.SCALED: 65_535, Packing.CLASS: 255}
# Beyond this share of impossible values, the asset's unit is not the one that the catalogue expects.
MOST_IMPOSSIBLE = 0.05
# Assets with larger pixels are interpolated. Finer ones come from the service's pyramid of means.
COARSE_METRES = 1000


def step_size(band: Band) -> float:
    """The power of ten in which a band's range fits 16 bits: 0.01 K, 0.1 mm."""
    return 10.0 ** math.ceil(math.log10((band.valid[1] - band.valid[0]) / 65_000))


def steps_a_request(asset: Asset, bands: int, images: int, grid: GeoBox) -> int:
    if asset.packing == Packing.BIT:
        return BITS
    step_bytes = grid.height * grid.width * bands * asset.packing.value // 8
    return max(min(REQUEST_BYTES // step_bytes, MOST_BANDS // bands, MOST_IMAGES // max(images, 1)), 1)


@dataclass(frozen=True)
class Read:
    account: Account
    asset: Asset
    bands: tuple[Band, ...]
    steps: tuple[Step, ...]
    grid: GeoBox

    @property
    def _planes(self) -> int:
        return math.ceil(len(self.steps) / BITS) if self._is_bits else len(self.steps) * len(self.bands)

    @property
    def _is_bits(self) -> bool:
        return self.asset.packing == Packing.BIT

    @property
    def bytes(self) -> int:
        bits = BITS if self._is_bits else self.asset.packing.value
        return self.grid.height * self.grid.width * self._planes * bits // 8

    @property
    def requests(self) -> int:
        return 1 if self._fits else sum(replace(self, grid=half).requests for half in halves(self.grid))

    @property
    def _fits(self) -> bool:
        masks = self.grid.height * self.grid.width * self._planes
        return self.bytes + masks <= MOST_BYTES and max(self.grid.shape) <= MOST_SIDE

    def download(self) -> np.ndarray:
        """The packed values, as (row, column, plane)."""
        connect(self.account)
        return self._download(self._packed(), MOST_SPLITS)

    def _download(self, image: Any, splits: int) -> np.ndarray:
        if self._fits:
            try:
                return compute_pixels(image, self.grid)
            except TooLarge:
                if not splits or max(self.grid.shape) < 2:
                    raise
                splits -= 1
        parts = [replace(self, grid=half)._download(image, splits) for half in halves(self.grid)]
        return np.concatenate(parts, axis=int(parts[0].shape[0] == self.grid.height))

    def plane(self, packed: np.ndarray, step: int, band: Band) -> np.ndarray:
        """One band of one step in the asset's own unit, with NaN where it is masked or impossible."""
        if self._is_bits:
            return (packed[..., step // BITS] >> step % BITS & 1).astype(np.float32)
        stored = np.ascontiguousarray(packed[..., step * len(self.bands) + self.bands.index(band)])
        values, (low, high), slack = stored.astype(np.float32), band.valid, 0.0
        if self.asset.packing == Packing.SCALED:
            size = step_size(band)
            values, slack = (values + (round(low / size) - 1)) * size, size / 2
        masked = stored == MASKED[self.asset.packing]
        impossible = ~masked & ((values < low - slack) | (values > high + slack))
        if np.count_nonzero(impossible) > MOST_IMPOSSIBLE * np.count_nonzero(~masked):
            raise WfcastError(
                f"Its band {band.name} has values outside {low:g}..{high:g}, so its unit is not the one that "
                "wfcast expects. Nothing of it was stored; run `wfcast doctor`, and upgrade wfcast."
            )
        values[masked | impossible] = np.nan
        return values

    def _packed(self) -> Any:
        images = [self._image(step) for step in self.steps]
        if self._is_bits:
            words = [images[first : first + BITS] for first in range(0, len(images), BITS)]
            weighted = (
                _stack(word).multiply(ee.Image.constant([2**bit for bit in range(len(word))]))
                for word in words
            )
            return self._named(_stack([word.reduce(ee.Reducer.sum()) for word in weighted])).toUint32()
        stack, packing = self._named(_stack(images)), self.asset.packing
        if packing == Packing.SCALED:
            # Code 1 is the least valid value. Values beyond the range pile up at its ends, and are noticed.
            sizes = [step_size(band) for band in self.bands]
            zeros = [round(band.valid[0] / size) - 1 for band, size in zip(self.bands, sizes, strict=True)]
            stack = stack.toFloat().divide(ee.Image.constant(sizes * len(images))).round()
            stack = stack.subtract(ee.Image.constant(zeros * len(images))).clamp(0, MASKED[packing] - 1)
        filled = stack.toFloat().unmask(MASKED[packing], False)
        return {
            Packing.FLOAT: filled.toFloat,
            Packing.SCALED: filled.toUint16,
            Packing.CLASS: filled.toUint8,
        }[packing]()

    def _named(self, stack: Any) -> Any:
        return stack.rename([f"b{number}" for number in range(self._planes)])

    def _image(self, step: Step) -> Any:
        """A step's bands, in order."""
        if not self.asset.is_dated:
            return _static_image(self.asset, [band.name for band in self.bands])
        parts = []
        for (over, prepare, smooth, every), bands in groupby(self.bands, _treatment):
            names = [band.name for band in bands]
            images = [ee.Image(image.id) for image in step.images if image.hours % every == 0]
            if smooth and self.asset.metres > COARSE_METRES:
                images = [image.resample("bilinear") for image in images]  # each: a composite has no pixels
            images = [prepare(image) if prepare else image.select(names) for image in images]
            parts.append(getattr(ee.ImageCollection(images), over)() if len(images) > 1 else images[0])
        return ee.Image.cat(parts)


def _treatment(band: Band) -> tuple:
    return band.over, band.prepare, band.smooth, band.every


def _stack(images: list) -> Any:
    return ee.ImageCollection(images).toBands() if len(images) > 1 else images[0]


def _static_image(asset: Asset, names: list[str]) -> Any:
    if asset.form == Form.IMAGE:
        return ee.Image(asset.ids[0]).select(names)
    if asset.form == Form.LINES:
        canvas = ee.Image.constant(0).toUint8()
        for table in asset.ids:
            canvas = canvas.paint(ee.FeatureCollection(table), 1, 1)
        return canvas
    if asset.year is None:
        return ee.ImageCollection(asset.ids[0]).mosaic().select(names)
    return during(asset.ids[0], year_days(asset.year)).mosaic().select(names)
