"""Shapley values of input groups, for every counted cell at once.

Exact or sampled, they are a weighted sum of the forecasts that coalitions of groups give.
"""

from dataclasses import dataclass
from math import comb

import numpy as np
import torch

from wfcast.attribution.scene import Attribution, Scene, as_array


@dataclass(frozen=True)
class Shapley:
    # Which groups show their true values, as (coalition, group).
    coalitions: np.ndarray
    # What each coalition's forecast counts for in each group's value, as (coalition, group).
    weights: np.ndarray
    # If sampled: the coalition just before and just after each group joins, as (2, pair, order, group).
    joinings: np.ndarray | None = None

    @classmethod
    def plan(cls, groups: int, orders: int, seed: int = 0) -> "Shapley":
        """Exact values if they take no more forecasts than `orders` random orders of the groups would."""
        return cls.exact(groups) if 2**groups <= orders * groups else cls.sampled(groups, orders, seed)

    @classmethod
    def exact(cls, groups: int) -> "Shapley":
        coalitions = (np.arange(2**groups)[:, None] >> np.arange(groups) & 1).astype(bool)
        chance_of_joining = np.array([1 / (groups * comb(groups - 1, size)) for size in range(groups)])
        others = coalitions.sum(axis=1, keepdims=True) - coalitions
        return cls(coalitions, np.where(coalitions, 1, -1) * chance_of_joining[others])

    @classmethod
    def sampled(cls, groups: int, orders: int, seed: int = 0) -> "Shapley":
        """Orders come in pairs, one the reverse of the other, which gets every pairwise interaction right."""
        pairs = -(-orders // 2)
        turns = np.random.default_rng(seed).permuted(np.tile(np.arange(groups), (pairs, 1)), axis=1)
        turns = np.stack([turns, groups - 1 - turns], axis=1)
        joined = turns[:, :, None, :] < np.arange(groups + 1)[:, None]
        coalitions, number = np.unique(joined.reshape(-1, groups), axis=0, return_inverse=True)
        before, after = (np.take_along_axis(number.reshape(pairs, 2, -1), turns + step, 2) for step in (0, 1))
        weights = np.zeros(coalitions.shape)
        np.add.at(weights, (after, np.arange(groups)), 1)
        np.add.at(weights, (before, np.arange(groups)), -1)
        return cls(coalitions, weights / (2 * pairs), np.array([before, after]))

    @torch.no_grad()
    def __call__(self, scene: Scene) -> Attribution:
        # Around a small fire most groups are at their baseline, and coalitions that differ in those are one.
        present = scene.present
        # They come out sorted: the empty one first, and the full one last.
        coalitions, same_as = np.unique(self.coalitions & present, axis=0, return_inverse=True)
        weights = np.zeros((len(coalitions), len(present)))
        np.add.at(weights, same_as, self.weights * present)

        values, totals = np.zeros((len(present), int(scene.counted.sum()))), np.zeros(len(coalitions))
        for batch in scene.batches(len(coalitions)):
            forecasts = as_array(scene.forecast(scene.showing(coalitions[batch])))
            values += np.einsum("kg,kc->gc", weights[batch], forecasts)
            totals[batch] = forecasts.sum(axis=1)
            if batch.start == 0:
                reach = scene.spread(forecasts[0] - scene.at_baseline)

        forecast, deviations = scene.spread(forecasts[-1]), self._deviations(totals[same_as])
        return Attribution(forecast, reach, scene.spread(values), values.sum(axis=1), None, deviations)

    def _deviations(self, totals: np.ndarray) -> np.ndarray | None:
        if self.joinings is None:
            return None
        before, after = totals[self.joinings]
        by_pair = (after - before).mean(axis=1)
        return (by_pair - by_pair.mean(axis=0)) / np.sqrt(len(by_pair) * (len(by_pair) - 1))
