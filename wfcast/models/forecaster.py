"""A network with its calibration, reach and background rate: inputs in, the map's probabilities out."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from wfcast.models.architectures import architecture_named
from wfcast.models.blocks import trimmed
from wfcast.models.spread_net import SpreadNet
from wfcast.models.windows import Windowed

# The input channels that the forecaster reads itself.
RECENT_FIRE, IS_VIIRS, EXTRA_SATELLITES = range(3)
# The calibrator's slope changes around this logit, a probability of 5%.
BEND = -3.0


class Forecaster(nn.Module):
    """Farther than `reach` cells from any recent fire, the output is exactly the background rate."""

    # Both are indexed by (is VIIRS, lead).
    calibration: Tensor
    background: Tensor

    def __init__(
        self, architecture: str, channels: int, leads: int, reach: int, withheld: int = 0, **settings: Any
    ) -> None:
        """The first `withheld` channels are kept from the network."""
        super().__init__()
        self.network = architecture_named(architecture).build(channels - withheld, leads, **settings)
        self.leads, self.reach, self.withheld = leads, reach, withheld
        self.halo = max(self.network.halo, reach)
        self.register_buffer("calibration", torch.zeros(2, leads, 4))
        self.register_buffer("background", torch.full((2, leads), 1e-5))

    def shown(self, inputs: Tensor) -> Tensor:
        if not self.withheld:
            return inputs
        return inputs[:, self.withheld :].contiguous(memory_format=torch.channels_last)

    def logits(self, inputs: Tensor, margin: int = 0) -> Tensor:
        """The network's own output, before calibration. Here and below, `margin` cells at each edge are left off."""
        if isinstance(self.network, SpreadNet):
            return self.network(self.shown(inputs), margin).float()
        return trimmed(self.network(self.shown(inputs)), margin).float()

    def supervised(self, crops: Tensor) -> list[Tensor]:
        """Every output that training scores. A windowed network takes crops of its window's size."""
        if isinstance(self.network, Windowed):
            return [logits.float() for logits in self.network.outputs(self.shown(crops))]
        return [self.logits(crops)]

    def near_fire(self, inputs: Tensor, margin: int = 0) -> Tensor:
        """The probabilities that cells would have if all were within reach."""
        parameters = self.calibration[_sensor(inputs), :, None, None]
        extra_satellites = trimmed(inputs[:, EXTRA_SATELLITES, None], margin)
        return calibrate(self.logits(inputs, margin), extra_satellites, parameters).sigmoid()

    def forward(self, inputs: Tensor, margin: int = 0) -> Tensor:
        reached = trimmed(within_reach(inputs[:, RECENT_FIRE, None] > 0, self.reach), margin)
        return torch.where(
            reached, self.near_fire(inputs, margin), self.background[_sensor(inputs), :, None, None]
        )


def _sensor(inputs: Tensor) -> Tensor:
    return (inputs[:, IS_VIIRS, 0, 0] > 0.5).long()


def calibrate(logits: Tensor, extra_satellites: Tensor, parameters: Tensor) -> Tensor:
    """A smooth, rising map of logits, with two slopes and two offsets. All zeros change nothing."""
    log_low_slope, log_high_slope, offset, per_satellite = parameters.unbind(-1)
    low, high = log_low_slope.exp(), log_high_slope.exp()
    bent = low * (logits - BEND) + (high - low) * softplus(logits - BEND) + BEND
    return bent + offset + per_satellite * extra_satellites


def within_reach(fire: Tensor, reach: int) -> Tensor:
    """Cells no farther than `reach` from fire, by a squared-distance transform along each axis in turn."""
    too_far = reach**2 + 1
    squared = (~fire).to(torch.int16, memory_format=torch.contiguous_format) * too_far
    for axis, padding in ((-1, (reach, reach)), (-2, (0, 0, reach, reach))):
        padded, length = pad(squared, padding, value=too_far), squared.shape[axis]
        for step in range(1, reach + 1):
            nearer = torch.minimum(
                padded.narrow(axis, reach - step, length), padded.narrow(axis, reach + step, length)
            )
            squared = torch.minimum(squared, nearer.add_(step**2))
    return squared < too_far
