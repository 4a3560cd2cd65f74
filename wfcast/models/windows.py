"""Networks that see one window at a time, made seamless by blending windows on one lattice."""

import torch
from torch import Tensor, nn
from torch.nn.functional import fold

WINDOW = 32
STEP = WINDOW // 2


class Windowed(nn.Module):
    """Logits for planes whose sides are multiples of STEP, from half-overlapping windows.

    Grids start on the same lattice, so a cell meets the same four windows however the map is tiled.
    """

    stride = halo = STEP
    # How many windows a CPU predicts at once: their features must fit its cache.
    cached_windows = 96

    def outputs(self, windows: Tensor) -> list[Tensor]:
        """Logits for whole windows: the prediction, then any side outputs that only training scores."""
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Tensor:
        # As (image, window row, window column, row, column, channel), which is channels-last once flattened.
        windows = inputs.unfold(2, WINDOW, STEP).unfold(3, WINDOW, STEP).permute(0, 2, 3, 4, 5, 1)
        windows = windows.flatten(0, 2).permute(0, 3, 1, 2)
        # Grad-CAM needs one pass over all windows, and a GPU is quickest with one.
        in_parts = inputs.is_cpu and torch.is_inference_mode_enabled()
        parts = windows.tensor_split(-(-len(windows) // self.cached_windows) if in_parts else 1)
        logits = torch.cat([self.outputs(part)[0] for part in parts])
        return blend(logits.float(), inputs.shape[-2], inputs.shape[-1])


def blend(windows: Tensor, height: int, width: int) -> Tensor:
    """Values as (window, channel, WINDOW, WINDOW) back on their images. A window counts least at its edges."""
    taper = torch.sin((torch.arange(WINDOW, device=windows.device) + 0.5) * (torch.pi / WINDOW)).square()
    weight = taper[:, None] * taper
    count = (height // STEP - 1) * (width // STEP - 1)

    def added(values: Tensor) -> Tensor:
        return fold(values.reshape(-1, count, values[0].numel()).mT, (height, width), WINDOW, stride=STEP)

    return added(windows * weight) / added(weight.expand(count, 1, -1, -1))
