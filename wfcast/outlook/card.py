"""The card of an outlook model, the five architectures and their two sizes."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from wfcast.days import parse_period
from wfcast.models.bundle import OUTLOOK, Card
from wfcast.models.departure import Departure
from wfcast.models.televit import TeleViT
from wfcast.models.unet_plus_plus import UNetPlusPlus
from wfcast.outlook.channels import channel_names

UNET = "unet++"
# What each architecture sees beside the local patch.
ARCHITECTURES: dict[str, tuple[str, ...]] = {
    "televit": ("global", "indices"),
    "televit-indices": ("indices",),
    "televit-global": ("global",),
    "vit": (),
    UNET: (),
}
MONTHS = 10

# Patches, their overlap and the view are in cells. Index tokens are (indices, months).
PRESETS: dict[str, dict[str, Any]] = {
    "small": {
        "patch": 32,
        "overlap": 12,
        "view": [36, 72],
        "tokens": {"local": [8, 8], "global": [6, 6], "indices": [1, MONTHS]},
        "encoder": {"width": 32, "depth": 2, "heads": 2, "balanced": True},
        "head": "smooth",
        "unet": {"widths": [8, 16, 32], "convolutions": 1},
    },
    "paper": {
        "patch": 80,
        "overlap": 8,
        "view": [180, 360],
        "tokens": {"local": [16, 16], "global": [30, 30], "indices": [1, 1]},
        "encoder": {"width": 768, "depth": 8, "heads": 12},
        "head": "class",
        "unet": {"widths": [32, 64, 128, 256, 512], "convolutions": 2},
    },
}


@dataclass(frozen=True)
class Variable:
    """One input, with its statistics from the training years. Of fire, `spread` is the size of a small one."""

    name: str
    unit: str = ""
    # Days from the end of a period until its value may be used.
    latency: int = 0
    logarithmic: bool = False
    mean: float = 0.0
    spread: float = 1.0


@dataclass(kw_only=True)
class OutlookCard(Card):
    kind: str = OUTLOOK
    preset: str
    sizes: dict[str, Any]
    leads: list[int]
    # Keyword arguments of the calendar; the grid's shape, transform and CRS; the view's too.
    calendar: dict[str, Any]
    grid: dict[str, Any]
    view_grid: dict[str, Any] | None = None
    # Variables by role: "fire" (the target, then any other that stands for recent fire), "drivers", "global" and
    # "indices".
    inputs: dict[str, list[dict[str, Any]]]
    channels: list[str]
    # Where "data", "global" and "indices" were read, if not from the cube itself.
    paths: dict[str, str] = field(default_factory=dict)
    # The rows of each fire variable's climatology, which is stored with the weights.
    climatology_rows: list[int] = field(default_factory=list)
    # The probability of fire in cells with none near them in the training years.
    background: float = 0.0
    # The share of the network's departure from climatology that held up in the validation years.
    trust: float = 1.0
    # By lead and forecast, the probability that gave the best F1 on the validation years.
    thresholds: dict[str, dict[str, float]] = field(default_factory=dict)

    def variables(self, role: str) -> list[Variable]:
        return [Variable(**stored) for stored in self.inputs[role]]

    def build(self) -> Departure:
        counts = len(self.channels), len(self.inputs["global"]), len(self.inputs["indices"])
        return _network(self.architecture, self.sizes, _shapes(self.sizes, *counts))


def example(architecture: str, preset: str = "small") -> tuple[Departure, tuple[Tensor, ...]]:
    """The network for a cube like SeasFire, with ten drivers and ten indices, and inputs for one patch."""
    sizes, sees = PRESETS[preset], ARCHITECTURES[architecture]
    channels = len(channel_names(["driver"] * 10))
    shapes = _shapes(sizes, channels, 11 * ("global" in sees), 10 * ("indices" in sees))
    return _network(architecture, sizes, shapes).eval(), tuple(
        torch.zeros(1, *shape) for shape in shapes.values()
    )


def _shapes(sizes: dict[str, Any], channels: int, in_view: int, indices: int) -> dict[str, tuple[int, ...]]:
    local = (channels, sizes["patch"], sizes["patch"])
    return {"local": local, "global": (in_view, *sizes["view"]), "indices": (2, indices, MONTHS)}


def _network(architecture: str, sizes: dict[str, Any], shapes: dict[str, tuple[int, ...]]) -> Departure:
    channels = shapes["local"][0]
    body: nn.Module
    if architecture == UNET:
        body = UNetPlusPlus(channels, **sizes["unet"])
    else:
        present = {name: shape for name, shape in shapes.items() if all(shape)}
        body = TeleViT(dict(present), sizes["tokens"], head=sizes["head"], **sizes["encoder"])
    return Departure(body, channels)


def days_used(card: OutlookCard, use: str) -> range:
    """The days of the training "period", or of its "validation"."""
    return parse_period(card.training[use].replace("..", ":"))
