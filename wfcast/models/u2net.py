"""U²-Net: a U of residual U-blocks, with or without attention gates in both."""

import torch
from torch import Tensor, nn

from wfcast.models.blocks import AttentionGate, Join, UShape, conv_block, logit_head, pooled, resized, scaled
from wfcast.models.windows import Windowed

# Each stage's (levels, inner width, outer width). DILATED stands for four levels that dilate and never pool.
DILATED = 0
ENCODERS = ((7, 32, 64), (6, 32, 128), (5, 64, 256), (4, 128, 512), (DILATED, 256, 512), (DILATED, 256, 512))
DECODERS = ((DILATED, 256, 512), (4, 128, 256), (5, 64, 128), (6, 32, 64), (7, 16, 64))


class ResidualU(nn.Module):
    def __init__(self, inputs: int, levels: int, inner: int, outputs: int, gated: bool) -> None:
        super().__init__()
        dilations = [1, 2, 4, 8] if levels == DILATED else [1] * (levels - 1) + [2]
        widths = [outputs] + [inner] * (len(dilations) - 1)
        *down, bottom = (
            conv_block(width, inner, dilation=by) for width, by in zip(widths, dilations, strict=True)
        )
        joins = [
            Join(
                conv_block(2 * inner, width, dilation=by), gate=AttentionGate(inner, inner) if gated else None
            )
            for width, by in zip(widths[-2::-1], dilations[-2::-1], strict=True)
        ]
        self.entry = conv_block(inputs, outputs)
        self.body = UShape([*(down if levels == DILATED else pooled(*down)), bottom], joins)

    def forward(self, features: Tensor) -> Tensor:
        entered = self.entry(features)
        return self.body(entered)[-1] + entered


class U2Net(Windowed):
    gated = False

    def __init__(self, channels: int, leads: int, scale: float = 1) -> None:
        super().__init__()
        encoders, skipped = [], [channels]
        for levels, *widths in ENCODERS:
            inner, outer = scaled(scale, *widths)
            encoders.append(ResidualU(skipped[-1], levels, inner, outer, self.gated))
            skipped.append(outer)
        joins, decoded = [], [skipped.pop()]
        for levels, *widths in DECODERS:
            (inner, outer), skip = scaled(scale, *widths), skipped.pop()
            gate = AttentionGate(skip, decoded[-1]) if self.gated else None
            joins.append(Join(ResidualU(decoded[-1] + skip, levels, inner, outer, self.gated), gate=gate))
            decoded.append(outer)
        self.body = UShape(pooled(*encoders), joins)
        self.sides = nn.ModuleList(logit_head(width, leads, 3) for width in decoded)
        self.fuse = nn.Conv2d(len(decoded) * leads, leads, 1)
        # It starts as the finest side output, which is the first to learn where fire is.
        nn.init.zeros_(self.fuse.get_parameter("bias"))
        nn.init.zeros_(self.fuse.weight).data[:, -leads:, 0, 0] = torch.eye(leads)

    def outputs(self, windows: Tensor) -> list[Tensor]:
        levels = zip(self.sides, self.body(windows), strict=True)
        sides = [resized(side(features), windows) for side, features in levels]
        return [self.fuse(torch.cat(sides, 1)), *sides]


class AttentionU2Net(U2Net):
    gated = True
