"""Training and sliding-window prediction as a PyTorch user would first write them: float32, a DataLoader, Adam."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import DataLoader, Dataset

from tests.benchmark_files import NDWS_STATISTICS, example_class
from wfcast.models.forecaster import Forecaster

RECORD_BYTES = 213_313


class Records(Dataset):
    """Random crops from a TFRecord file, parsed by Google's protobuf library. It verifies no checksum."""

    def __init__(self, file: Path) -> None:
        self.file = file

    def __len__(self) -> int:
        return self.file.stat().st_size // RECORD_BYTES

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        with self.file.open("rb") as stream:
            stream.seek(index * RECORD_BYTES + 12)
            features = example_class().FromString(stream.read(RECORD_BYTES - 16)).features.feature
        row, col = np.random.randint(33, size=2)

        def crop(key: str) -> np.ndarray:
            return np.array(features[key].float_list.value, np.float32).reshape(64, 64)[
                row : row + 32, col : col + 32
            ]

        planes = [
            (crop(key).clip(low, high) - mean) / spread
            for key, (low, high, mean, spread) in NDWS_STATISTICS.items()
        ]
        return np.stack(planes), crop("FireMask")[None]


def train(forecaster: Forecaster, file: Path, batch_size: int, on_step: Callable[[], None]) -> None:
    """Until `on_step` raises."""
    optimiser = torch.optim.Adam(forecaster.train().parameters(), 1e-3)
    while True:
        for inputs, mask in DataLoader(Records(file), batch_size, shuffle=True):
            on_step()
            weight = (mask == 0) + 3.0 * (mask == 1)
            optimiser.zero_grad()
            outputs = forecaster.supervised(inputs)
            sum(
                binary_cross_entropy_with_logits(logits, mask.clamp(0), weight) for logits in outputs
            ).backward()
            optimiser.step()


@torch.inference_mode()
def slide(forecaster: Forecaster, planes: np.ndarray, batch_size: int = 32) -> torch.Tensor:
    """The mean probability of 32-cell windows at a stride of 16."""
    image = torch.from_numpy(planes).contiguous()
    total, count = torch.zeros(2, *image.shape[1:])
    corners = product(*(range(0, side - 16, 16) for side in image.shape[1:]))
    windows = [np.s_[..., row : row + 32, col : col + 32] for row, col in corners]
    for start in range(0, len(windows), batch_size):
        batch = windows[start : start + batch_size]
        logits = forecaster.supervised(torch.stack([image[at] for at in batch]))[0]
        for at, probability in zip(batch, logits[:, 0].sigmoid(), strict=True):
            total[at] += probability
            count[at] += 1
    return total / count
