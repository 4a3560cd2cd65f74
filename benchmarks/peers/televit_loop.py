"""The published TeleViT from torch's stock layers, run on one patch after another in float32."""

import torch
from torch import nn

WIDTH, CHANNELS = 768, 14


class PlainTeleViT(nn.Module):
    def __init__(self):
        super().__init__()
        self.local, self.view = nn.Conv2d(CHANNELS, WIDTH, 16, 16), nn.Conv2d(CHANNELS, WIDTH, 30, 30)
        self.indices = nn.Conv2d(1, WIDTH, 1)
        self.class_token = nn.Parameter(torch.randn(1, 1, WIDTH))
        self.position = nn.Parameter(torch.randn(1 + 25 + 72 + 100, WIDTH))
        layer = nn.TransformerEncoderLayer(
            WIDTH, 12, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, 8, nn.LayerNorm(WIDTH), enable_nested_tensor=False)
        self.decode = nn.Linear(WIDTH, 2 * 80 * 80)

    def forward(self, local, view, indices):
        parts = [part.flatten(2).mT for part in (self.local(local), self.view(view), self.indices(indices))]
        tokens = self.encoder(torch.cat([self.class_token, *parts], dim=1) + self.position)
        return self.decode(tokens[:, 0]).reshape(2, 80, 80).softmax(dim=0)[1]


def loop(patches):
    """A function that forecasts this many patches from inputs that are already in memory."""
    network = PlainTeleViT().eval()
    local, view = torch.randn(patches, 1, CHANNELS, 80, 80), torch.randn(1, CHANNELS, 180, 360)
    indices = torch.randn(1, 1, 10, 10)
    return torch.inference_mode()(lambda: [network(patch, view, indices) for patch in local])


if __name__ == "__main__":
    PlainTeleViT()  # what a script pays before its first patch
