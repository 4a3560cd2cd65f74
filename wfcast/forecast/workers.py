"""Sharing a host's GPUs among its Dask workers: one worker each, so that none runs out of memory."""

import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import torch

# Held until the process ends, when the system releases them.
_claims: list[Any] = []


def worker_device() -> str:
    """Inside a Dask worker, a GPU of its own or else the CPU. Elsewhere, whatever is best."""
    distributed = sys.modules.get("distributed")
    if not (distributed and torch.cuda.is_available()):
        return "auto"
    try:
        distributed.get_worker()
    except ValueError:
        return "auto"
    return _claimed_gpu()


@cache
def _claimed_gpu() -> str:
    # By UUID, because workers may number the same GPU differently.
    return claim(
        [str(torch.cuda.get_device_properties(gpu).uuid) for gpu in range(torch.cuda.device_count())]
    )


def claim(gpus: Sequence[str]) -> str:
    from filelock import FileLock, Timeout

    for number, gpu in enumerate(gpus):
        lock = FileLock(Path(gettempdir(), f"wfcast-gpu-{gpu}.lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except (Timeout, PermissionError):
            continue
        _claims.append(lock)
        return f"cuda:{number}"
    return "cpu"
