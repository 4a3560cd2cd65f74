"""A benchmark's samples as a model takes them, for training, scoring and explaining alike."""

import hashlib
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from tempfile import TemporaryFile

import numpy as np
import torch
from affine import Affine
from odc.geo.geobox import GeoBox

from wfcast.cube.coverage import Coverage, Span, Status
from wfcast.cube.detections import Detections, FireHistory
from wfcast.cube.sensors import MODIS, SATELLITES
from wfcast.errors import WfcastError
from wfcast.features.fire import fire_planes
from wfcast.features.published import BENCHMARKS, PublishedRecipe
from wfcast.forecast.baselines import baselines
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.map_sample import BATCH, Outcomes, run_network
from wfcast.geo.cells import cell_centres
from wfcast.geo.grids import footprint
from wfcast.models.forecaster import EXTRA_SATELLITES, RECENT_FIRE, Forecaster, within_reach
from wfcast.models.windows import WINDOW
from wfcast.sources.spread_benchmarks import NDWS, Sample
from wfcast.sources.spread_benchmarks import NDWS_SIDE as TILE

LARGEST_HALF = float(np.finfo(np.float16).max)


def check_fit(card: SpreadCard, benchmark: str) -> None:
    needs_fire_alone = not (card.benchmark or card.layers) and MODIS in card.sensors
    on_a_mask = needs_fire_alone and benchmark == NDWS and card.cell_metres == BENCHMARKS[NDWS].cell_metres
    if card.benchmark != benchmark and not on_a_mask:
        raise WfcastError(
            f"{benchmark} does not hold the inputs of the model {card.name}. Train one with this --data."
        )


def inputs_of(card: SpreadCard, sample: Sample) -> np.ndarray:
    recipe = card.recipe
    return (
        recipe.encode(sample.raw) if isinstance(recipe, PublishedRecipe) else one_day_of_history(sample.raw)
    )


def one_day_of_history(raw: dict[str, np.ndarray]) -> np.ndarray:
    """A fire-history model's inputs, from a tile's mask of what Terra saw."""
    mask, cell = raw[BENCHMARKS[NDWS].fire] > 0, BENCHMARKS[NDWS].cell_metres
    grid = GeoBox(mask.shape, Affine.scale(cell, -cell), None)
    x, y = (axis[mask] for axis in cell_centres(grid))
    blank, terra = np.full(len(x), np.nan, np.float32), np.full(len(x), SATELLITES.index("Terra"))
    detections = Detections(np.zeros(len(x), np.int32), x, y, blank, blank, blank, blank, terra)
    looked = Coverage([Span(MODIS, "Terra", range(1), footprint(grid), Status.COMPLETE, NDWS)])
    return fire_planes(FireHistory(MODIS, detections, looked), 1, grid)


def padded(
    planes: np.ndarray, label: np.ndarray, step: int, centred: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Both with sides that are multiples of `step`; if `centred`, odd multiples. The padding has no label."""
    counts = [-(-max(side, WINDOW) // step) for side in label.shape]
    extra = [(count | centred) * step - side for count, side in zip(counts, label.shape, strict=True)]
    margins = [(more // 2, more - more // 2) for more in extra]
    if not any(extra):
        return planes, label
    return np.pad(planes, [(0, 0), *margins]), np.pad(label, margins, constant_values=np.nan)


def tile_outcomes(
    forecaster: Forecaster, planes: np.ndarray, labels: np.ndarray, groups: np.ndarray, cell_metres: float
) -> Outcomes:
    """Of a batch of tiles, whose recent fire is yesterday's. A benchmark's own model is scored on every cell."""
    fire = planes[:, RECENT_FIRE] > 0
    return Outcomes.where_known(
        logit=run_network(forecaster, planes)[:, 0],
        extra_satellites=planes[:, EXTRA_SATELLITES],
        in_reach=within_reach(torch.from_numpy(fire), forecaster.reach).numpy() | bool(forecaster.withheld),
        **baselines(fire, cell_metres),
        fire=labels,
        weight=np.ones(1, np.float32),
        block=groups[:, None, None],
    )


@dataclass(frozen=True)
class Tiles:
    """Inputs, parsed and normalised once, in a scratch file that the system keeps in memory if it can."""

    # (tile, row, column, channel) in float16, with the label as the last channel.
    stored: np.ndarray
    used: np.ndarray
    # Of the labels, and of the inputs too: what tells whether a checkpoint was made from these tiles.
    digest: str
    checksum: int

    @classmethod
    def of(cls, samples: Iterable[Sample], recipe: PublishedRecipe, what: str) -> "Tiles":
        digest, checksum, count, burns = hashlib.sha256(), 0, 0, False
        with TemporaryFile() as scratch:
            for tile in (
                tile for sample in samples for tile in _cut(recipe.encode(sample.raw), sample.label)
            ):
                half = torch.from_numpy(tile).clamp_(-LARGEST_HALF, LARGEST_HALF).half().permute(1, 2, 0)
                scratch.write(written := half.contiguous().numpy().data)
                checksum, burns = zlib.crc32(written, checksum), burns or bool((tile[-1] == 1).any())
                digest.update(tile[-1].tobytes())
                count += 1
            if not burns:
                raise WfcastError(
                    f"The {what} files hold no sample with fire on its next day. Check --data, --train and --val."
                )
            scratch.flush()
            stored = np.memmap(scratch, np.float16, "r", shape=(count, TILE, TILE, len(recipe.channels) + 1))
        return cls(np.asarray(stored), np.arange(count), digest.hexdigest()[:16], checksum)

    def share(self, fraction: float) -> "Tiles":
        """Always the same tiles for a fraction, and among those of any larger one."""
        count = math.ceil(fraction * len(self.used))
        return replace(self, used=np.sort(np.random.default_rng(0).permutation(self.used)[:count]))

    def crops(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Anywhere in a tile: its centre is known to burn."""
        places = zip(
            rng.choice(self.used, size), *rng.integers(TILE - WINDOW + 1, size=(2, size)), strict=True
        )
        crops = [self.stored[tile, row : row + WINDOW, col : col + WINDOW] for tile, row, col in places]
        planes = np.stack(crops).transpose(0, 3, 1, 2)
        return planes[:, :-1], planes[:, -1:]

    def outcomes(self, forecaster: Forecaster, cell_metres: float) -> Outcomes:
        parts = []
        for tiles in np.split(self.used, range(BATCH, len(self.used), BATCH)):
            planes = torch.from_numpy(self.stored[tiles]).float().permute(0, 3, 1, 2).numpy()
            parts.append(tile_outcomes(forecaster, planes[:, :-1], planes[:, -1], tiles, cell_metres))
        return Outcomes.join(parts)


def _cut(planes: np.ndarray, label: np.ndarray) -> Iterator[np.ndarray]:
    """A sample's middle tile, and those around it with fire among their inputs, with the label last."""
    planes, label = padded(planes, label, TILE, centred=True)
    whole = np.concatenate([planes, label[None]])
    for row, col in product(*(range(0, side, TILE) for side in label.shape)):
        tile = whole[:, row : row + TILE, col : col + TILE]
        if tile[RECENT_FIRE].any() or (2 * row + TILE, 2 * col + TILE) == label.shape:
            yield tile
