"""Running each method over a subject: the numbers of explanation.json, and the maps."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from wfcast.attribution.canvas import Canvas
from wfcast.attribution.gradcam import Activations, GradCam, choose_layer
from wfcast.attribution.gradients import ExpectedGradients, IntegratedGradients
from wfcast.attribution.groups import REACH
from wfcast.attribution.scene import Attribution, Scene
from wfcast.attribution.shapley import Shapley
from wfcast.attribution.subject import Blaze, Subject, Totals, ranked
from wfcast.errors import WfcastError
from wfcast.geo.grids import Cells
from wfcast.models.shallow import BoostedTrees

log = logging.getLogger(__name__)

CELLS, HEAT = "expected burning cells", "peak heat, with the hottest channel as 1"
DEFAULT_DRAWS, FEWEST_DRAWS, MOST_DRAWS = 32, 4, 4096
# Expected gradients from many references scatter far more than from one.
DRAWS_WITH_LAYERS = 128
STEPS = [2**power for power in range(4, 13)]
# Of prediction minus baseline; and of the prediction, what float32 blurs anyway.
COMPLETENESS, ROUNDING = 0.01, 1e-6


@dataclass(frozen=True)
class Method:
    name: str = "shapley"
    draws: int = DEFAULT_DRAWS
    seed: int = 0
    layer: str | None = None

    def __post_init__(self) -> None:
        if self.draws not in range(FEWEST_DRAWS, MOST_DRAWS + 1, 2):
            raise WfcastError(
                f"--draws must be from {FEWEST_DRAWS} to {MOST_DRAWS}, and even: they go in pairs."
            )

    def __call__(self, subject: Subject, canvas: Canvas) -> "Findings":
        if self.name != "shapley" and any(isinstance(network, BoostedTrees) for network in subject.networks):
            raise WfcastError(
                f"Boosted trees have no gradient, which {self.name} needs. Use --method shapley."
            )
        return METHODS[self.name](self, subject, canvas)


@dataclass
class Findings:
    summary: dict[str, Any]
    # The name of each map, and their values on some cells as (map, row, column).
    bands: list[str]
    read: Callable[[Cells], np.ndarray]
    blazes: list[Blaze]
    # The input group to show beside a map, if not the one of its name.
    beside: dict[str, str] = field(default_factory=dict)


def _shapley(method: Method, subject: Subject, canvas: Canvas) -> Findings:
    kernel = Shapley.plan(len(subject.groups), method.draws, method.seed)
    exact = kernel.joinings is None
    details = {"exact": exact, **({} if exact else {"draws": method.draws, "seed": method.seed})}
    return _findings(_add_up(kernel, subject, canvas), canvas, details)


def _expected_gradients(method: Method, subject: Subject, canvas: Canvas) -> Findings:
    totals = _add_up(ExpectedGradients.plan(method.draws, method.seed), subject, canvas)
    return _findings(totals, canvas, {"draws": method.draws, "seed": method.seed})


def _integrated_gradients(_method: Method, subject: Subject, canvas: Canvas) -> Findings:
    for steps in STEPS:
        totals = _add_up(IntegratedGradients(steps), subject, canvas)
        allowed = max(COMPLETENESS * abs(totals.prediction - subject.baseline), ROUNDING * totals.prediction)
        # Scenes' misses count without their signs, so that two errors cannot pass by cancelling.
        if totals.misses <= allowed:
            return _findings(totals, canvas, {"steps": steps})
        log.debug("%d steps miss by %.3g cells; trying more.", steps, totals.misses)
    raise WfcastError(
        f"Integrated gradients do not add up within {COMPLETENESS:.0%} after {STEPS[-1]} steps, because this "
        "model's forecast jumps. Use --method shapley."
    )


def _add_up(kernel: Callable[[Scene], Attribution], subject: Subject, canvas: Canvas) -> Totals:
    totals = Totals(subject)
    canvas.clear()
    for piece, part in subject.run([kernel] * len(subject.groupings)):
        totals.add(piece, part)
        canvas.add(subject.share * np.concatenate([part.maps, part.reach[None]]), piece.corner)
    return totals


def _findings(totals: Totals, canvas: Canvas, details: dict[str, Any]) -> Findings:
    subject, contributions = totals.subject, totals.contributions
    summary = {
        "prediction": totals.prediction,
        "baseline": subject.baseline,
        "unit": CELLS,
        "contributions": contributions,
        "completeness_error": sum(contributions.values()) - (totals.prediction - subject.baseline),
        **details,
    }
    if totals.standard_errors:
        summary["standard_errors"] = totals.standard_errors
    if totals.by_channel:
        summary["inputs"] = ranked({name: value for name, value in totals.by_channel.items() if value})
    bands = [*subject.groups, REACH] if subject.has_reach else list(subject.groups)
    return Findings(summary, bands, lambda cells: canvas.read(len(bands), cells), totals.blazes)


@dataclass
class Channels:
    """What the scenes show of one model's layer."""

    first_band: int
    gradient: Any = 0.0
    dependence: Any = 0.0
    lowest: Any = 0.0
    highest: Any = 0.0

    def add(self, part: Activations) -> None:
        self.gradient += part.gradient
        self.dependence += part.dependence
        self.lowest = np.minimum(self.lowest, part.maps.min(axis=(1, 2)))
        self.highest = np.maximum(self.highest, part.maps.max(axis=(1, 2)))


