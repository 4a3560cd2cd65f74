"""Training a next-day model on workspaces."""

import logging
from collections.abc import Sequence
from typing import Any

from wfcast.errors import WfcastError
from wfcast.features.recipe import Recipe
from wfcast.forecast.adaptation import compare, widened
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.fitting import Schedule
from wfcast.forecast.layer_choice import layer_inputs, layer_names, layers_in, usable_layers, with_layers
from wfcast.forecast.run import Run
from wfcast.forecast.selection import Selection
from wfcast.forecast.splits import Dataset
from wfcast.forecast.trainer import Trainer
from wfcast.geo.grids import cell_size
from wfcast.models.architectures import architecture_named
from wfcast.models.bundle import Bundle

log = logging.getLogger(__name__)

DEFAULT_LEADS, MOST_LEADS = 3, 10
# A model that starts from another needs fewer steps, and smaller ones keep what it knew.
FURTHER_EPOCHS, FURTHER_RATE = 8, 0.5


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


def train_anew(
    selection: Selection,
    architecture: str,
    settings: dict[str, Any],
    layers: Sequence[str],
    leads: int,
    run: Run,
) -> Bundle:
    if not 1 <= leads <= MOST_LEADS:
        raise WfcastError(f"A next-day model looks 1 to {MOST_LEADS} days ahead, not {leads}. Change --lead.")
    names, (training, validation, _) = _gather(selection, layer_names(layers))
    card = SpreadCard.for_recipe(
        Recipe(layer_inputs(names, training)),
        name=run.name,
        architecture=architecture,
        settings=settings,
        leads=leads,
        cell_metres=cell_size(training[0].workspace.grid),
        sensors=[],
    )
    trainer = Trainer.start(card, run.device, run.seed)
    _finish(
        trainer,
        training,
        validation,
        Schedule(learning_rate=architecture_named(architecture).learning_rate),
        run,
    )
    return run.save(trainer.forecaster, card)


def train_further(
    selection: Selection,
    parent: Bundle,
    layers: Sequence[str],
    run: Run,
) -> Bundle:
    """Widen the parent to `layers`, or by default to those in the workspaces, and test it against the parent."""
    if run.out.resolve() == parent.path.resolve():
        raise WfcastError(
            f"{run.out} holds the model to start from, which would be lost. Give another --out."
        )
    old = parent.card(SpreadCard)
    inherited = [layer.name for layer in old.recipe.layers]
    found = [] if layers or old.benchmark else layers_in([*selection.workspaces, *selection.held_out])
    names, (training, validation, testing) = _gather(
        selection,
        layer_names([*inherited, *layers]),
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
    trainer = widened(parent, added, run.name, cell_metres, run.device, run.seed)
    rate = FURTHER_RATE * architecture_named(old.architecture).learning_rate
    _finish(trainer, training, validation, Schedule(FURTHER_EPOCHS, learning_rate=rate), run)
    log.info("Comparing both on the test days.")
    trainer.card.scores["test"] = compare(trainer, parent, testing)
    return run.save(trainer.forecaster, trainer.card)


def _finish(
    trainer: Trainer, training: list[Dataset], validation: list[Dataset], usual: Schedule, run: Run
) -> None:
    trainer.card.simulated |= any(dataset.workspace.simulated for dataset in training + validation)
    trainer.fit(training, validation, run.schedule(usual), run.checkpoint, run.resume)
    log.info("Calibrating on the validation days.")
    trainer.card.scores["validation"] = trainer.calibrate(validation)
