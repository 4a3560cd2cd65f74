"""What is explained, whatever it comes from, and the sum of its scenes' attributions."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from odc.geo.geobox import GeoBox
from scipy.ndimage import gaussian_filter
from torch import nn

from wfcast.attribution.groups import REACH, Grouping
from wfcast.attribution.scene import Attribution, Scene
from wfcast.forecast.inference import ACCELERATOR_BATCH_CELLS, arithmetic, core_pool
from wfcast.models.devices import shrinking
from wfcast.models.windows import STEP, WINDOW, Windowed
from wfcast.parallel import run_tasks
from wfcast.progress import track

Result = TypeVar("Result")

BLAZE_CELLS = 20
# Fewer than a forecast's, because a gradient keeps every layer's values.
CPU_BATCH_CELLS = 20_000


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
    # Whether the forecast is the background rate beyond the reach of fire.
    has_reach: bool = True
    on_cpu: bool = False
    shows_progress: bool = False

    @property
    def share(self) -> float:
        """An ensemble's forecast is the mean of its members', and so is its explanation."""
        return 1 / len(self.groupings)

    @property
    def baseline(self) -> float:
        return self.beyond + self.share * sum(piece.baseline for piece in self.pieces)

    def prediction(self, blazes: Sequence["Blaze"]) -> float:
        return self.beyond + self.share * sum(blaze.expected for blaze in blazes)

    def run(self, methods: Sequence[Callable[[Scene], Result]]) -> Iterator[tuple[Piece, Result]]:
        """Apply each member's method to its pieces. Only a few scenes are in memory at once."""
        threads = (
            torch.get_num_threads() if self.on_cpu and len(self.pieces) > 1 and not self.scheduler else 1
        )
        run = _run if threads == 1 else _run_on_one_core
        tasks = (partial(run, methods[piece.member], piece.ready()) for piece in self.pieces)
        pieces = track(self.pieces, "Explaining") if self.shows_progress else self.pieces
        return zip(pieces, run_tasks(tasks, self.scheduler, threads), strict=True)


def _run_on_one_core(method: Callable[[Scene], Result], piece: Piece) -> Result:
    return core_pool().submit(_run, method, piece).result()


def _run(method: Callable[[Scene], Result], piece: Piece) -> Result:
    scene = piece.scene()
    device = scene.inputs.device
    budget = CPU_BATCH_CELLS if device.type == "cpu" else ACCELERATOR_BATCH_CELLS
    with arithmetic(device, "float32"):
        overlap = (WINDOW // STEP) ** 2 if isinstance(scene.network, Windowed) else 1
        most = max(budget // (overlap * scene.counted.numel()), 1)
        return shrinking(lambda size: method(scene.in_batches_of(size)), most)[0]


class Blaze(NamedTuple):
    """The expected burning cells that a scene holds, and where they lie thickest."""

    expected: float
    row: int
    col: int

    @classmethod
    def of(cls, piece: Piece, forecast: np.ndarray) -> "Blaze":
        densest = gaussian_filter(forecast, BLAZE_CELLS, mode="constant", truncate=2).argmax()
        row, col = np.add(np.unravel_index(densest, forecast.shape), piece.corner).tolist()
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
        reach = part.reach.sum(dtype=float)
        self.reach += share * reach
        self.misses += share * abs(piece.baseline + reach + part.by_group.sum() - blaze.expected)
        self.by_group += share * part.by_group
        if part.by_channel is not None:
            for channel, value in zip(self.subject.groupings[piece.member], part.by_channel, strict=True):
                self.by_channel[channel] += share * float(value)
        if part.deviations is not None:
            # Every scene uses the same draws, so their errors add up before they are squared.
            self.deviations = share * part.deviations + (0 if self.deviations is None else self.deviations)

    @property
    def prediction(self) -> float:
        return self.subject.prediction(self.blazes)

    @property
    def contributions(self) -> dict[str, float]:
        return ranked(
            self._named(self.by_group) | ({REACH: float(self.reach)} if self.subject.has_reach else {})
        )

    @property
    def standard_errors(self) -> dict[str, float] | None:
        return None if self.deviations is None else self._named(np.linalg.norm(self.deviations, axis=0))

    def _named(self, values: Any) -> dict[str, float]:
        groups = self.subject.groups
        return dict(zip(groups, np.broadcast_to(values, len(groups)).tolist(), strict=True))


def ranked(values: dict[str, float]) -> dict[str, float]:
    return dict(sorted(values.items(), key=lambda item: -abs(item[1])))