def _grad_cam(method: Method, subject: Subject, canvas: Canvas) -> Findings:
    """An ensemble's layers count as one, with all their channels."""
    layers = [choose_layer(network, method.layer) for network in subject.networks]
    members: dict[int, Channels] = {}
    blazes = []
    for piece, part in subject.run([GradCam(layer) for layer in layers]):
        channels = members.setdefault(
            piece.member, Channels(sum(len(of.gradient) for of in members.values()))
        )
        channels.add(part)
        canvas.add(part.maps, piece.corner, channels.first_band)
        blazes.append(Blaze.of(piece, part.forecast))
    gradient, lowest, highest = np.concatenate(
        [np.zeros((3, 0)), *([of.gradient, of.lowest, of.highest] for of in members.values())], axis=1
    )
    weights = gradient * subject.share / subject.cells
    reads = dict(named for member, of in members.items() for named in _channel_names(subject, member, of))

    def read(cells: Cells) -> np.ndarray:
        maps = np.empty((1 + len(weights), *(side.stop - side.start for side in cells)), np.float32)
        np.multiply(canvas.read(len(weights), cells), weights.astype(np.float32)[:, None, None], out=maps[1:])
        maps[0] = maps[1:].sum(axis=0)
        return np.maximum(maps, 0, out=maps)

    # Peaks rank the channels. Sums would favour one that is a little warm everywhere, and so says nothing.
    peaks = np.abs(np.maximum(lowest * weights, highest * weights))
    summary = {
        "prediction": subject.prediction(blazes),
        "baseline": subject.baseline,
        "unit": HEAT,
        "contributions": ranked(
            dict(zip(reads, (peaks / (peaks.max(initial=0) or 1)).tolist(), strict=True))
        ),
        "layer": ", ".join(dict.fromkeys(layers)),
        "channel_weights": dict(zip(reads, weights.tolist(), strict=True)),
    }
    return Findings(summary, ["All channels", *reads], read, blazes, reads)


def _channel_names(subject: Subject, member: int, channels: Channels) -> Iterator[tuple[str, str]]:
    """Each channel's name, and the group of inputs that it depends on most."""
    prefix = f"Model {member + 1}, channel" if len(subject.groupings) > 1 else "Channel"
    for number, changes in enumerate(channels.dependence.T):
        group = subject.groups[changes.argmax()] if changes.any() else ""
        yield (
            f"{prefix} {number}: " + (f"mostly {group[0].lower()}{group[1:]}" if group else "constant"),
            group,
        )


METHODS: dict[str, Callable[[Method, Subject, Canvas], Findings]] = {
    "shapley": _shapley,
    "gradient-shap": _expected_gradients,
    "ig": _integrated_gradients,
    "gradcam": _grad_cam,
}
