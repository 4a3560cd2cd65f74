"""The stages that make a next-day model from data sets: fit, calibrate, judge."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from wfcast.cube.sensors import SATELLITES, UNNAMED
from wfcast.features.fire import Hidden
from wfcast.forecast import scores
from wfcast.forecast.boosting import boost
from wfcast.forecast.calibration import fit_calibration, summarise
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.crops import CropSampler
from wfcast.forecast.fitting import Fitting, Lesson, Schedule
from wfcast.forecast.map_sample import Outcomes, Tile, draw_tiles, run_tiles
from wfcast.forecast.seen import describe_data
from wfcast.forecast.splits import Dataset
from wfcast.models.devices import place, seeded
from wfcast.models.forecaster import Forecaster
from wfcast.models.shallow import BoostedTrees
from wfcast.models.windows import Windowed

log = logging.getLogger(__name__)

# Tiles drawn from all the data sets together, to choose an epoch and to calibrate or judge.
SELECTION_TILES, JUDGING_TILES = 300, 1500
LATER_LEAD_WEIGHT = 0.35

# By data set and lead.
Scores = dict[str, list[dict[str, Any]]]


@dataclass
class Trainer:
    """A model in the making. Each stage records what it did on the card."""

    card: SpreadCard
    forecaster: Forecaster
    seed: int = 0

    @classmethod
    def start(cls, card: SpreadCard, device: torch.device, seed: int = 0) -> "Trainer":
        with seeded(seed, device):
            forecaster = card.build()
        return cls(card, place(forecaster, device).eval(), seed)

    def fit(
        self,
        training: list[Dataset],
        validation: list[Dataset],
        schedule: Schedule,
        checkpoint: Path,
        resume: bool = False,
    ) -> None:
        """Keep the epoch with the best validation AP at lead 1; without validation data, the last."""
        sample = self.draw(validation, SELECTION_TILES)

        def validation_ap(candidate: Forecaster) -> float:
            next_day = [
                run_tiles(candidate, self.card.recipe, dataset, tiles)[0] for dataset, tiles in sample
            ]
            tallies = [scores.tally(cells.raw_probability, cells.fire, cells.weight) for cells in next_day]
            return round(float(np.nan_to_num(scores.average_precision(np.array(tallies))).mean()), 5)

        windowed = isinstance(self.forecaster.network, Windowed)
        sampler = CropSampler(training, self.card.recipe, self.card.leads, windowed)
        self.card.training["data"] = describe_data(training)
        lesson = Lesson(sampler.batch, spread_loss, {"data": self.card.training["data"]})
        self.learn(lesson, validation_ap if sample else None, schedule, checkpoint, resume)

    def learn(
        self,
        lesson: Lesson,
        score: Callable[[Forecaster], float] | None,
        schedule: Schedule,
        checkpoint: Path,
        resume: bool,
    ) -> None:
        """A model that began as another stays that one unless an epoch scores better."""
        card, parent = self.card, self.card.training.get("started_from")
        if isinstance(self.forecaster.network, BoostedTrees):
            history = boost(self.forecaster, lesson, schedule)
        else:
            identity = lesson.identity | {
                "inputs": [card.channels, card.layers],
                "leads": card.leads,
                "architecture": [card.architecture, card.settings],
                "starting weights": parent,
            }
            fitting = Fitting(self.forecaster, replace(lesson, identity=identity), schedule, checkpoint)
            if resume:
                fitting.resume()
            elif parent and score:
                fitting.history.start_ap = score(self.forecaster)
                log.info("Before training: validation AP %.4f", fitting.history.start_ap)
            history = fitting.run(score)
        card.training |= {"schedule": asdict(schedule), **asdict(history)}

    def calibrate(self, datasets: list[Dataset], tiles: int = JUDGING_TILES) -> Scores:
        """Fit each sensor to whole maps, as all of a data set's satellites saw them and as one alone did.

        Return the scores on the same maps.
        """
        rng = np.random.default_rng([self.seed, 1])
        sample = self.draw(datasets, tiles)
        by_one = [(dataset, _seen_by_one(dataset, drawn[::2], rng)) for dataset, drawn in sample]
        outcomes = [(dataset, self._run(dataset, drawn)) for dataset, drawn in sample + by_one if drawn]
        self.card.sensors = sorted({dataset.sensor for dataset in datasets})
        self.card.thresholds = {
            sensor: fit_calibration(
                self.forecaster, sensor, [of for data, of in outcomes if data.sensor == sensor]
            )
            for sensor in self.card.sensors
        }
        self.card.training["calibrated_on"] = describe_data(datasets)
        return {
            data.name: summarise(self.forecaster, data.sensor, of) for data, of in outcomes[: len(sample)]
        }

    def judge(self, datasets: list[Dataset], tiles: int = JUDGING_TILES) -> Scores:
        """Scores beside their baselines, by data set and lead."""
        return {
            dataset.name: summarise(self.forecaster, dataset.sensor, self._run(dataset, drawn))
            for dataset, drawn in self.draw(datasets, tiles)
        }

    def draw(self, datasets: list[Dataset], count: int) -> list[tuple[Dataset, list[Tile]]]:
        rng = np.random.default_rng(0)  # the same tiles whatever the seed, so that models compare in pairs
        drawn = [
            draw_tiles(dataset, count // len(datasets) + 20, self.card.leads, rng) for dataset in datasets
        ]
        return list(zip(datasets, drawn, strict=True))

    def _run(self, dataset: Dataset, tiles: list[Tile]) -> list[Outcomes]:
        return run_tiles(self.forecaster, self.card.recipe, dataset, tiles)


def spread_loss(forecaster: Forecaster, inputs: Tensor, labels: Tensor) -> Tensor:
    """Plain cross-entropy over the known cells. Weighting fire up would bend the probabilities."""
    weight = labels.isfinite().float()
    weight[:, 1:] *= LATER_LEAD_WEIGHT
    return 10 * summed_cross_entropy(forecaster, inputs, labels, weight)


def summed_cross_entropy(forecaster: Forecaster, inputs: Tensor, labels: Tensor, weight: Tensor) -> Tensor:
    """The weighted mean over all cells, added up over the prediction and any side outputs."""
    fire = labels.nan_to_num()
    losses = [
        binary_cross_entropy_with_logits(logits, fire, weight) for logits in forecaster.supervised(inputs)
    ]
    return torch.stack(losses).sum()


def _seen_by_one(dataset: Dataset, tiles: list[Tile], rng: np.random.Generator) -> list[Tile]:
    satellites = sorted({SATELLITES[number] for number in np.unique(dataset.fires.satellite)} - {UNNAMED})
    if len(satellites) < 2:
        return []
    return [replace(tile, hidden=Hidden(all_but_satellite=str(rng.choice(satellites)))) for tile in tiles]
