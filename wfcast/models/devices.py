"""Choosing where a network runs and in what precision, and living within that device's memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from wfcast.arguments import check_choice
from wfcast.errors import WfcastError

Result = TypeVar("Result")
Network = TypeVar("Network", bound=nn.Module)

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError):
        raise WfcastError(
            f"The device {name!r} is not available here. Try --device cpu, cuda or mps."
        ) from None


def choose_precision(name: str) -> torch.dtype:
    return PRECISIONS[check_choice("precision", name, PRECISIONS)]


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # torch offers no public test for the CPU, and emulated bfloat16 is slower than float32.
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def training_precision(device: torch.device) -> torch.dtype:
    """The narrowest type that the device computes faster in. Older GPUs have float16 alone."""
    if has_fast_bfloat16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" else torch.float32


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch within the block, and leave the caller's random numbers as they were."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index or 0].manual_seed(seed)
        yield


def place(network: Network, device: torch.device) -> Network:
    """Channels-last is the layout that the fast convolutions want, on every device."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    layout = torch.channels_last if tensor.ndim == 4 else torch.preserve_format
    return tensor.to(device, non_blocking=device.type == "cuda", memory_format=layout)


def shrinking(work: Callable[[int], Result], batch_size: int) -> tuple[Result, int]:
    """Do `work(batch_size)`, halving the size until the device's memory suffices. Return that size too."""
    while True:
        try:
            return work(batch_size), batch_size
        except torch.OutOfMemoryError:
            if batch_size == 1:
                raise WfcastError("The device's memory does not hold one sample. Try --device cpu.") from None
            batch_size //= 2
