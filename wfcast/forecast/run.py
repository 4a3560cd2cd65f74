"""What every kind of training is told, apart from its data and its architecture."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from wfcast.errors import WfcastError
from wfcast.forecast.fitting import CHECKPOINT, Schedule
from wfcast.models.bundle import Bundle, Card, save_bundle

# With only a time budget, the clock ends training.
ENDLESS = 10**6


@dataclass(frozen=True)
class Run:
    """Where the model goes, and how long it learns. None leaves a setting to the architecture."""

    out: Path
    device: torch.device
    seed: int = 0
    resume: bool = False
    epochs: int | None = None
    minutes: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    # Whether the user named `out`, and so chose to replace what is there.
    replaces: bool = True

    def __post_init__(self) -> None:
        if any(
            value is not None and not value > 0 for value in (self.epochs, self.minutes, self.learning_rate)
        ):
            raise WfcastError("--epochs, --minutes and --learning-rate must be above 0.")
        if self.batch_size is not None and self.batch_size < 2:
            raise WfcastError("--batch-size must be at least 2, for batch normalisation.")

    @property
    def name(self) -> str:
        return self.out.resolve().name

    @property
    def checkpoint(self) -> Path:
        return self.out / CHECKPOINT

    def save(self, network: nn.Module, card: Card) -> Bundle:
        return save_bundle(self.out, network, card, keep_earlier=not (self.replaces or self.resume))

    def schedule(self, usual: Schedule, most_epochs: int = ENDLESS) -> Schedule:
        return replace(
            usual,
            epochs=self.epochs or (most_epochs if self.minutes else usual.epochs),
            minutes=self.minutes,
            seed=self.seed,
            batch_size=self.batch_size or usual.batch_size,
            learning_rate=self.learning_rate or usual.learning_rate,
        )
