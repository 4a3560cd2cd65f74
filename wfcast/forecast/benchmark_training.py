"""Training on a public benchmark, with its clipping, normalisation, random crops and weighted loss."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from wfcast.cube.catalogue import CATALOGUE
from wfcast.cube.sensors import VIIRS
from wfcast.days import describe, runs
from wfcast.errors import WfcastError
from wfcast.features.published import BENCHMARKS, FIRE, Feature, PublishedRecipe
from wfcast.forecast import scores
from wfcast.forecast.benchmark_tiles import Tiles
from wfcast.forecast.calibration import fit_calibration, summarise
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.fitting import Lesson, Schedule
from wfcast.forecast.map_sample import Outcomes
from wfcast.forecast.run import Run
from wfcast.forecast.trainer import Trainer, summed_cross_entropy
from wfcast.models.architectures import architecture_named
from wfcast.models.bundle import Bundle
from wfcast.models.forecaster import Forecaster
from wfcast.sources.spread_benchmarks import WSTS, BenchmarkFolder, Sample

log = logging.getLogger(__name__)

EPOCHS, BATCH_SIZE = 50, 128
FEWEST_STEPS, SMALLEST_BATCH = 10, 8
STATISTICS_SAMPLES = 500
# What `--layers` takes for every feature that `fetch` can supply.
FETCHED = "fetched"


def published_loss(forecaster: Forecaster, inputs: Tensor, labels: Tensor, fire_weight: float) -> Tensor:
    """Fire counts `fire_weight` times and an unknown cell not at all, but the mean is over every cell."""
    labels = labels.float()
    return summed_cross_entropy(
        forecaster, inputs.float(), labels, (labels == 0) + fire_weight * (labels == 1)
    )


def chosen_features(benchmark: str, layers: Sequence[str], without: Sequence[str]) -> list[Feature]:
    features = BENCHMARKS[benchmark].features

    def named(names: Sequence[str]) -> set[Feature]:
        found: set[Feature] = set()
        for name in map(str.lower, names):
            matches = {of for of in features if name in (of.name, of.key.lower(), FETCHED * _is_fetched(of))}
            if not matches and name != "none":
                listed = ", ".join(dict.fromkeys(feature.name for feature in features))
                raise WfcastError(f"{benchmark} has no feature {name!r}. Choose from {listed}.")
            found |= matches
        return found

    kept = (named([*layers, FIRE]) if layers else set(features)) - named(without)
    if not kept:
        raise WfcastError("--without leaves no input to learn from. Keep at least one.")
    if unfetched := [of.name for of in features if of in kept and of.name != FIRE and not _is_fetched(of)]:
        log.info(
            "To predict with this model you must ingest %s. `--layers %s` leaves them out.",
            ", ".join(unfetched),
            FETCHED,
        )
    return [feature for feature in features if feature in kept]


def _is_fetched(feature: Feature) -> bool:
    return feature.name in CATALOGUE and bool(CATALOGUE[feature.name].origins)


def standardised(features: list[Feature], samples: Iterable[Sample]) -> list[Feature]:
    """Amounts get the samples' mean and spread. Angles, classes and masks stay as they are."""
    sums = {feature: np.zeros(3) for feature in features if feature.encoding in ("value", "hour")}
    for sample in samples:
        for feature, total in sums.items():
            values = feature.unscaled(sample.raw[feature.key]).astype(float)
            values = values[np.isfinite(values)]
            total += len(values), values.sum(), values @ values

    def scaled(feature: Feature) -> Feature:
        _, mean, square = (sums[feature] / max(sums[feature][0], 1)).tolist()
        variance = square - mean**2
        return replace(feature, mean=mean, spread=math.sqrt(variance) if variance > 1e-9 * square else 1.0)

    return [scaled(feature) if feature in sums else feature for feature in features]


def train_on_benchmark(
    folder: BenchmarkFolder,
    parts: tuple[list[str], list[str]],
    features: list[Feature],
    fraction: float,
    architecture: str,
    settings: dict[str, Any],
    run: Run,
) -> Bundle:
    """`parts` are those to train on and those to validate on."""
    if not 0 < fraction <= 1:
        raise WfcastError(f"--fraction must be above 0 and at most 1, not {fraction}.")
    benchmark = BENCHMARKS[folder.benchmark]
    log.info("Reading %s: %s to train on, %s to validate on.", folder.benchmark, *map(", ".join, parts))
    if folder.benchmark == WSTS:
        features = standardised(features, folder.samples(parts[0], STATISTICS_SAMPLES))
    recipe = PublishedRecipe.of(folder.benchmark, features)
    training = Tiles.of(folder.samples(parts[0]), recipe, "training").share(fraction)
    validation = Tiles.of(folder.samples(parts[1]), recipe, "validation")

    card = SpreadCard.for_recipe(
        recipe,
        name=run.name,
        architecture=architecture,
        settings=settings,
        leads=1,
        cell_metres=benchmark.cell_metres,
        sensors=[benchmark.sensor],
    )
    card.knows += f" Calibrated on tiles that {folder.benchmark} chose for their fire, so it may run high."
    days = " ".join(map(describe, runs(folder.days(parts[0] + parts[1]))))
    card.training = {
        "data": [
            {"region": folder.benchmark, "sensor": benchmark.sensor, "bounds": benchmark.bounds, "days": days}
        ],
        "parts": parts[0] + parts[1],
        "tiles": len(training.used),
        "fire_weight": architecture_named(architecture).fire_weight,
    }
    trainer = Trainer.start(card, run.device, run.seed)

    def validation_ap(candidate: Forecaster) -> float:
        cells = validation.outcomes(candidate, card.cell_metres)
        return round(
            float(np.nan_to_num(scores.average_precision(scores.tally(cells.raw_probability, cells.fire)))), 5
        )

    loss = partial(published_loss, fire_weight=card.training["fire_weight"])
    lesson = Lesson(
        training.crops, loss, {"data": [training.digest, len(training.used)], "values": training.checksum}
    )
    rate = architecture_named(architecture).learning_rate
    schedule = run.schedule(Schedule(EPOCHS, batch_size=BATCH_SIZE, learning_rate=rate))
    size = min(schedule.batch_size, max(len(training.used), SMALLEST_BATCH))
    one_pass = replace(
        schedule, batch_size=size, steps_per_epoch=max(len(training.used) // size, FEWEST_STEPS)
    )
    trainer.learn(lesson, validation_ap, one_pass, run.checkpoint, run.resume)
    _calibrate(trainer, validation.outcomes(trainer.forecaster, card.cell_metres), benchmark.sensor)
    return run.save(trainer.forecaster, card)


def _calibrate(trainer: Trainer, cells: Outcomes, sensor: str) -> None:
    """This undoes the weight on fire. Tiles chosen for their fire say nothing of the background rate."""
    card, forecaster = trainer.card, trainer.forecaster
    card.thresholds = {sensor: fit_calibration(forecaster, sensor, [[cells]])}
    builtin = Bundle.open()
    of_maps = builtin.card(SpreadCard)
    rate = builtin.fill(of_maps.build()).background[int(sensor == VIIRS), 0].item()
    forecaster.background.fill_(rate * (card.cell_metres / of_maps.cell_metres) ** 2)
    card.scores["validation"] = {f"{card.benchmark}, whole tiles": summarise(forecaster, sensor, [cells])}
