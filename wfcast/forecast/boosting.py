"""Fitting the boosted-tree baseline to the same crops that the networks learn from."""

import math
from typing import Any

import numpy as np
import torch

from wfcast.errors import WfcastError
from wfcast.forecast.fitting import History, Lesson, Schedule
from wfcast.models.forecaster import RECENT_FIRE, Forecaster, within_reach
from wfcast.models.shallow import DEPTH, TREES, BoostedTrees

MOST_CELLS = 500_000
# Every cell with fire is kept, and these shares of those near recent fire and far from it.
NEAR_CELLS, NEAR_SHARE, FAR_SHARE = 3, 0.3, 0.02
# Growing one lead's trees takes about this many times as long as drawing their cells.
GROWING_COST = 2


def boost(forecaster: Forecaster, lesson: Lesson, schedule: Schedule) -> History:
    from sklearn.ensemble import HistGradientBoostingClassifier

    started = schedule.now()
    drawing = 60 * (schedule.minutes or math.inf) / (1 + GROWING_COST * forecaster.leads)
    drawn: list[tuple[np.ndarray, ...]] = []
    while len(drawn) < schedule.epochs * schedule.steps_per_epoch:
        rng = np.random.default_rng([schedule.seed, len(drawn)])
        crops, labels = lesson.draw(rng, schedule.batch_size)
        drawn.append(_thinned(forecaster, crops, labels, rng))
        if sum(len(part[0]) for part in drawn) > MOST_CELLS or schedule.now() - started > drawing:
            break
    cells, labels, weight = map(np.concatenate, zip(*drawn, strict=True))
    for lead, fire in enumerate(labels.T):
        if not ((fire == 0).any() and (fire == 1).any()):
            raise WfcastError(
                f"The training crops hold no fire at lead {lead + 1}. Train on more, or for longer."
            )
        known = np.isfinite(fire)
        booster = HistGradientBoostingClassifier(
            learning_rate=schedule.learning_rate,
            max_iter=TREES,
            max_depth=DEPTH,
            l2_regularization=20,
            early_stopping=False,
            random_state=schedule.seed,
        )
        plant(forecaster.network, lead, booster.fit(cells[known], fire[known], weight[known]))
    return History(len(drawn), schedule.now() - started)


def _thinned(
    forecaster: Forecaster, crops: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Some cells' features and labels, weighted so that they stand for all."""
    inputs, labels = torch.from_numpy(crops).float(), np.moveaxis(labels, 1, -1)
    near = within_reach(inputs[:, RECENT_FIRE] > 0, NEAR_CELLS).numpy()
    chance = np.where((labels == 1).any(-1), 1, np.where(near, NEAR_SHARE, FAR_SHARE))
    kept = (rng.random(chance.shape) < chance) & np.isfinite(labels).any(-1)
    return BoostedTrees.features(forecaster.shown(inputs)).numpy()[kept], labels[kept], 1 / chance[kept]


def plant(trees: BoostedTrees, lead: int, booster: Any) -> None:
    """Copy scikit-learn's trees, which it offers under no public name, into complete ones."""
    trees.start[lead] = booster._baseline_prediction.item()
    for number, (predictor,) in enumerate(booster._predictors):
        nodes, level, splits = predictor.nodes, np.zeros(1, int), []
        for _ in range(DEPTH):
            splits.append(nodes[level])
            children = np.column_stack([nodes["left"][level], nodes["right"][level]])
            # An early leaf stands for both of its children.
            level = np.where(nodes["is_leaf"][level, None], level[:, None], children).ravel()
        split = np.concatenate(splits)
        threshold = split["num_threshold"].astype(np.float32)
        # Rounded down, a threshold parts float32 values just as the exact one does.
        threshold = np.where(threshold > split["num_threshold"], np.nextafter(threshold, -np.inf), threshold)
        trees.feature[lead, number] = torch.tensor(split["feature_idx"].copy())
        trees.threshold[lead, number] = torch.tensor(threshold)
        trees.leaf[lead, number] = torch.tensor(nodes["value"][level])
