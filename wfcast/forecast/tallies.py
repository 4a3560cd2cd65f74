"""What verification keeps of a forecast: histograms and sums, which add up over any number of days."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from wfcast.forecast import scores

MODEL = "model"
RELIABILITY_EDGES = np.array([0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1])
# The bootstrap merges this many bins, which keeps a season's blocks small.
MERGED_BINS = 4
COARSE_BINS = -(-scores.BINS // MERGED_BINS)
DRAWS, DRAWS_AT_ONCE = 1000, 100
# With fewer blocks that hold fire, a bootstrap says nothing.
FEWEST_BLOCKS = 5


@dataclass(frozen=True)
class ScoredCells:
    """Verified cells. One entry may stand for many equal cells, through its weight."""

    # The model's first, then the baselines'.
    forecasts: Mapping[str, np.ndarray]
    fire: np.ndarray
    # Without fire on the last observed day.
    new: np.ndarray
    weight: np.ndarray
    # Cells that share a number are resampled together.
    block: np.ndarray


@dataclass
class Tallies:
    names: tuple[str, ...]
    # (forecast, whether the cell is new, outcome, bin)
    counts: np.ndarray
    # (forecast, sum of probabilities or of squared errors)
    sums: np.ndarray
    # The model's (cells, expected fire, observed fire) by class of probability.
    reliability: np.ndarray
    # In parts, blocks' numbers and a row for each: coarse counts as (forecast, outcome, bin), then expected fire.
    blocks: list[tuple[np.ndarray, csr_array]]

    @classmethod
    def of(cls, cells: ScoredCells) -> "Tallies":
        fire, weight, model = cells.fire.astype(np.intp), cells.weight.astype(float), cells.forecasts[MODEL]
        bins = [scores.to_bins(forecast) for forecast in cells.forecasts.values()]
        counts = [
            np.bincount((cells.new * 2 + fire) * scores.BINS + at, weight, 4 * scores.BINS) for at in bins
        ]
        sums = [[(weight * p).sum(), (weight * (p - fire) ** 2).sum()] for p in cells.forecasts.values()]
        classes = np.digitize(model, RELIABILITY_EDGES[1:-1])
        reliability = [
            np.bincount(classes, weight * of, len(RELIABILITY_EDGES) - 1) for of in (1, model, fire)
        ]

        numbers, rows = np.unique(cells.block, return_inverse=True)
        last = len(bins) * 2 * COARSE_BINS
        columns = [(number * 2 + fire) * COARSE_BINS + at // MERGED_BINS for number, at in enumerate(bins)]
        values = np.concatenate([np.tile(weight, len(bins)), weight * model])
        places = np.tile(rows, len(bins) + 1), np.concatenate([*columns, np.full(len(rows), last)])
        by_block = csr_array((values, places), (len(numbers), last + 1))
        return cls(
            tuple(cells.forecasts),
            np.array(counts, float).reshape(-1, 2, 2, scores.BINS),
            np.array(sums),
            np.array(reliability, float),
            [(numbers, by_block)] if len(numbers) else [],
        )

    def add(self, other: "Tallies") -> "Tallies":
        self.counts += other.counts
        self.sums += other.sums
        self.reliability += other.reliability
        self.blocks += other.blocks
        return self

    def summary(self, thresholds: Mapping[str, float], bootstrap: bool = True) -> dict[str, Any]:
        """The model's scores, with the same for each of `baselines`. Thresholds come from other data."""
        by_name = {name: self._scores(number, thresholds[name]) for number, name in enumerate(self.names)}
        cells, expected, observed = self.reliability
        return {
            "cells": round(cells.sum()),
            "fire_cells": round(observed.sum()),
            "expected_cells": scores.reported(expected.sum()),
            **by_name.pop(MODEL),
            "baselines": by_name,
            "intervals": self._intervals() if bootstrap else {},
            "reliability": [
                {
                    "from": low,
                    "to": high,
                    "cells": round(cells[at]),
                    "forecast": scores.reported(expected[at] / cells[at]),
                    "observed": scores.reported(observed[at] / cells[at]),
                }
                for at, (low, high) in enumerate(pairwise(RELIABILITY_EDGES.tolist()))
                if cells[at]
            ],
        }

    def _scores(self, number: int, threshold: float) -> dict[str, Any]:
        counts, (expected, squared_error) = self.counts[number].sum(axis=0), self.sums[number]
        confusion = scores.confusion(counts, threshold)
        values: dict[str, Any] = {
            "average_precision": scores.average_precision(counts),
            "average_precision_new": scores.average_precision(self.counts[number, 1]),
            "roc_auc": scores.roc_auc(counts),
            "brier": scores.ratio(squared_error, counts.sum()),
            "expected_over_observed": scores.ratio(expected, counts[1].sum()),
            "threshold": threshold,
            **scores.threshold_scores(**confusion),
        }
        reported: dict[str, Any] = {name: scores.reported(value) for name, value in values.items()}
        return reported | {"confusion": {name: round(float(count)) for name, count in confusion.items()}}

    def _intervals(self) -> dict[str, list[float | None]]:
        """95% intervals from resampling whole blocks. Model and baselines share draws, so ratios are paired."""
        numbers, parts = zip(*self.blocks, strict=True)
        block = np.unique(np.concatenate(numbers), return_inverse=True)[1]
        blocks = csr_array((np.ones(len(block)), (block, np.arange(len(block))))) @ vstack(
            parts, format="csr"
        )
        if np.count_nonzero(blocks[:, COARSE_BINS : 2 * COARSE_BINS].sum(axis=1)) < FEWEST_BLOCKS:
            return {}
        rng, count = np.random.default_rng(0), blocks.shape[0]
        precisions, calibrations = [], []
        for _ in range(DRAWS // DRAWS_AT_ONCE):
            totals = rng.multinomial(count, np.full(count, 1 / count), DRAWS_AT_ONCE) @ blocks
            counts = totals[:, :-1].reshape(DRAWS_AT_ONCE, -1, 2, COARSE_BINS)
            precisions.append(scores.average_precision(counts))
            calibrations.append(scores.ratio(totals[:, -1], counts[:, 0, 1].sum(axis=-1)))
        # Merged bins tie more cells, which lowers AP a little. Draws are moved back by as much.
        merged = scores.average_precision(blocks.sum(axis=0)[:-1].reshape(-1, 2, COARSE_BINS))
        lost = scores.average_precision(self.counts.sum(axis=1)) - merged
        model, *others = (np.concatenate(precisions) + lost).T
        draws = {"average_precision": model, "expected_over_observed": np.concatenate(calibrations)}
        for name, other in zip(self.names[1:], others, strict=True):
            draws |= {
                f"{name}_average_precision": other,
                f"gain_over_{name}": scores.ratio(model, other),
                f"difference_from_{name}": model - other,
            }
        return {
            name: list(map(scores.reported, np.nanpercentile(of, [2.5, 97.5]))) for name, of in draws.items()
        }
