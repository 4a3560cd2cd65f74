"""What every method works on, a window of inputs beside their baseline, and what it gives back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from wfcast.models.blocks import trimmed


@dataclass(frozen=True)
class Scene:
    """Planes are (row, column, channel): the layout that fast convolutions want."""

    # Takes (batch, channel, row, column) and gives probabilities as (batch, lead, row, column).
    model: Callable[..., Tensor]
    # The part of it that has layers to look into.
    network: nn.Module
    lead: int
    inputs: Tensor
    # The baseline's inputs. The reach mask stays the day's, so from here to `inputs` the forecast has no step.
    start: Tensor
    # The counted cells' probability at the baseline itself, where no fire opens the mask.
    at_baseline: float | np.ndarray
    # The cells whose probabilities add up to what is explained, as (row, column).
    counted: Tensor
    # The cells that this scene sees far enough around, and no other scene answers for.
    owned: Tensor
    # 1 where a channel belongs to a group, as (group, channel).
    members: Tensor
    # A channel that only repeats what others say, and where each group says it, as (row, column, group).
    summary: tuple[int, Tensor] | None = None
    # The start of each draw of expected gradients, where there is more than one.
    reference: Callable[[int], Tensor] | None = None
    draws: int = 0
    batch_size: int = 1
    # No cell this near an edge is counted. If there are such, `model` takes their number too, and leaves them off.
    margin: int = 0

    @cached_property
    def change(self) -> Tensor:
        return self.inputs - self.start

    @property
    def present(self) -> np.ndarray:
        """Which groups differ from their baseline anywhere."""
        return as_array(self.members @ self.change.abs().sum((0, 1))) > 0

    def showing(self, coalitions: np.ndarray) -> Tensor:
        """Inputs in which each coalition's groups are as they were, and all others at the baseline."""
        shown = self.tensor(coalitions)
        batch = torch.addcmul(self.start, (shown @ self.members)[:, None, None], self.change)
        if self.summary:
            channel, sources = self.summary
            batch[..., channel] += self.change[..., channel] * (sources @ shown.T > 0).permute(2, 0, 1)
        return batch

    def forecast(self, batch: Tensor) -> Tensor:
        """The probabilities of the counted cells, as (batch, cell)."""
        inputs = batch.permute(0, 3, 1, 2)
        maps = self.model(inputs, self.margin) if self.margin else self.model(inputs)
        return maps[:, self.lead - 1][:, trimmed(self.counted, self.margin)]

    @torch.no_grad()
    def forecast_one(self, planes: Tensor) -> np.ndarray:
        return as_array(self.forecast(planes[None])[0])

    def forecast_at_start(self) -> np.ndarray:
        """With references, the mean over them."""
        if not self.reference:
            return self.forecast_one(self.start)
        return np.mean([self.forecast_one(self.reference(draw)) for draw in range(self.draws)], axis=0)

    def in_batches_of(self, size: int) -> "Scene":
        return replace(self, batch_size=size)

    def batches(self, count: int) -> Iterator[slice]:
        return (slice(at, min(at + self.batch_size, count)) for at in range(0, count, self.batch_size))

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=self.inputs.dtype, device=self.inputs.device)

    def by_group(self, values: Tensor) -> Tensor:
        """Add channels up into groups. The summary channel is split evenly among the groups behind it."""
        grouped = values @ self.members.T
        if self.summary:
            channel, sources = self.summary
            grouped += values[..., channel, None] * sources / sources.sum(-1, keepdim=True).clamp(min=1)
        return grouped

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values of the counted cells, (..., cell), as maps that are 0 elsewhere."""
        maps = np.zeros((*values.shape[:-1], *self.counted.shape), np.float32)
        maps[..., self.counted.cpu().numpy()] = values
        return maps


@dataclass(frozen=True)
class Attribution:
    """One scene's share of an explanation. All of it adds up over scenes."""

    # The counted cells' probabilities, and what the step from the baseline to the start adds, as (row, column).
    forecast: np.ndarray
    reach: np.ndarray
    # As (group, row, column).
    maps: np.ndarray
    by_group: np.ndarray
    # Gradient methods alone tell the channels of a group apart.
    by_channel: np.ndarray | None = None
    # Independent errors of a sampled `by_group`, as (deviation, group): their squares add up to its variance.
    deviations: np.ndarray | None = None


def as_array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()
