"""Patches to learn from and to validate on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from wfcast.models.departure import Departure
from wfcast.models.devices import has_fast_bfloat16, to_device
from wfcast.outlook.card import OutlookCard
from wfcast.outlook.channels import SEASON
from wfcast.outlook.inference import CELLS_AT_ONCE, as_probability
from wfcast.outlook.inputs import Inputs, Local, Outlook
from wfcast.outlook.windows import Window, patch_at, tiles
from wfcast.progress import progress_bar

# A few hundred periods are easily learned by heart from their indices or their view. So each is blurred by this many
# standard deviations, and hidden from this share of the samples.
CONTEXT_NOISE, CONTEXT_HIDDEN = 0.3, 0.2
# The share of samples in which an index has stopped being published.
INDEX_LATE = 0.05
# A patch's cells all had the same weather, so the network that reads single cells learns from scattered ones. They come
# from a pool of at most so many cells and tiles; the last number go with each sample.
POOL_CELLS, POOL_TILES, SCATTERED = 1_500_000, 6000, 256
# They are blurred too, apart from their climatology.
CELL_NOISE = 0.2
# Draws what the body adds towards nothing.
RESTRAINT = 0.05


@dataclass
class Sampler:
    inputs: Inputs
    outlooks: Sequence[Outlook]
    trained_on: range
    # Rows and columns of the cells that ever burned.
    places: np.ndarray
    # (cell, channels and then the label)
    pool: np.ndarray = field(init=False)

    def fill_pool(self) -> None:
        pool, filled = np.empty((POOL_CELLS, len(self.inputs.card.channels) + 1), np.float16), 0
        with progress_bar("Sampling") as show:
            for outlook, tile in islice(spread_out(self.inputs, self.outlooks), POOL_TILES):
                channels, labels = self._labelled(outlook, tile)
                known = np.isfinite(labels)
                cells = np.vstack([channels[:, known], labels[known]]).T[: POOL_CELLS - filled]
                pool[filled : filled + len(cells)] = cells
                filled += len(cells)
                show(filled / POOL_CELLS)
                if filled == POOL_CELLS:
                    break
        self.pool = pool[:filled]

    def draw(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, ...]:
        """Local channels, the view, indices, labels that are NaN where they do not count, and scattered cells."""
        parts = zip(*(self._sample(rng) for _ in range(size)), strict=True)
        return *map(np.array, parts), self.pool[rng.integers(len(self.pool), size=(size, SCATTERED))].astype(
            np.float32
        )

    def _labelled(self, outlook: Outlook, window: Window) -> tuple[np.ndarray, np.ndarray]:
        local, truth = (
            self.inputs.local(outlook, window, self.trained_on),
            self.inputs.truth(outlook.target, window),
        )
        return local.channels, np.where(local.in_reach, truth, np.float32("nan"))

    def _sample(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        outlook, side = self.outlooks[int(rng.integers(len(self.outlooks)))], self.inputs.card.sizes["patch"]
        row, col = (self.places[rng.integers(len(self.places))] - rng.integers(side, size=2)).tolist()
        channels, labels = self._labelled(outlook, patch_at(self.inputs.grid, row, col, side))
        view, indices = self.inputs.view(outlook), self.inputs.indices(outlook)
        view += CONTEXT_NOISE * rng.standard_normal(view.shape, np.float32) * (view != 0)
        indices[0] += CONTEXT_NOISE * rng.standard_normal(indices.shape[1:]) * indices[1]
        for late in np.flatnonzero(rng.random(indices.shape[1]) < INDEX_LATE):
            indices[:, late, rng.integers(indices.shape[2]) :] = 0
        shown = rng.random(2) >= CONTEXT_HIDDEN
        return channels, view * shown[0], indices * shown[1], labels


def loss(
    network: Departure, local: Tensor, view: Tensor, indices: Tensor, labels: Tensor, scattered: Tensor
) -> Tensor:
    """Plain cross-entropy: of scattered cells on their own, and of patches, where the body learns what those miss."""
    cells, fire = scattered[..., :-1], scattered[..., -1]
    blur = CELL_NOISE * network.spread * torch.randn_like(cells)
    blur[..., : len(SEASON)] = 0
    alone = binary_cross_entropy_with_logits(network.by_cell(cells + blur), fire)
    with torch.no_grad():
        by_cell = network.by_cell(local.permute(0, 2, 3, 1))
    added, known = network.added(local, view, indices), labels.isfinite().float()
    together = binary_cross_entropy_with_logits(by_cell + added, labels.nan_to_num(), known)
    return alone + together + RESTRAINT * (added.square() * known).mean()


@dataclass(frozen=True)
class Check:
    """A validation patch, and which of its cells are scored."""

    outlook: Outlook
    local: Local
    scored: np.ndarray
    fire: np.ndarray


def spread_out(inputs: Inputs, outlooks: Sequence[Outlook]) -> Iterator[tuple[Outlook, Window]]:
    """Every outlook on every tile that burns, in an order of which any first part is a fair sample.

    No period's tile comes at a second lead before all have come at one. The order is the same for any seed.
    """
    burned = inputs.target.climatology.burned
    burning = [tile for tile in tiles(inputs.grid, inputs.card.sizes["patch"]) if tile.cut(burned).any()]
    by_period = [list(group) for _, group in groupby(outlooks, lambda outlook: outlook.target)]
    order = np.random.default_rng(0).permutation(len(by_period) * len(burning))
    for turn in range(max(map(len, by_period))):
        for count, at in enumerate(order):
            if turn < len(leads := by_period[at // len(burning)]):
                yield leads[(count + turn) % len(leads)], burning[at % len(burning)]


def draw_checks(inputs: Inputs, outlooks: Sequence[Outlook], cells: int) -> list[Check]:
    count = cells // inputs.card.sizes["patch"] ** 2
    return [_check(inputs, *place) for place in islice(spread_out(inputs, outlooks), count)]


def _check(inputs: Inputs, outlook: Outlook, tile: Window) -> Check:
    patch = patch_at(inputs.grid, tile.row, tile.col, inputs.card.sizes["patch"])
    local, truth = inputs.local(outlook, patch), inputs.truth(outlook.target, patch)
    in_tile = replace(patch, row=patch.row - tile.row, col=patch.col - tile.col, wraps=False)
    scored = in_tile.cut(tile.cut(inputs.target.climatology.burned)) & local.covered & np.isfinite(truth)
    return Check(outlook, local, scored, truth[scored])


@torch.no_grad()
def run_checks(network: Departure, inputs: Inputs, checks: Sequence[Check]) -> np.ndarray:
    """Logits as (check, row, column)."""
    device, at_once = network.mean.device, max(CELLS_AT_ONCE // inputs.card.sizes["patch"] ** 2, 1)
    logits = []
    for start in range(0, len(checks), at_once):
        batch = checks[start : start + at_once]
        given = ((of.local.channels, inputs.view(of.outlook), inputs.indices(of.outlook)) for of in batch)
        with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
            logits.append(network(*(to_device(np.array(part), device) for part in zip(*given, strict=True))))
    return torch.cat(logits).cpu().numpy()


def probabilities(logits: np.ndarray, checks: Sequence[Check], card: OutlookCard) -> np.ndarray:
    """Those of the scored cells, in the order of the checks' `fire`."""
    pairs = zip(logits, checks, strict=True)
    return np.concatenate([as_probability(values, of.local, card)[of.scored] for values, of in pairs])
