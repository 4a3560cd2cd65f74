"""The published convolutional U-Nets: separable, attention-gated and residual."""

from itertools import pairwise

from torch import Tensor, nn

from wfcast.models.blocks import (
    RARE,
    AttentionGate,
    Join,
    Residual,
    UShape,
    conv,
    conv_block,
    logit_head,
    normed_conv,
    pooled,
    scaled,
)
from wfcast.models.windows import Windowed

DROPOUT = 0.1


class WindowedU(Windowed):
    cached_windows = 28

    def __init__(self, body: UShape, head: nn.Module) -> None:
        super().__init__()
        self.body, self.head = body, head

    def outputs(self, windows: Tensor) -> list[Tensor]:
        return [self.head(self.body(windows)[-1])]


def _separable_pair(inputs: int, outputs: int) -> nn.Sequential:
    def depthwise(width: int) -> nn.Conv2d:
        return nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False)

    path = (
        depthwise(inputs),
        conv_block(inputs, outputs, 1),
        depthwise(outputs),
        normed_conv(outputs, outputs),
    )
    return nn.Sequential(Residual(path, normed_conv(inputs, outputs)), nn.ReLU(True), nn.Dropout2d(DROPOUT))


class UNet(WindowedU):
    def __init__(self, channels: int, leads: int, scale: float = 1) -> None:
        widths = scaled(scale, 16, 32, 64, 128, 256)
        encoders = pooled(*(_separable_pair(*step) for step in pairwise([channels, *widths])))
        joins = [
            Join(_separable_pair(coarse + fine, fine), nn.Upsample(scale_factor=2))
            for coarse, fine in pairwise(reversed(widths))
        ]
        head = normed_conv(widths[0], leads)
        nn.init.constant_(head.get_parameter("1.bias"), RARE)
        super().__init__(UShape(encoders, joins), head)


def _plain_pair(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(conv_block(inputs, outputs), conv_block(outputs, outputs))


class AttentionUNet(WindowedU):
    def __init__(self, channels: int, leads: int, scale: float = 1) -> None:
        widths = scaled(scale, 64, 128, 256, 512, 1024)
        encoders = pooled(*(_plain_pair(*step) for step in pairwise([channels, *widths])))
        joins = [
            Join(
                _plain_pair(2 * fine, fine), nn.ConvTranspose2d(coarse, fine, 2, 2), AttentionGate(fine, fine)
            )
            for coarse, fine in pairwise(reversed(widths))
        ]
        super().__init__(UShape(encoders, joins), logit_head(widths[0], leads))


def _residual_unit(inputs: int, outputs: int, stride: int = 1) -> Residual:
    path = (
        nn.BatchNorm2d(inputs),
        nn.ReLU(True),
        conv_block(inputs, outputs, 3, stride),
        conv(outputs, outputs),
    )
    return Residual(path, normed_conv(inputs, outputs, 1, stride))


class ResUNet(WindowedU):
    """Zhang's: pre-activated residual units, which halve by their stride."""

    def __init__(self, channels: int, leads: int, scale: float = 1) -> None:
        widths = scaled(scale, 64, 128, 256, 512)
        first = widths[0]
        stem = Residual([conv_block(channels, first), conv(first, first)], normed_conv(channels, first))
        encoders = [stem, *(_residual_unit(*step, stride=2) for step in pairwise(widths))]
        joins = [
            Join(_residual_unit(coarse + fine, fine), nn.Upsample(scale_factor=2))
            for coarse, fine in pairwise(reversed(widths))
        ]
        super().__init__(UShape(encoders, joins), logit_head(first, leads))
