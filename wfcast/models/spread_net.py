"""The built-in architecture: a small U-Net that sees a fixed distance and normalises nothing over a tile."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.functional import interpolate

from wfcast.models.blocks import conv_block, logit_head, trimmed


class SpreadNet(nn.Module):
    """Logits for each lead from planes of fire history. Height and width must divide by `stride`."""

    stride = 4
    # No input farther than this many cells can change an output.
    halo = 20
    # Nor does the decoder alone see farther than this.
    decoder_halo = 4

    def __init__(self, channels: int, leads: int, widths: Sequence[int] = (32, 48, 64)) -> None:
        super().__init__()
        fine, middle, coarse = widths
        # A cell's own history is mixed first, which is nine times cheaper than doing it over neighbours.
        self.fine = nn.Sequential(conv_block(channels, fine, kernel=1), conv_block(fine, fine))
        self.middle = nn.Sequential(conv_block(fine, middle, stride=2), conv_block(middle, middle))
        self.coarse = nn.Sequential(
            conv_block(middle, coarse, stride=2),
            conv_block(coarse, coarse),
            conv_block(coarse, coarse),
            nn.Conv2d(coarse, middle, 1),
        )
        self.middle_up = nn.Sequential(conv_block(middle, middle), nn.Conv2d(middle, fine, 1))
        head = logit_head(fine, leads)
        self.fine_up = nn.Sequential(conv_block(fine, fine), head)

    def forward(self, inputs: Tensor, margin: int = 0) -> Tensor:
        """Without `margin` cells at each edge. Around a small fire, those are most of the tile."""
        fine = self.fine(inputs)
        middle = self.middle(fine)
        spare = max(margin - self.decoder_halo, 0) // self.stride
        coarse, middle, fine = (
            trimmed(level, spare * 2**finer)
            for finer, level in enumerate((self.coarse(middle), middle, fine))
        )
        middle = self.middle_up(interpolate(coarse, scale_factor=2).add_(middle))
        logits = self.fine_up(interpolate(middle, scale_factor=2).add_(fine))
        return trimmed(logits, margin - spare * self.stride)
