"""Starting from a stored model: widening it to more layers, and finding out whether that helped."""

from collections.abc import Sequence
from typing import Any

import torch

from wfcast.days import describe
from wfcast.errors import WfcastError
from wfcast.features.recipe import LayerInput, Recipe
from wfcast.forecast.calibration import probabilities, tallies_of
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.map_sample import run_tiles
from wfcast.forecast.seen import days_seen, records_seen
from wfcast.forecast.splits import Dataset
from wfcast.forecast.tallies import MODEL
from wfcast.forecast.trainer import JUDGING_TILES, Trainer
from wfcast.geo.distances import describe_distance
from wfcast.models.bundle import Bundle
from wfcast.models.devices import place
from wfcast.models.shallow import BoostedTrees

START = "start"


def widened(
    parent: Bundle,
    added: Sequence[LayerInput],
    name: str,
    cell_metres: float,
    device: torch.device,
    seed: int,
) -> Trainer:
    """The parent with more inputs. Their weights are zero, so it predicts exactly what the parent does."""
    old = parent.card(SpreadCard)
    if old.cell_metres != cell_metres:
        raise WfcastError(
            f"The model {old.name} is for cells of {describe_distance(old.cell_metres)}, and the workspace has "
            f"{describe_distance(cell_metres)}. Leave out --from to train for that size."
        )
    if old.benchmark and added:
        raise WfcastError(
            f"{old.name} takes the inputs of {old.benchmark} and no others. Leave out --layers."
        )
    card = SpreadCard.for_recipe(
        Recipe((*old.recipe.layers, *added)) if added else old.recipe,
        name=name,
        **{key: getattr(old, key) for key in ("architecture", "settings", "leads", "reach", "cell_metres")},
        **{key: getattr(old, key) for key in ("sensors", "thresholds", "simulated")},
        training={
            "started_from": parent.label,
            "inherited": records_seen(old),
            "parts": old.training.get("parts", []),
        },
    )
    trainer = Trainer.start(card, device, seed)
    if isinstance(trainer.forecaster.network, BoostedTrees):
        raise WfcastError(
            f"{old.name} holds boosted trees, which cannot be trained further. Leave out --from."
        )
    learned = parent.fill(old.build()).state_dict()
    for key, tensor in trainer.forecaster.state_dict().items():
        if tensor.shape[1:] != learned[key].shape[1:]:
            tensor.zero_()
        tensor[tuple(map(slice, learned[key].shape))] = learned[key]
    return trainer


def compare(trainer: Trainer, parent: Bundle, testing: list[Dataset]) -> dict[str, dict[str, Any]]:
    """By data set, both models' next-day AP on the same cells, with an interval for their ratio."""
    old = parent.card(SpreadCard)
    start = place(parent.fill(old.build()), trainer.forecaster.background.device)
    report = {}
    for dataset, tiles in trainer.draw(testing, JUDGING_TILES):
        forecasts = {}
        for name, forecaster, card in ((MODEL, trainer.forecaster, trainer.card), (START, start, old)):
            cells = run_tiles(forecaster, card.recipe, dataset, tiles)[0]
            forecasts[name] = probabilities(forecaster, dataset.sensor, 0, cells)
        tallies = tallies_of(forecasts, cells)
        summary = tallies.summary(dict.fromkeys(tallies.names, 0.5))
        interval = summary["intervals"].get(f"gain_over_{START}")
        interval = None if not interval or None in interval else interval
        report[dataset.name] = {
            "period": describe(range(min(dataset.days), max(dataset.days) + 1)),
            "days": len(dataset.days),
            "days_seen_by_start": len(days_seen(old, dataset.workspace.region.outline) & dataset.days),
            "fire_cells_sampled": int(cells.fire.sum()),
            "average_precision": summary["average_precision"],
            "baselines": {name: of["average_precision"] for name, of in summary["baselines"].items()},
            "gain_interval": interval,
            "verdict": _verdict(interval),
        }
    return report


def _verdict(interval: list[float] | None) -> str:
    if not interval:
        return "too little fire to tell"
    return "better" if interval[0] > 1 else "worse" if interval[1] < 1 else "no clear difference"
