"""Cross-validation on spatial blocks, and the importance of predictors on the blocks held out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from wfcast.errors import WfcastError
from wfcast.forecast.scores import ratio, reported, threshold_scores
from wfcast.geo.distances import describe_distance
from wfcast.parallel import run_tasks
from wfcast.progress import track
from wfcast.susceptibility.forest import Forest
from wfcast.susceptibility.growing import Lesson

# The side of a block of 5,000 km².
BLOCK_METRES = math.sqrt(5000) * 1000
# On the balanced scale, a score from here up calls fire.
THRESHOLD = 0.5
SCORES = ("auc", "accuracy", "f1", "sensitivity", "precision", "specificity")


@dataclass
class Trial:
    """How a forest did on the fold that it was not fitted on."""

    score: np.ndarray
    held_out: dict[str, float]
    out_of_bag: dict[str, float] = field(default_factory=dict)
    # How far AUC falls when each predictor is shuffled within the fold.
    importance: np.ndarray | None = None
    # The AUC of the one column that ranks the training rows best.
    baseline: float = np.nan


def blocks_of(x: np.ndarray, y: np.ndarray, side: float) -> np.ndarray:
    """Each place's block, numbered from 0. The coordinates are metres in an equal-area projection."""
    return np.unique(np.floor(x / side) + 1j * np.floor(y / side), return_inverse=True)[1]


def check_blocks(blocks: np.ndarray, fire: np.ndarray, folds: int, side: float) -> None:
    for name, members in (("with", fire), ("without", ~fire)):
        if (count := len(np.unique(blocks[members]))) < folds:
            raise WfcastError(
                f"The places {name} fire lie in {count} block(s) {describe_distance(round(side, -2) or side)} "
                f"wide, too few for {folds} folds. Give a larger region or a smaller --block-size, such as "
                f"{max(int(side / 3000), 1)}km."
            )


def deal_folds(blocks: np.ndarray, fire: np.ndarray, folds: int, seed: Sequence[int]) -> np.ndarray:
    """Each row's fold. Blocks with about as much fire are dealt at random, one to each fold."""
    random = np.random.default_rng(seed)
    fires = np.bincount(blocks, fire)
    order = np.lexsort((random.random(len(fires)), -fires))
    hands = random.permuted(np.tile(np.arange(folds), (math.ceil(len(order) / folds), 1)), axis=1)
    fold_of = np.empty(len(order), np.int16)
    fold_of[order] = hands.ravel()[: len(order)]
    return fold_of[blocks]


def auc(fire: np.ndarray, score: np.ndarray) -> float:
    """By Mann and Whitney's ranks, with ties counting half. NaN without both classes."""
    fires = int(fire.sum())
    return float(
        ratio(rankdata(score)[fire].sum() - fires * (fires + 1) / 2, np.array(fires * (len(fire) - fires)))
    )


def confusion(fire: np.ndarray, score: np.ndarray) -> dict[str, Any]:
    counts = np.bincount(2 * fire + (score >= THRESHOLD), minlength=4)
    return dict(zip(("tn", "fp", "fn", "tp"), counts.tolist(), strict=True))


def scores(fire: np.ndarray, score: np.ndarray) -> dict[str, float]:
    fire, score = fire[np.isfinite(score)], score[np.isfinite(score)]
    counts = confusion(fire, score)
    found: dict[str, Any] = threshold_scores(**counts) | {
        "specificity": ratio(counts["tn"], counts["tn"] + counts["fp"])
    }
    found |= {"auc": auc(fire, score), "sensitivity": found["recall"]}
    return {name: float(found[name]) for name in SCORES}


def cross_validate(
    lesson: Lesson, deals: Sequence[np.ndarray], description: str, scheduler: str | None, rank: bool = True
) -> tuple[list[Trial], np.ndarray]:
    """A trial for each fold of each deal, and each row's mean held-out score. `rank` asks for importances."""
    folds = [(deal, fold) for deal in deals for fold in range(deal.max() + 1)]
    tasks = (partial(_trial, lesson, deal == fold, rank) for deal, fold in folds)
    trials, held_out = [], np.zeros(len(lesson.fire))
    for (deal, fold), trial in zip(track(folds, description), run_tasks(tasks, scheduler), strict=True):
        held_out[deal == fold] += trial.score / len(deals)
        trials.append(replace(trial, score=np.empty(0)))
    return trials, held_out


def pimp(
    lesson: Lesson, deal: np.ndarray, observed: np.ndarray, rounds: int, scheduler: str | None
) -> np.ndarray:
    """Each predictor's p-value: how often shuffled labels give it as much importance on the same folds."""
    folds = deal.max() + 1

    def tasks() -> Iterator[partial[Trial]]:
        for number in range(rounds):
            fire = np.random.default_rng([lesson.growth.seed, rounds, number]).permutation(lesson.fire)
            yield from (
                partial(_trial, replace(lesson, fire=fire), deal == fold, True, compare=False)
                for fold in range(folds)
            )

    steps = zip(track(range(rounds * folds), "PIMP"), run_tasks(tasks(), scheduler), strict=True)
    null = np.nanmean(np.array([trial.importance for _, trial in steps]).reshape(rounds, folds, -1), axis=1)
    return (1 + (~(null < observed)).sum(axis=0)) / (1 + rounds)


def _trial(lesson: Lesson, held: np.ndarray, rank: bool, compare: bool = True) -> Trial:
    """To `rank` is to find the importances; to `compare`, also the scores that stand beside the fold's."""
    learned, rows, fire = lesson.fire[~held], lesson.rows[held], lesson.fire[held]
    if learned.all() or not learned.any():
        raise WfcastError(
            "One fold holds all the places with fire, or all without. Give a smaller --block-size."
        )
    forest, seen = lesson.grow_forest(~held)
    score = forest.predict(rows)
    trial = Trial(score, held_out := scores(fire, score))
    if rank:
        trial.importance = held_out["auc"] - _shuffled_aucs(forest, rows, fire, lesson)
    if rank and compare:
        trial.out_of_bag = scores(learned, lesson.out_of_bag(~held, forest, seen))
        trial.baseline = _best_column_auc(lesson.rows[~held], learned, rows, fire)
    return trial


def _shuffled_aucs(forest: Forest, rows: np.ndarray, fire: np.ndarray, lesson: Lesson) -> np.ndarray:
    shuffled = np.random.default_rng(lesson.growth.seed).permutation(rows)
    players = range(lesson.player_of.max() + 1)
    return np.array(
        [
            auc(fire, forest.predict(np.where(lesson.player_of == player, shuffled, rows)))
            for player in players
        ]
    )


def _best_column_auc(training: np.ndarray, known: np.ndarray, rows: np.ndarray, fire: np.ndarray) -> float:
    ranks = pd.DataFrame(training).rank(pct=True).fillna(0.5)
    lead = (ranks[known].mean() - ranks[~known].mean()).to_numpy()
    best = np.argmax(np.abs(lead))
    return auc(fire, np.sign(lead[best]) * np.nan_to_num(rows[:, best], nan=np.nanmedian(training[:, best])))


def interval(values: Any) -> dict[str, float | None]:
    """The median over folds, and the range that holds 95% of them. Folds that leave it undefined are left out."""
    quantiles = pd.Series(values, dtype=float).quantile([0.5, 0.025, 0.975])
    return dict(zip(("median", "low", "high"), map(reported, quantiles), strict=True))


def intervals(folds: Sequence[dict[str, float]]) -> dict[str, Any]:
    return {name: interval([fold[name] for fold in folds]) for name in SCORES}
