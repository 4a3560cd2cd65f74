"""The learned baselines: logistic regression and boosted trees, each on a cell's neighbourhood."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from wfcast.models.blocks import RARE, logit_head

# The trees read each input in the cell itself, and its mean over squares of these sides.
SQUARES = (3, 7, 15)
TREES, DEPTH = 100, 6


class LogisticRegression(nn.Sequential):
    """On the 3×3 cells around each one, as in the benchmark's paper."""

    stride = halo = 1

    def __init__(self, channels: int, leads: int) -> None:
        super().__init__(logit_head(channels, leads, 3))


class BoostedTrees(nn.Module):
    """Complete binary trees as plain tensors, so that they are stored like weights. They have no gradient.

    Node n has the children 2n + 1 and 2n + 2, and a value above its threshold goes to the second.
    """

    stride, halo = 1, max(SQUARES) // 2
    # Each is (lead, tree, node), but for the start.
    feature: Tensor
    threshold: Tensor
    leaf: Tensor
    start: Tensor

    def __init__(self, channels: int, leads: int) -> None:
        super().__init__()
        self.register_buffer("feature", torch.zeros(leads, TREES, 2**DEPTH - 1, dtype=torch.int32))
        self.register_buffer("threshold", torch.zeros(leads, TREES, 2**DEPTH - 1))
        self.register_buffer("leaf", torch.zeros(leads, TREES, 2**DEPTH))
        self.register_buffer("start", torch.full((leads,), RARE))

    @staticmethod
    def features(inputs: Tensor) -> Tensor:
        """As (image, row, column, feature)."""

        def mean(side: int) -> Tensor:
            along_rows = avg_pool2d(inputs, (1, side), 1, (0, side // 2))
            return avg_pool2d(along_rows, (side, 1), 1, (side // 2, 0))

        return torch.cat([inputs, *map(mean, SQUARES)], 1).permute(0, 2, 3, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        from wfcast.models.tree_walk import summed_leaves

        cells = self.features(inputs.detach().float())
        # The kernel checks no index, and the trees come from a file.
        feature = self.feature.clamp(0, cells.shape[-1] - 1)
        arrays = (
            part.contiguous().cpu().numpy()
            for part in (cells.flatten(0, 2), feature, self.threshold, self.leaf)
        )
        logits = torch.from_numpy(summed_leaves(*arrays)).to(inputs.device) + self.start
        return logits.reshape(*cells.shape[:3], -1).permute(0, 3, 1, 2)
