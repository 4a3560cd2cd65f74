"""A model's inputs set beside their baseline: no fire seen, and every layer at its training mean."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from wfcast.attribution.groups import OLDER, YESTERDAY, membership, recipe_grouping
from wfcast.attribution.scene import Scene
from wfcast.features.published import PublishedRecipe
from wfcast.features.recipe import Recipe
from wfcast.forecast.inference import Model
from wfcast.models.forecaster import RECENT_FIRE


def stage(
    model: Model,
    planes: np.ndarray,
    lead: int,
    groups: Sequence[str],
    counted: np.ndarray,
    owned: np.ndarray,
    background: float | None,
    elsewhere: np.ndarray | None,
) -> Scene:
    """`counted` cells must be within reach of fire. `background` is the rate beyond it, or None if no mask applies.

    `elsewhere` holds inputs at other places and times, as (draw, channel), for expected gradients.
    """
    forecaster, recipe = model.forecaster, model.card.recipe
    put = partial(torch.as_tensor, device=forecaster.background.device)
    inputs, members = (
        put(planes).permute(1, 2, 0).contiguous(),
        put(membership(recipe_grouping(recipe), groups)),
    )
    start = inputs * (1 - members.sum(0))
    start[..., RECENT_FIRE] = 0
    masks = put(counted), put(owned)
    scene = Scene(
        forecaster.near_fire, forecaster.network, lead, inputs, start, background or 0.0, *masks, members
    )
    if isinstance(recipe, PublishedRecipe):
        for feature in recipe.fire:
            # Less than "no fire" is "unknown", which stays as it was.
            channel = recipe.channels.index(feature.channels[0])
            start[..., channel] = inputs[..., channel].clamp(max=-feature.mean / feature.spread)
    else:
        # `recent_fire` is set wherever one of these two groups has fire.
        sources = (inputs.abs() @ members.T > 0) * put([name in (YESTERDAY, OLDER) for name in groups])
        scene = replace(scene, summary=(RECENT_FIRE, sources.float()))
    if elsewhere is not None and recipe.layers:
        scene = replace(
            scene, reference=partial(_reference, recipe, start, put(elsewhere)), draws=len(elsewhere)
        )
    return scene if background is not None else replace(scene, at_baseline=scene.forecast_at_start())


def _reference(recipe: Recipe, start: Tensor, elsewhere: Tensor, draw: int) -> Tensor:
    """No fire, and wherever a layer is known, its value at another place and time."""
    reference, number = start.clone(), {name: at for at, name in enumerate(recipe.channels)}
    for layer in recipe.layers:
        known = number.get(f"{layer.name}_known")
        values = [number[name] for name in layer.channels if number[name] != known]
        reference[..., values] = elsewhere[draw, values] * (1 if known is None else start[..., known, None])
    return reference
