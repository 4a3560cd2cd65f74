"""The next-day architectures by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wfcast.arguments import check_choice
from wfcast.errors import WfcastError
from wfcast.models.autoencoders import Autoencoder, ResNet
from wfcast.models.shallow import BoostedTrees, LogisticRegression
from wfcast.models.spread_net import SpreadNet
from wfcast.models.swin_unet import SwinUNet
from wfcast.models.u2net import AttentionU2Net, U2Net
from wfcast.models.unets import AttentionUNet, ResUNet, UNet

SMALL = {"scale": 0.25}


@dataclass(frozen=True)
class Architecture:
    # (channels, leads, **settings) to a module with a `stride` and a `halo`.
    build: Callable[..., Any]
    description: str
    learning_rate: float = 4e-3
    # How much more a burning cell counts in a benchmark's loss, as the architecture's paper has it.
    fire_weight: float = 3
    # Whether `build` takes a `scale` for its widths.
    scalable: bool = True


ARCHITECTURES = {
    "spread-net": Architecture(SpreadNet, "The built-in model's small U-Net", scalable=False),
    "autoencoder": Architecture(Autoencoder, "Residual autoencoder (Huot et al.)"),
    "resnet": Architecture(ResNet, "ResNet-50 with the autoencoder's decoder", 5e-4),
    "unet": Architecture(UNet, "U-Net of separable convolutions", 1e-2, fire_weight=2),
    "swin-unet": Architecture(SwinUNet, "U-Net of shifted-window transformers", 5e-4, fire_weight=4),
    "attention-unet": Architecture(AttentionUNet, "U-Net with attention gates", 2e-3),
    "resunet": Architecture(ResUNet, "U-Net of residual units", 2e-3),
    "u2net": Architecture(U2Net, "U-Net of nested U-blocks", 2e-3),
    "attention-u2net": Architecture(AttentionU2Net, "The same, gated inside and outside the blocks", 2e-3),
    "logistic-regression": Architecture(LogisticRegression, "Baseline on 3×3 cells", 2e-2, scalable=False),
    "boosted-trees": Architecture(
        BoostedTrees, "Baseline on means over up to 15×15 cells", 0.1, scalable=False
    ),
}


def architecture_named(name: str) -> Architecture:
    if name not in ARCHITECTURES:
        raise WfcastError(f"{name!r} is not an architecture. Choose from {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]


def preset_settings(name: str, preset: str | None) -> dict[str, Any]:
    small = check_choice("preset", preset or "paper", ("paper", "small")) == "small"
    return dict(SMALL) if small and architecture_named(name).scalable else {}
