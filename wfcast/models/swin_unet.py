"""Swin-UNet: a U of transformer blocks that attend within small, alternately shifted panes."""

import torch
from torch import Tensor, nn

from wfcast.models.blocks import Join, UShape, conv, logit_head, scaled
from wfcast.models.unets import WindowedU
from wfcast.models.windows import WINDOW

PATCH = 2
# By level, from fine to coarse. A pane is what Swin calls a window.
HEADS, PANES = (4, 8, 8, 8), (4, 2, 2, 2)


class SwinBlock(nn.Module):
    offsets: Tensor
    barred: Tensor

    def __init__(self, width: int, side: int, heads: int, pane: int, shift: int, hidden: int) -> None:
        super().__init__()
        self.heads, self.width = heads, width
        self.norm, self.qkv, self.mix = (
            nn.LayerNorm(width),
            nn.Linear(width, 3 * width),
            nn.Linear(width, width),
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)
        )
        self.pane, self.shift = pane, shift
        self.offset_bias = nn.Parameter(torch.zeros(heads, (2 * pane - 1) ** 2))

        within = torch.cartesian_prod(torch.arange(pane), torch.arange(pane))
        down, right = (within[:, None] - within + pane - 1).unbind(-1)
        self.register_buffer("offsets", down * (2 * pane - 1) + right, persistent=False)
        # Shifting wraps tokens around the edge, and those must not meet their false neighbours.
        wrapped = (torch.arange(side) >= side - shift).long()
        origin = self._panes((2 * wrapped[:, None] + wrapped)[None, :, :, None])[0]
        self.register_buffer("barred", torch.where(origin == origin.mT, 0.0, -100.0), persistent=False)

    def _panes(self, tokens: Tensor) -> Tensor:
        """(image, row, column, feature) as (image, pane, token, feature)."""
        split = tokens.unflatten(2, (-1, self.pane)).unflatten(1, (-1, self.pane))
        return split.transpose(2, 3).flatten(3, 4).flatten(1, 2)

    def _attend(self, tokens: Tensor) -> Tensor:
        across = tokens.shape[1] // self.pane
        panes = self._panes(tokens.roll((-self.shift,) * 2, (1, 2)) if self.shift else tokens)
        query, key, value = self.qkv(panes).unflatten(-1, (3, self.heads, -1)).permute(3, 0, 1, 4, 2, 5)
        bias = self.offset_bias[:, self.offsets] + self.barred[:, None]
        attention = (query @ key.mT * query.shape[-1] ** -0.5 + bias).softmax(-1)
        mixed = self.mix((attention @ value).transpose(2, 3).flatten(3))
        whole = mixed.reshape(-1, across, across, self.pane, self.pane, self.width).transpose(2, 3)
        whole = whole.reshape(tokens.shape)
        return whole.roll((self.shift,) * 2, (1, 2)) if self.shift else whole

    def forward(self, features: Tensor) -> Tensor:
        tokens = features.permute(0, 2, 3, 1)
        tokens = tokens + self._attend(self.norm(tokens))
        return (tokens + self.mlp(tokens)).permute(0, 3, 1, 2)


class Positions(nn.Module):
    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.learned = nn.Parameter(0.02 * torch.randn(1, width, side, side))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.learned.to(features.dtype)


class SwinUNet(WindowedU):
    def __init__(self, channels: int, leads: int, scale: float = 1) -> None:
        first, width, hidden = scaled(scale, 16, 128, 512)

        def pair(level: int) -> list[SwinBlock]:
            side, pane = WINDOW // PATCH >> level, PANES[level]
            shifts = 0, pane // 2 if side > pane else 0
            return [SwinBlock(width << level, side, HEADS[level], pane, shift, hidden) for shift in shifts]

        # Merging and expanding patches are linear maps of 2×2 tokens, which is what these convolutions are.
        def expanding(inputs: int) -> nn.ConvTranspose2d:
            return nn.ConvTranspose2d(inputs, inputs // 2, 2, 2, bias=False)

        embedding = (
            conv(channels, first),
            nn.Conv2d(first, width, PATCH, PATCH),
            Positions(width, WINDOW // PATCH),
        )
        encoders, joins = [nn.Sequential(*embedding, *pair(0))], []
        for level in range(len(HEADS) - 1):
            fine, coarse = width << level, 2 * width << level
            encoders.append(nn.Sequential(nn.Conv2d(fine, coarse, 2, 2, bias=False), *pair(level + 1)))
            joins.append(Join(nn.Sequential(conv(coarse, fine, 1), *pair(level)), expanding(coarse)))
        head = nn.Sequential(expanding(width), logit_head(width // 2, leads))
        super().__init__(UShape(encoders, joins[::-1]), head)
