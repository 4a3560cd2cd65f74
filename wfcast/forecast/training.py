"""Training a next-day model on workspaces."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from wfcast.cube.catalogue import Kind, layer_named
from wfcast.cube.sensors import check_sensor
from wfcast.cube.workspace import Workspace
from wfcast.errors import WfcastError
from wfcast.features.fire import HISTORY_DAYS
from wfcast.features.recipe import WIND_COMPONENTS, LayerInput, Recipe
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.crops import turned_window
from wfcast.forecast.fitting import CHECKPOINT, Schedule
from wfcast.forecast.splits import Dataset, open_datasets, split_by_time
from wfcast.forecast.trainer import Trainer
from wfcast.geo.grids import cell_size
from wfcast.models.bundle import Bundle, save_bundle
from wfcast.sources import supply

log = logging.getLogger(__name__)

DEFAULT_LEADS, MOST_LEADS = 3, 10
# Windows around training fires from which a layer's mean and spread are taken.
STATISTICS_WINDOWS = 100


def gather(
    workspaces: Sequence[Workspace],
    held_out: Sequence[Workspace],
    sensor: str | None,
    train: range | None,
    val: range | None,
    layers: Sequence[str] = (),
    offline: bool = False,
) -> tuple[list[Dataset], list[Dataset]]:
    """Training and validation sets: split by time, or by place if some workspaces are `held_out` whole."""
    if len({cell_size(workspace.grid) for workspace in (*workspaces, *held_out)}) > 1:
        raise WfcastError("The workspaces have different cell sizes. Train on those of one --grid.")
    sensors = [check_sensor(sensor)] if sensor else []
    for group, days in ((workspaces, train), (held_out or workspaces, val)):
        for workspace in group if days else ():
            assert days is not None
            with_history = range(days.start - HISTORY_DAYS, days.stop)
            supply.ensure(workspace, with_history, sensors=sensors, layers=layers, offline=offline)

    def opened(group: Sequence[Workspace], days: range | None) -> list[Dataset]:
        datasets = [dataset for workspace in group for dataset in open_datasets(workspace, *sensors)]
        limited = [
            replace(dataset, days=dataset.days.intersection(days or dataset.days)) for dataset in datasets
        ]
        return [dataset for dataset in limited if len(dataset.fires)]

    if held_out:
        training, validation = opened(workspaces, train), opened(held_out, val)
        if any(one.overlaps(other) for one in training for other in validation):
            raise WfcastError(
                "A validation workspace shares ground and days with a training one. Keep them apart."
            )
    else:
        training, validation = split_by_time(opened(workspaces, None), train, val)
    validation = [dataset for dataset in validation if dataset.sensor in {other.sensor for other in training}]
    if not training or not validation:
        raise WfcastError(
            f"There is no fire to {'validate' if training else 'train'} on. Both need MODIS or VIIRS detections on "
            "complete days that follow a complete day. Check --train and --val against `wfcast info`."
        )
    return training, validation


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
                data.evidence.layers.latest(layer.name, day - layer.latency, cells)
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


def new_trainer(
    name: str,
    architecture: str,
    layers: Sequence[str],
    leads: int,
    training: list[Dataset],
    device: torch.device,
    seed: int,
) -> Trainer:
    if not 1 <= leads <= MOST_LEADS:
        raise WfcastError(f"A next-day model looks 1 to {MOST_LEADS} days ahead, not {leads}. Change --lead.")
    card = SpreadCard.for_recipe(
        Recipe(layer_inputs(layers, training)),
        name=name,
        architecture=architecture,
        leads=leads,
        cell_metres=cell_size(training[0].workspace.grid),
        sensors=[],
    )
    return Trainer.start(card, device, seed)


def finish(
    trainer: Trainer,
    training: list[Dataset],
    validation: list[Dataset],
    schedule: Schedule,
    resume: bool,
    out: Path,
) -> Bundle:
    trainer.card.simulated |= any(dataset.workspace.simulated for dataset in training + validation)
    trainer.fit(training, validation, schedule, out / CHECKPOINT, resume)
    log.info("Calibrating on the validation days.")
    trainer.card.scores["validation"] = trainer.calibrate(validation)
    return save_bundle(out, trainer.forecaster, trainer.card)
