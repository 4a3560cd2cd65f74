"""Encoders and decoders with no connection across: Huot's autoencoder, and its decoder behind a ResNet-50."""

from itertools import pairwise

from torch import Tensor, nn

from wfcast.models.blocks import LEAK, Residual, conv, conv_block, logit_head, normed_conv, scaled
from wfcast.models.windows import Windowed

RESNET_50_DEPTHS = (3, 4, 6, 3)
EXPANSION = 4


def _halving(inputs: int, outputs: int) -> Residual:
    path = nn.LeakyReLU(LEAK), nn.MaxPool2d(2), nn.LeakyReLU(LEAK), conv(inputs, outputs)
    return Residual(path, conv(inputs, outputs, 1, stride=2))


def _doubling(inputs: int, outputs: int) -> nn.Sequential:
    path = nn.LeakyReLU(LEAK), conv(inputs, outputs), nn.LeakyReLU(LEAK, True), conv(outputs, outputs)
    return nn.Sequential(nn.Upsample(scale_factor=2), Residual(path, conv(inputs, outputs, 1)))


class Autoencoder(nn.Sequential):
    """It sees so short a way that it needs no windows."""

    stride, halo = 4, 20

    def __init__(self, channels: int, leads: int, scale: float = 1) -> None:
        fine, coarse = scaled(scale, 16, 32)
        stem = conv(channels, fine), nn.LeakyReLU(LEAK), conv(fine, fine)
        super().__init__(
            Residual(stem, conv(channels, fine, 1)),
            _halving(fine, coarse),
            _halving(coarse, coarse),
            _doubling(coarse, coarse),
            _doubling(coarse, fine),
            logit_head(fine, leads),
        )


def _bottleneck(inputs: int, width: int, stride: int) -> nn.Sequential:
    outputs = width * EXPANSION
    last = normed_conv(width, outputs)
    nn.init.zeros_(last.get_parameter("1.weight"))  # so that fifty layers start as a few
    path = conv_block(inputs, width, 1, stride), conv_block(width, width), last
    shortcut = None if (inputs, stride) == (outputs, 1) else normed_conv(inputs, outputs, 1, stride)
    return nn.Sequential(Residual(path, shortcut), nn.ReLU(inplace=True))


class ResNet(Windowed):
    def __init__(self, channels: int, leads: int, scale: float = 1) -> None:
        super().__init__()
        first, width = scaled(scale, 16, 64)
        layers = [conv(channels, first), conv_block(first, width, 7, 2), nn.MaxPool2d(3, 2, 1)]
        reached = width
        for stage, depth in enumerate(RESNET_50_DEPTHS):
            for block in range(depth):
                layers.append(_bottleneck(reached, width << stage, 2 if stage and not block else 1))
                reached = (width << stage) * EXPANSION
        widths = [reached, *scaled(scale, 256, 256, 128, 64, 32)]
        decoder = (_doubling(*step) for step in pairwise(widths))
        self.layers = nn.Sequential(*layers, *decoder, logit_head(widths[-1], leads))

    def outputs(self, windows: Tensor) -> list[Tensor]:
        return [self.layers(windows)]
