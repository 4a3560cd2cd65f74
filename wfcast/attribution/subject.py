"""What is explained, whatever it comes from, and the sum of its scenes' attributions."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from odc.geo.geobox import GeoBox
from torch import nn

from wfcast.attribution.groups import REACH, Grouping
from wfcast.attribution.scene import Attribution, Scene
from wfcast.forecast.inference import ACCELERATOR_BATCH_CELLS, CPU_BATCH_CELLS, arithmetic
from wfcast.models.devices import shrinking
from wfcast.parallel import run_tasks
from wfcast.progress import track

Result = TypeVar("Result")


class Piece(Protocol):
    """One model on one window: light enough to hand to a worker, which then builds the scene."""

    @property
    def member(self) -> int:
        """Which model of the ensemble."""

    @property
    def corner(self) -> tuple[int, int]:
        """The row and column of the scene's first cell on the subject's grid."""

    @property
    def baseline(self) -> float:
        """The expected burning cells among the counted ones, at the baseline."""

    def ready(self) -> "Piece":
        """With no more data than its own window needs."""

    def scene(self) -> Scene: ...


@dataclass
class Subject:
    grid: GeoBox
    groups: tuple[str, ...]
    # One for each model of the ensemble.
    groupings: Sequence[Grouping]
    networks: Sequence[nn.Module]
    # Which cells of a part of the grid are explained.
    counted: Callable[[GeoBox], np.ndarray]
    pieces: list[Piece] = field(default_factory=list)
    cells: int = 0
    # Expected burning cells in no piece, which no input changes.
    beyond: float = 0.0
    scheduler: str | None = None
    threads: int = 1

    @property
    def share(self) -> float:
        """An ensemble's forecast is the mean of its members', and so is its explanation."""
        return 1 / len(self.groupings)

    @property
    def baseline(self) -> float:
        return self.beyond + self.share * sum(piece.baseline for piece in self.pieces)

    def run(self, methods: Sequence[Callable[[Scene], Result]]) -> Iterator[tuple[Piece, Result]]:
        """Apply each member's method to its pieces. Only a few scenes are in memory at once."""
        tasks = (partial(_run, methods[piece.member], piece.ready()) for piece in self.pieces)
        results = run_tasks(tasks, self.scheduler, self.threads)
        return zip(track(self.pieces, "Explaining"), results, strict=True)


def _run(method: Callable[[Scene], Result], piece: Piece) -> Result:
    scene = piece.scene()
    device = scene.inputs.device
    budget = CPU_BATCH_CELLS if device.type == "cpu" else ACCELERATOR_BATCH_CELLS
    with arithmetic(device, "float32"):
        most = max(budget // scene.counted.numel(), 1)
        return shrinking(lambda size: method(scene.in_batches_of(size)), most)[0]


def membership(grouping: Grouping, groups: Sequence[str]) -> torch.Tensor:
    return torch.tensor([[owner == group for owner in grouping.values()] for group in groups]).float()


class Blaze(NamedTuple):
    """Where a scene's forecast peaks, and the expected burning cells that the scene holds."""

    expected: float
    row: int
    col: int

    @classmethod
    def of(cls, piece: Piece, forecast: np.ndarray) -> "Blaze":
        row, col = np.add(np.unravel_index(forecast.argmax(), forecast.shape), piece.corner).tolist()
        return cls(float(forecast.sum(dtype=float)), row, col)


@dataclass
class Totals:
    subject: Subject
    # What the reach mask adds to the baseline, and how far the groups' sums miss the rest, scene by scene.
    reach: float = 0.0
    misses: float = 0.0
    by_group: Any = 0.0
    by_channel: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    deviations: Any = None
    blazes: list[Blaze] = field(default_factory=list)

    def add(self, piece: Piece, part: Attribution) -> None:
        share, blaze = self.subject.share, Blaze.of(piece, part.forecast)
        self.blazes.append(blaze)
        self.reach += share * (part.start - piece.baseline)
        self.misses += share * abs(part.by_group.sum() - (blaze.expected - part.start))
        self.by_group += share * part.by_group
        if part.by_channel is not None:
            for channel, value in zip(self.subject.groupings[piece.member], part.by_channel, strict=True):
                self.by_channel[channel] += share * float(value)
        if part.deviations is not None:
            # Every scene uses the same draws, so their errors add up before they are squared.
            self.deviations = share * part.deviations + (0 if self.deviations is None else self.deviations)

    @property
    def prediction(self) -> float:
        return self.subject.beyond + self.subject.share * sum(blaze.expected for blaze in self.blazes)

    @property
    def contributions(self) -> dict[str, float]:
        return ranked(self._named(self.by_group) | {REACH: float(self.reach)})

    @property
    def standard_errors(self) -> dict[str, float] | None:
        return None if self.deviations is None else self._named(np.linalg.norm(self.deviations, axis=0))

    def _named(self, values: Any) -> dict[str, float]:
        groups = self.subject.groups
        return dict(zip(groups, np.broadcast_to(values, len(groups)).tolist(), strict=True))


def ranked(values: dict[str, float]) -> dict[str, float]:
    return dict(sorted(values.items(), key=lambda item: -abs(item[1])))
