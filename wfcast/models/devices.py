"""Choosing where a network runs, and in what precision."""

import torch

from wfcast.errors import WfcastError

PRECISIONS = ("auto", "float32", "bfloat16")


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError):
        raise WfcastError(
            f"The device {name!r} is not available here. Try --device cpu, cuda or mps."
        ) from None


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # torch offers no public test for the CPU, and emulated bfloat16 is slower than float32.
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
