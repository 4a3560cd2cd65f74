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
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("spread", torch.ones(channels, 1, 1))

    def standardise(self, local: Tensor) -> Tensor:
        return (local - self.mean).div_(self.spread).clamp_(-WILDEST, WILDEST)

    def parts(self, local: Tensor, view: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
        """The logit from each cell's own channels, and what the body adds to it."""
        standard = self.standardise(local)
        by_cell = local[:, 0] + self.cell(standard.permute(0, 2, 3, 1))[..., 0]
        return by_cell, self.body(standard, view, indices).float()

    def forward(self, local: Tensor, view: Tensor, indices: Tensor) -> Tensor:
        return torch.add(*self.parts(local, view, indices))
