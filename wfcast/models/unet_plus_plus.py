"""U-Net++ (Zhou et al. 2020): a U-Net whose skip paths are themselves nested decoders."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

from wfcast.models.blocks import conv_block


def _node(inputs: int, outputs: int, convolutions: int) -> nn.Sequential:
    return nn.Sequential(*(conv_block(outputs if at else inputs, outputs) for at in range(convolutions)))


class UNetPlusPlus(nn.Module):
    """A value for each cell of the patch, from the patch alone."""

    def __init__(self, channels: int, widths: Sequence[int], convolutions: int) -> None:
        super().__init__()
        self.stem = conv_block(channels, widths[0], kernel=1)
        self.down = nn.ModuleList(
            _node(before, width, convolutions)
            for before, width in zip([widths[0], *widths], widths, strict=False)
        )
        # A node sees all the earlier ones of its level, and the latest of the level below.
        self.across = nn.ModuleDict(
            {
                f"{level}-{step}": _node(
                    step * widths[level] + widths[level + 1], widths[level], convolutions
                )
                for level in range(len(widths) - 1)
                for step in range(1, len(widths) - level)
            }
        )
        self.decode = nn.Conv2d(widths[0], 1, 1)
        for weights in self.decode.parameters():
            nn.init.zeros_(weights)

    def forward(self, local: Tensor, _view: Tensor, _indices: Tensor) -> Tensor:
        levels: list[list[Tensor]] = []
        for depth, down in enumerate(self.down):
            levels.append([down(max_pool2d(levels[-1][0], 2) if levels else self.stem(local))])
            for level in reversed(range(depth)):
                below = interpolate(levels[level + 1][-1], scale_factor=2)
                levels[level].append(
                    self.across[f"{level}-{depth - level}"](torch.cat([*levels[level], below], 1))
                )
        return self.decode(levels[0][-1])[:, 0]
