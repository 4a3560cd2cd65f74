"""A network with its calibration, reach and background rate: inputs in, the map's probabilities out."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from wfcast.errors import WfcastError
from wfcast.models.spread_net import SpreadNet

ARCHITECTURES = {"spread-net": SpreadNet}
# The input channels that the forecaster reads itself.
RECENT_FIRE, IS_VIIRS, EXTRA_SATELLITES = range(3)
# The calibrator's slope changes around this logit, a probability of 5%.
BEND = -3.0


class Forecaster(nn.Module):
    """Farther than `reach` cells from any recent fire, the output is exactly the background rate."""

    # Both are indexed by (is VIIRS, lead).
    calibration: Tensor
    background: Tensor

    def __init__(self, architecture: str, channels: int, leads: int, reach: int, **settings: Any) -> None:
        super().__init__()
        if architecture not in ARCHITECTURES:
            raise WfcastError(
                f"{architecture!r} is not an architecture. Choose from {', '.join(ARCHITECTURES)}."
            )
        self.network = ARCHITECTURES[architecture](channels, leads, **settings)
        self.leads, self.reach = leads, reach
        self.halo = max(self.network.halo, reach)
        self.register_buffer("calibration", torch.zeros(2, leads, 4))
        self.register_buffer("background", torch.full((2, leads), 1e-5))

    def forward(self, inputs: Tensor) -> Tensor:
        logits = self.network(inputs).float()
        sensor = (inputs[:, IS_VIIRS, 0, 0] > 0.5).long()
        calibrated = calibrate(
            logits, inputs[:, EXTRA_SATELLITES, None], self.calibration[sensor, :, None, None]
        )
        near_fire = within_reach(inputs[:, RECENT_FIRE, None] > 0, self.reach)
        return torch.where(near_fire, calibrated.sigmoid(), self.background[sensor, :, None, None])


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
