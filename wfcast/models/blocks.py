"""Building blocks that the architectures share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

# The logit that every network starts from: fire is rare from the first step.
RARE = -5.0
# Keras's default, which the published networks use.
LEAK = 0.3


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=False)


def normed_conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, kernel, stride), nn.BatchNorm2d(outputs))


def conv_block(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    convolution = conv(inputs, outputs, kernel, stride, dilation)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def logit_head(inputs: int, leads: int, kernel: int = 1) -> nn.Conv2d:
    head = nn.Conv2d(inputs, leads, kernel, padding=kernel // 2)
    nn.init.constant_(head.get_parameter("bias"), RARE)
    return head


def scaled(scale: float, *widths: int) -> list[int]:
    return [max(round(width * scale), 1) for width in widths]


def trimmed(planes: Tensor, margin: int) -> Tensor:
    return planes[..., margin:-margin, margin:-margin] if margin else planes


def resized(features: Tensor, like: Tensor) -> Tensor:
    same = features.shape[-2:] == like.shape[-2:]
    return features if same else interpolate(features, like.shape[-2:], mode="bilinear")


class Residual(nn.Module):
    def __init__(self, path: Sequence[nn.Module], shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.path, self.shortcut = nn.Sequential(*path), shortcut or nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return self.path(features) + self.shortcut(features)


class AttentionGate(nn.Module):
    """Oktay's additive gate: the coarser features decide how much of each cell a skip connection passes."""

    def __init__(self, skipped: int, gating: int) -> None:
        super().__init__()
        inner = max(skipped // 2, 1)
        self.from_skip, self.from_gate = normed_conv(skipped, inner), normed_conv(gating, inner)
        self.share = normed_conv(inner, 1)

    def forward(self, skip: Tensor, gate: Tensor) -> Tensor:
        return skip * self.share((self.from_skip(skip) + self.from_gate(gate)).relu_()).sigmoid()


class Join(nn.Module):
    """A decoder's step: enlarge the coarser features, by `up` or else bilinearly, and mix in the skipped ones."""

    def __init__(self, block: nn.Module, up: nn.Module | None = None, gate: AttentionGate | None = None):
        super().__init__()
        self.up, self.gate, self.block = up or nn.Identity(), gate, block

    def forward(self, coarser: Tensor, skip: Tensor) -> Tensor:
        enlarged = resized(self.up(coarser), skip)
        return self.block(torch.cat([enlarged, self.gate(skip, enlarged) if self.gate else skip], 1))


class UShape(nn.Module):
    """Encoders from fine to coarse, and joins back. It returns the bottom's features, then each join's."""

    def __init__(self, encoders: Sequence[nn.Module], joins: Sequence[Join]) -> None:
        super().__init__()
        self.encoders, self.joins = nn.ModuleList(encoders), nn.ModuleList(joins)

    def forward(self, features: Tensor) -> list[Tensor]:
        skips = []
        for encoder in self.encoders:
            skips.append(features := encoder(features))
        levels = [skips.pop()]
        for join in self.joins:
            levels.append(join(levels[-1], skips.pop()))
        return levels


def pooled(*blocks: nn.Module) -> list[nn.Module]:
    """The blocks, each but the first on half the side of the one before."""
    return [blocks[0], *(nn.Sequential(nn.MaxPool2d(2), block) for block in blocks[1:])]


def fold_batch_norms(network: nn.Module) -> None:
    """Merge each batch norm into the convolution before it. The network can then only predict."""
    for block in network.eval().modules():
        if isinstance(block, nn.Sequential) and len(block) > 1:
            convolution, norm = block[0], block[1]
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                block[0], block[1] = torch.nn.utils.fuse_conv_bn_eval(convolution, norm), nn.Identity()
