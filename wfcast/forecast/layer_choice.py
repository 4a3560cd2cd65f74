"""Which raster layers a next-day model takes, and how they are scaled."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wfcast.cube.catalogue import CATALOGUE, Kind, layer_named
from wfcast.cube.layers import LayerStore
from wfcast.cube.workspace import Workspace
from wfcast.errors import WfcastError
from wfcast.features.recipe import WIND_COMPONENTS, LayerInput
from wfcast.forecast.crops import turned_window
from wfcast.forecast.splits import Dataset, with_fire

log = logging.getLogger(__name__)

# Windows around training fires from which a layer's mean and spread are taken.
STATISTICS_WINDOWS = 100
NO_LAYERS = "none"


def layer_names(layers: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(layer_named(name).name for name in layers if name.lower() != NO_LAYERS))


def layers_in(workspaces: Sequence[Workspace]) -> list[str]:
    """The weather, terrain and fuel that all of them hold. A layer of the user's own must be asked for by name."""
    held = set.intersection(*(set(LayerStore.of(workspace).names) for workspace in workspaces))
    held -= set() if held >= set(WIND_COMPONENTS) else set(WIND_COMPONENTS)
    return [name for name, layer in CATALOGUE.items() if name in held and layer.kind != Kind.CATEGORY]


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
