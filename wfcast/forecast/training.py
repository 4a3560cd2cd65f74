"""Training a next-day model on workspaces."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wfcast.cube.catalogue import Kind, layer_named
from wfcast.cube.sensors import check_sensor
from wfcast.cube.workspace import Workspace
from wfcast.errors import WfcastError
from wfcast.features.fire import HISTORY_DAYS
from wfcast.features.recipe import WIND_COMPONENTS, LayerInput, Recipe
from wfcast.forecast.adaptation import compare, layers_in, widened
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.crops import turned_window
from wfcast.forecast.fitting import CHECKPOINT, Schedule
from wfcast.forecast.splits import VALIDATION_SHARE, Dataset, halve, open_datasets, split_by_time, with_fire
from wfcast.forecast.trainer import Trainer
from wfcast.geo.grids import cell_size
from wfcast.models.bundle import Bundle, save_bundle
from wfcast.sources import supply

log = logging.getLogger(__name__)

DEFAULT_LEADS, MOST_LEADS = 3, 10
# Windows around training fires from which a layer's mean and spread are taken.
STATISTICS_WINDOWS = 100
VALIDATION_AND_TEST_SHARE = 0.35
NO_LAYERS = "none"


@dataclass(frozen=True)
class Selection:
    """Which fires to use: split by time, or by place if some workspaces are `held_out` whole."""

    workspaces: Sequence[Workspace]
    held_out: Sequence[Workspace] = ()
    sensor: str | None = None
    train: range | None = None
    val: range | None = None
    test: range | None = None
    offline: bool = False

    def open(self, layers: Sequence[str]) -> tuple[list[Dataset], list[Dataset]]:
        """The data sets of both kinds of workspace, with any named period fetched first."""
        if len({cell_size(workspace.grid) for workspace in (*self.workspaces, *self.held_out)}) > 1:
            raise WfcastError("The workspaces have different cell sizes. Train on those of one --grid.")
        sensors, judged = [check_sensor(self.sensor)] if self.sensor else [], self.held_out or self.workspaces
        for group, days in ((self.workspaces, self.train), (judged, self.val), (judged, self.test)):
            for workspace in group if days else ():
                assert days is not None
                with_history = range(days.start - HISTORY_DAYS, days.stop)
                supply.ensure(workspace, with_history, sensors=sensors, layers=layers, offline=self.offline)
        own, apart = (
            [dataset for workspace in group for dataset in open_datasets(workspace, *sensors)]
            for group in (self.workspaces, self.held_out)
        )
        return own, apart

    def split(
        self, own: list[Dataset], apart: list[Dataset], tested: bool = False
    ) -> tuple[list[Dataset], list[Dataset], list[Dataset]]:
        """Sets to train on and to validate on, and if the model is to be `tested`, those that choose nothing."""
        testing: list[Dataset] = []
        if set(self.test or ()).intersection(
            [*(self.val or ()), *(() if self.held_out else self.train or ())]
        ):
            raise WfcastError("--test overlaps --train or --val. A test needs days that chose nothing.")
        if self.test and self.held_out:
            apart, testing = split_by_time(apart, None, self.test)
        elif self.test:
            own, testing = split_by_time(own, None, self.test)
        if self.held_out:
            training, validation = _during(own, self.train), _during(apart, self.val)
            if any(one.overlaps(other) for one in training for other in validation + testing):
                raise WfcastError(
                    "A validation workspace shares ground and days with a training one. Keep them apart."
                )
        else:
            share = VALIDATION_AND_TEST_SHARE if tested and not self.test else VALIDATION_SHARE
            training, validation = split_by_time(own, self.train, self.val, share)
        if tested and not self.test:
            validation, testing = halve(validation)
        validation = [
            dataset for dataset in validation if dataset.sensor in {other.sensor for other in training}
        ]
        testing = [dataset for dataset in testing if dataset.sensor in {other.sensor for other in validation}]
        for purpose, datasets in [
            ("train", training),
            ("validate", validation),
            *[("test", testing)] * tested,
        ]:
            if not datasets:
                raise WfcastError(
                    f"There is no fire to {purpose} on. That needs MODIS or VIIRS detections on complete days that "
                    "follow a complete day and have every layer. Check --train and --val against `wfcast info`."
                )
        return training, validation, testing


def _during(datasets: list[Dataset], days: range | None) -> list[Dataset]:
    return with_fire(replace(data, days=data.days.intersection(days or data.days)) for data in datasets)


def with_layers(datasets: list[Dataset], names: Sequence[str]) -> list[Dataset]:
    """Only the days that `predict` could forecast: those with a value of every layer by their issue time."""
    for layer in map(layer_named, names):
        days = (
            frozenset(
                day for day in data.days if data.evidence.layers.steps_by(layer.name, day - 1 - layer.latency)
            )
            for data in datasets
        )
        datasets = with_fire(replace(data, days=kept) for data, kept in zip(datasets, days, strict=True))
    return datasets


def usable_layers(names: Sequence[str], datasets: list[Dataset]) -> list[str]:
    """As many as share their days: one that would cost over half of what fire is left is passed over."""

    def fire(sets: list[Dataset]) -> int:
        return sum(len(dataset.fires) for dataset in sets)

    usable, dated = set(), False
    for name in sorted(names, key=lambda name: -fire(with_layers(datasets, [name]))):
        left = with_layers(datasets, [name])
        if left and (not dated or 2 * fire(left) >= fire(datasets)):
            datasets, dated = left, dated or layer_named(name).cadence is not None
            usable.add(name)
        else:
            log.info("Leaving out %s, which is missing on most days with fire. --layers can insist.", name)
    return [name for name in names if name in usable]


def layer_inputs(names: Sequence[str], datasets: list[Dataset]) -> tuple[LayerInput, ...]:
    """Each layer with its latency, and its mean and spread around the training fires."""
    rng = np.random.default_rng(0)
    places = [
        (
            dataset,
            int(dataset.fires.day[at]),
            turned_window(dataset.fires.x[at], dataset.fires.y[at], 0, False, dataset.workspace.grid, 16),
        )
        for dataset in datasets
        for at in rng.integers(len(dataset.fires), size=STATISTICS_WINDOWS // len(datasets) + 1)
    ]
    inputs = []
    for layer in map(layer_named, dict.fromkeys(names)):
        if layer.kind == Kind.CATEGORY:
            raise WfcastError(
                f"{layer.name} holds classes, which a network would misread as amounts. Leave it out."
            )
        values = np.array(
            [
                data.evidence.layers.latest(layer.name, day - 1 - layer.latency, cells)
                for data, day, cells in places
            ]
        )
        if not np.isfinite(values).any():
            raise WfcastError(
                f"The layer {layer.name} has no values at the training fires. Ingest or fetch it."
            )
        # The components of a vector share one scale and no offset, so that turning them keeps their meaning.
        is_vector = layer.is_direction or layer.name in WIND_COMPONENTS
        mean, spread = (
            (0, 1 if layer.is_direction else 4) if is_vector else (np.nanmean(values), np.nanstd(values))
        )
        inputs.append(LayerInput(layer.name, float(mean), float(spread) or 1.0, layer.latency))
    if len({layer.name for layer in inputs} & set(WIND_COMPONENTS)) == 1:
        raise WfcastError(f"{' and '.join(WIND_COMPONENTS)} go together. Give both in --layers.")
    return tuple(inputs)


def _gather(
    selection: Selection, layers: Sequence[str], optional: Sequence[str] = (), tested: bool = False
) -> tuple[list[str], tuple[list[Dataset], list[Dataset], list[Dataset]]]:
    """The layers to use, with those of the `optional` ones that are usable, and the split of their days."""
    own, apart = selection.open([*layers, *optional])
    for name in layers:
        if own and not with_layers(own, [name]):
            raise WfcastError(f"The layer {name} has no values at the training fires. Ingest or fetch it.")
    names = [*layers, *usable_layers(optional, with_layers(own, layers))]
    return names, selection.split(with_layers(own, names), with_layers(apart, names), tested)


def _layer_names(layers: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(layer_named(name).name for name in layers if name.lower() != NO_LAYERS))


def train_anew(
    selection: Selection,
    architecture: str,
    settings: dict[str, Any],
    layers: Sequence[str],
    leads: int,
    schedule: Schedule,
    resume: bool,
    device: torch.device,
    out: Path,
) -> Bundle:
    if not 1 <= leads <= MOST_LEADS:
        raise WfcastError(f"A next-day model looks 1 to {MOST_LEADS} days ahead, not {leads}. Change --lead.")
    names, (training, validation, _) = _gather(selection, _layer_names(layers))
    card = SpreadCard.for_recipe(
        Recipe(layer_inputs(names, training)),
        name=out.resolve().name,
        architecture=architecture,
        settings=settings,
        leads=leads,
        cell_metres=cell_size(training[0].workspace.grid),
        sensors=[],
    )
    trainer = Trainer.start(card, device, schedule.seed)
    _finish(trainer, training, validation, schedule, resume, out)
    return save_bundle(out, trainer.forecaster, card)


def train_further(
    selection: Selection,
    parent: Bundle,
    layers: Sequence[str],
    schedule: Schedule,
    resume: bool,
    device: torch.device,
    out: Path,
) -> Bundle:
    """Widen the parent to `layers`, or by default to those in the workspaces, and test it against the parent."""
    if out.resolve() == parent.path.resolve():
        raise WfcastError(f"{out} holds the model to start from, which would be lost. Give another --out.")
    old = parent.card(SpreadCard)
    inherited = [layer.name for layer in old.recipe.layers]
    found = [] if layers or old.benchmark else layers_in([*selection.workspaces, *selection.held_out])
    names, (training, validation, testing) = _gather(
        selection,
        _layer_names([*inherited, *layers]),
        [name for name in found if name not in inherited],
        True,
    )
    added = layer_inputs(names[len(inherited) :], training)
    log.info(
        "Starting from %s, and adding %s.",
        parent.label,
        ", ".join(layer.name for layer in added) or "no layer",
    )
    cell_metres = cell_size(training[0].workspace.grid)
    trainer = widened(parent, added, out.resolve().name, cell_metres, device, schedule.seed)
    _finish(trainer, training, validation, schedule, resume, out)
    log.info("Comparing both on the test days.")
    trainer.card.scores["test"] = compare(trainer, parent, testing)
    return save_bundle(out, trainer.forecaster, trainer.card)


def _finish(
    trainer: Trainer,
    training: list[Dataset],
    validation: list[Dataset],
    schedule: Schedule,
    resume: bool,
    out: Path,
) -> None:
    trainer.card.simulated |= any(dataset.workspace.simulated for dataset in training + validation)
    trainer.fit(training, validation, schedule, out / CHECKPOINT, resume)
    log.info("Calibrating on the validation days.")
    trainer.card.scores["validation"] = trainer.calibrate(validation)
