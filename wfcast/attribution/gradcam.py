"""Seg-Grad-CAM: a layer's channels, each weighted by how much raising it raises the counted cells."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import get_ident

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.utils.hooks import RemovableHandle

from wfcast.attribution.scene import Scene, as_array
from wfcast.errors import WfcastError
from wfcast.models.windows import WINDOW, Windowed, blend


@dataclass(frozen=True)
class Activations:
    """One scene's share. The weights belong to all scenes together, so they are applied afterwards."""

    # The counted cells' probabilities, as (row, column).
    forecast: np.ndarray
    # The layer on the scene's own cells and 0 elsewhere, as (channel, row, column).
    maps: np.ndarray
    # By channel, the gradient summed over the layer's positions.
    gradient: np.ndarray
    # How much each channel changes without each group of inputs, as (group, channel).
    dependence: np.ndarray


class FarEnough(Exception):
    """Ends a forward pass at the layer in question."""


@dataclass(frozen=True)
class GradCam:
    layer: str

    def __call__(self, scene: Scene) -> Activations:
        scene, outputs = replace(scene, margin=0), []  # every layer has to span the scene

        def keep(output: Tensor) -> Tensor:
            outputs.append(output.detach().requires_grad_())
            return outputs[-1].clone()  # the next layer may work in place

        with self._watching(scene, keep), torch.enable_grad():
            forecast = scene.forecast(scene.inputs[None])[0]
            if len(outputs) != 1 or not forecast.requires_grad or not _is_map(outputs[0], scene):
                raise WfcastError(
                    f"The layer {self.layer!r} gives no map that the forecast is made from. "
                    f"Choose a convolution, such as {choose_layer(scene.network, None)}."
                )
            gradient = as_array(torch.autograd.grad(forecast.sum(), outputs)[0].sum((0, 2, 3)))
        layer = outputs[0].detach()
        maps = (_on_cells(layer, scene) * scene.owned).cpu().numpy()
        return Activations(scene.spread(as_array(forecast)), maps, gradient, self._dependence(scene, layer))

    @torch.no_grad()
    def _dependence(self, scene: Scene, layer: Tensor) -> np.ndarray:
        changes = np.zeros((len(scene.members), layer.shape[1]))

        def compare(output: Tensor) -> Tensor:
            changes[group] = as_array((output - layer).abs_().sum((0, 2, 3)))
            raise FarEnough

        with self._watching(scene, compare):
            for group in np.flatnonzero(scene.present):
                with suppress(FarEnough):
                    scene.forecast(scene.showing(np.arange(len(changes))[None] != group))
        return changes

    def _watching(self, scene: Scene, watch: Callable[[Tensor], Tensor]) -> RemovableHandle:
        thread = get_ident()  # others may be running the same network

        def hook(_layer: nn.Module, _inputs: object, output: object) -> Tensor | None:
            return watch(output) if get_ident() == thread and isinstance(output, Tensor) else None

        return scene.network.get_submodule(self.layer).register_forward_hook(hook)


def choose_layer(network: nn.Module, name: str | None) -> str:
    """The named layer, or else the first convolution."""
    convolutions = [found for found, layer in network.named_modules() if isinstance(layer, nn.Conv2d)]
    if name is None:
        return convolutions[0]
    if name not in dict(network.named_modules()):
        raise WfcastError(f"The model has no layer {name!r}. Its convolutions are {', '.join(convolutions)}.")
    return name


def _seen_at_once(scene: Scene) -> tuple[int, ...]:
    return (WINDOW, WINDOW) if isinstance(scene.network, Windowed) else tuple(scene.counted.shape)


def _is_map(output: Tensor, scene: Scene) -> bool:
    """Inside a transformer's block, features are tokens and their last axes are not rows and columns."""
    height, width = _seen_at_once(scene)
    return output.ndim == 4 and output.shape[2] * width == output.shape[3] * height


def _on_cells(output: Tensor, scene: Scene) -> Tensor:
    planes = interpolate(output, _seen_at_once(scene), mode="bilinear")
    return (blend(planes, *scene.counted.shape) if isinstance(scene.network, Windowed) else planes)[0]
