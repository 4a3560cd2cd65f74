"""From a subject to a validated model, or from a saved model to its predictors in a new subject."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from wfcast.errors import WfcastError
from wfcast.forecast.scores import reported
from wfcast.geo.grids import cell_size
from wfcast.susceptibility.choice import SHARE_OF, Choice, among, spelling
from wfcast.susceptibility.growing import Growth, Lesson, Ranked
from wfcast.susceptibility.model import Calibration, Card, Model
from wfcast.susceptibility.predictors import describe_predictors, encode, player_of
from wfcast.susceptibility.screening import screen
from wfcast.susceptibility.subject import Subject
from wfcast.susceptibility.validation import (
    THRESHOLD,
    Trial,
    blocks_of,
    check_blocks,
    cross_validate,
    deal_folds,
    interval,
    intervals,
    pimp,
    scores,
)

log = logging.getLogger(__name__)

FEWEST_OF_A_CLASS = 10


@dataclass(frozen=True)
class Design:
    folds: int
    repeats: int
    block_metres: float
    pimp: int
    growth: Growth
    scheduler: str | None


@dataclass(frozen=True)
class Fitted:
    model: Model
    # By row of the subject: the model's predictors, the same as the forest sees them, and its balanced score.
    predictors: pd.DataFrame
    rows: np.ndarray
    score: np.ndarray
    metrics: dict[str, Any]
    # Of the labelled rows: scores from forests that never saw their block, and their blocks and folds.
    held_out: np.ndarray | None = None
    folds: dict[str, np.ndarray] = field(default_factory=dict)


def fit(subject: Subject, choice: Choice, design: Design, season: str | None) -> Fitted:
    known, fire = subject.labelled, subject.fire
    if min(fire.sum(), (~fire).sum()) < FEWEST_OF_A_CLASS:
        raise WfcastError(
            f"{fire.sum():,} places have fire and {(~fire).sum():,} have none; a forest needs at least "
            f"{FEWEST_OF_A_CLASS} of each. Check --label, or change the period, --region, --grid or --count."
        )
    _require(choice, subject.predictors)
    blocks = blocks_of(subject.x[known], subject.y[known], design.block_metres)
    check_blocks(blocks, fire, design.folds, design.block_metres)
    frame = subject.predictors[screen(subject.predictors[known], fire, choice)]
    predictors = describe_predictors(frame[known])
    log.info(
        f"Fitting {len(predictors)} predictors to {len(fire):,} places, {fire.sum():,} of them with fire."
    )
    rows = encode(frame, predictors)
    lesson = Lesson(rows[known], Ranked.of(rows[known]), fire, player_of(predictors), design.growth)

    deals = [
        deal_folds(blocks, fire, design.folds, (design.growth.seed, turn)) for turn in range(design.repeats)
    ]
    log.info(f"Cross-validating on {blocks.max() + 1} blocks: {design.repeats} × {design.folds} folds.")
    trials, held_out = cross_validate(lesson, deals, "Spatial folds", design.scheduler)
    metrics = _validation(lesson, trials, design) | {
        "importance": _importance(lesson, trials, deals[0], design, list(frame.columns))
    }
    metrics["spatial_cv"]["blocks"] = int(blocks.max()) + 1

    forest, _ = lesson.grow_forest(np.ones(len(fire), bool))
    score = forest.predict(rows)
    calibration = Calibration.fit(held_out, score[known], fire)
    if not (metrics["spatial_cv"]["auc"]["low"] or 0) > 0.5:
        log.warning("On some held-out blocks the forest does no better than chance. Do not rely on its map.")
    card = Card(
        predictors,
        calibration,
        subject.event,
        cell_size(subject.grid),
        subject.points,
        season,
        subject.simulated,
    )
    folds = {"block": blocks} | {f"fold_{number}": deal for number, deal in enumerate(deals, 1)}
    return Fitted(Model(forest, card), frame, rows, score, metrics, held_out, folds)


def apply_saved(model: Model, subject: Subject) -> Fitted:
    _require_known_classes([one.name for one in model.card.predictors], subject.predictors)
    frame = pd.DataFrame({one.name: _column(one.name, subject.predictors) for one in model.card.predictors})
    rows = encode(frame, model.card.predictors)
    score, metrics = model.forest.predict(rows), {}
    if subject.labelled.any():
        found = scores(subject.fire, score[subject.labelled])
        metrics["applied"] = {name: reported(value) for name, value in found.items()}
    return Fitted(model, frame, rows, score, metrics)


def _require_known_classes(known: list[str], frame: pd.DataFrame) -> None:
    """A class may be absent from a new region, or new to it; but most of its ground must have known ones."""
    spelled = set(map(spelling, known))
    for raster in {name.split(SHARE_OF)[0] for name in known if SHARE_OF in name}:
        shares = frame.loc[:, frame.columns.str.startswith(raster + SHARE_OF)].mean()
        strange = shares[[spelling(name) not in spelled for name in shares.index]]
        if strange.sum() > shares.sum() / 2:
            raise WfcastError(
                f"Most of the ground has classes that the forest does not know, such as {strange.idxmax()!r}. "
                f"Name them as they were when it was fitted, with {raster}_codes.csv or without."
            )


def _column(name: str, frame: pd.DataFrame) -> pd.Series:
    alike = (
        [name] if name in frame else [other for other in frame.columns if spelling(other) == spelling(name)]
    )
    if len(alike) == 1 and frame[alike[0]].notna().any():
        return frame[alike[0]]
    raster = name.split(SHARE_OF)[0]
    if SHARE_OF in name and (
        shares := [other for other in frame.columns if other.startswith(raster + SHARE_OF)]
    ):
        log.warning(f"No cell here is {name}. If some should be, check that the classes have the same names.")
        return frame[shares[0]] * 0
    raise WfcastError(
        f"The forest needs {raster}, which the input lacks. Give it as a column or with --predictor {raster}=FILE."
    )


def _require(choice: Choice, frame: pd.DataFrame) -> None:
    for name in (*choice.features, *choice.categorical, *choice.numeric, *choice.trusted):
        if not any(among(column, [name]) for column in frame.columns):
            raise WfcastError(
                f"There is no predictor {name!r}. Check its spelling and, if you gave --features, that it is "
                f"among them. Those found are: {', '.join(frame.columns)[:600]}."
            )


def _validation(lesson: Lesson, trials: list[Trial], design: Design) -> dict[str, Any]:
    # Each row is a block of its own.
    deal = deal_folds(np.arange(len(lesson.fire)), lesson.fire, design.folds, (design.growth.seed,))
    shuffled, _ = cross_validate(lesson, [deal], "Random folds", design.scheduler, rank=False)
    layout = {
        "folds": design.folds,
        "repeats": design.repeats,
        "block_km2": round(design.block_metres**2 / 1e6, 3),
    }
    return {
        "spatial_cv": intervals([trial.held_out for trial in trials]) | layout,
        "random_cv": intervals([trial.held_out for trial in shuffled]),
        "out_of_bag": intervals([trial.out_of_bag for trial in trials]),
        "baselines": {"best_single_predictor": {"auc": interval([trial.baseline for trial in trials])}},
        "threshold": THRESHOLD,
    }


def _importance(
    lesson: Lesson, trials: list[Trial], deal: np.ndarray, design: Design, names: list[str]
) -> dict[str, Any]:
    drops = pd.DataFrame([trial.importance for trial in trials], columns=names)
    found = {name: {"mean": reported(drops[name].mean())} | interval(drops[name]) for name in names}
    if design.pimp:
        log.info(f"PIMP: {design.pimp} × {design.folds} forests on shuffled labels.")
        observed = drops[: design.folds].mean().to_numpy()
        for name, p in zip(names, pimp(lesson, deal, observed, design.pimp, design.scheduler), strict=True):
            found[name]["p"] = reported(p)
    return {name: found[name] for name in drops.mean().sort_values(ascending=False, kind="stable").index}
