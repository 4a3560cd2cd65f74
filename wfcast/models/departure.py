"""An outlook's network: climatology, plus a learned departure from it."""

import torch
from torch import Tensor, nn

# Standardised inputs are cut off here, so that one wild value cannot sway a whole patch.
WILDEST = 8.0


class Departure(nn.Module):
    """Logits of fire as (batch, row, column). The first local channel is the logit of climatology.

    The departure has two parts: a small network reads each cell's own channels, and the `body` reads the patch and
    its context. Both start at nothing, so an untrained model is climatology.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, body: nn.Module, channels: int, hidden: int = 48) -> None:
        super().__init__()
        self.body = body
        last = nn.Linear(hidden, 1)
        for weights in last.parameters():
            nn.init.zeros_(weights)
        self.cell = nn.Sequential(
            nn.Linear(channels, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), last
        )
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))

    def standardise(self, values: Tensor, axis: int) -> Tensor:
        """`axis` is that of the channels."""
        standard = (values.movedim(axis, -1) - self.mean).div_(self.spread)
        return standard.clamp_(-WILDEST, WILDEST).movedim(-1, axis)

    def by_cell(self, cells: Tensor) -> Tensor:
        """The logit from a cell's own channels, which are the last axis."""
        return cells[..., 0] + self.cell(self.standardise(cells, -1))[..., 0]

    def added(self, local: Tensor, view: Tensor, indices: Tensor) -> Tensor:
        return self.body(self.standardise(local, 1), view, indices).float()

    def forward(self, local: Tensor, view: Tensor, indices: Tensor) -> Tensor:
        return self.by_cell(local.movedim(1, -1)) + self.added(local, view, indices)
