"""Integrated and expected gradients. They use autograd alone, so any differentiable layer works."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wfcast.attribution.scene import Attribution, Scene, as_array


@dataclass(frozen=True)
class IntegratedGradients:
    """The gradient along the straight path from the start, by Gauss-Legendre quadrature."""

    steps: int

    def __call__(self, scene: Scene) -> Attribution:
        nodes, weights = np.polynomial.legendre.leggauss(self.steps)
        change, mean = scene.change, torch.zeros_like(scene.inputs)
        for batch in scene.batches(self.steps):
            gradients = _gradients(scene, scene.start, change, (nodes[batch] + 1) / 2)
            for gradient, weight in zip(gradients, weights[batch] / 2, strict=True):
                mean.add_(gradient, alpha=weight)
        return _attribution(scene, mean * change)


@dataclass(frozen=True)
class ExpectedGradients:
    """The gradient at random points between random references and the inputs.

    The path is cut into equal stretches with two draws in each. That is far more precise than free
    draws, and the difference within each pair still measures the error.
    """

    # How far along its path each draw lies.
    shares: np.ndarray

    @classmethod
    def plan(cls, draws: int, seed: int = 0) -> "ExpectedGradients":
        pairs = -(-draws // 2)
        return cls((np.arange(2 * pairs) // 2 + np.random.default_rng(seed).random(2 * pairs)) / pairs)

    def __call__(self, scene: Scene) -> Attribution:
        count = len(self.shares)
        total, draws = torch.zeros_like(scene.inputs), []
        for batch in scene.batches(count):
            start = scene.start
            if scene.reference:
                start = torch.stack([scene.reference(draw) for draw in range(count)[batch]])
            change = scene.inputs - start
            values = _gradients(scene, start, change, self.shares[batch]).mul_(change)
            total += values.sum(0)
            draws.append(as_array(scene.by_group(values).sum((1, 2))))
        first, second = np.concatenate(draws).reshape(count // 2, 2, -1).transpose(1, 0, 2)
        return _attribution(scene, total / count, (first - second) / count)


def _gradients(scene: Scene, start: Tensor, change: Tensor, shares: np.ndarray) -> Tensor:
    points = torch.addcmul(start, scene.tensor(shares)[:, None, None, None], change).requires_grad_()
    with torch.enable_grad():
        return torch.autograd.grad(scene.forecast(points).sum(), points)[0]


def _attribution(scene: Scene, values: Tensor, deviations: np.ndarray | None = None) -> Attribution:
    maps = scene.by_group(values).permute(2, 0, 1).cpu().numpy()
    by_group, by_channel = maps.sum(axis=(1, 2), dtype=float), as_array(values.sum((0, 1)))
    forecast = scene.spread(scene.forecast_one(scene.inputs))
    return Attribution(
        forecast,
        scene.spread(scene.forecast_at_start() - scene.at_baseline),
        maps,
        by_group,
        by_channel,
        deviations,
    )
