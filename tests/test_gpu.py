"""The GPU path. These tests skip without one, and need only torch, NumPy and pytest:

    python -m pytest --noconftest -o addopts= -s tests/test_gpu.py

With -s they print each architecture's throughput and its agreement with the CPU.
"""

import time
from copy import deepcopy

import numpy as np
import pytest
import torch

from wfcast.models.architectures import ARCHITECTURES
from wfcast.models.devices import place, seeded, shrinking, to_device, training_precision
from wfcast.models.forecaster import Forecaster

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
GPU = torch.device("cuda", 0)
NETWORKS = [name for name in ARCHITECTURES if name != "boosted-trees"]


def crops(rng, size, side=32):
    """Fire that moves one cell to the right."""
    inputs = (rng.random((size, 12, side, side)) < 0.05).astype(np.float32)
    return inputs, np.roll(inputs[:, :1], 1, axis=3)


def loss(forecaster, inputs, labels):
    entropy = torch.nn.functional.binary_cross_entropy_with_logits
    return sum(entropy(logits, labels) for logits in forecaster.supervised(inputs))


@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_the_gpu_agrees_with_the_cpu(name):
    torch.manual_seed(0)
    forecaster, (inputs, _) = Forecaster(name, 12, 1, 16).eval(), crops(np.random.default_rng(0), 2, 64)
    expected = forecaster.logits(torch.from_numpy(inputs))
    on_gpu, moved = place(deepcopy(forecaster), GPU), to_device(inputs, GPU)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        exact = on_gpu.logits(moved).cpu()
    with torch.autocast("cuda", training_precision(GPU)):
        reduced = on_gpu(moved).cpu()
    worst = (reduced - forecaster(torch.from_numpy(inputs))).abs().max()
    print(
        f"{name}: logits differ by {(exact - expected).abs().max():.1e}; mixed probabilities by {worst:.1e}"
    )
    torch.testing.assert_close(exact, expected, atol=1e-4, rtol=1e-4)
    assert worst < 0.01


def test_transfers_are_pinned_and_channels_last(monkeypatch):
    pinned, pin = [], torch.Tensor.pin_memory
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: pinned.append(1) or pin(tensor))
    inputs, _ = crops(np.random.default_rng(0), 4)
    moved = to_device(inputs, GPU)
    assert pinned and moved.is_contiguous(memory_format=torch.channels_last)
    np.testing.assert_array_equal(moved.cpu(), inputs)


def test_batches_shrink_until_they_fit():
    sample = torch.cuda.get_device_properties(GPU).total_memory // 6
    _, size = shrinking(lambda size: torch.empty(size * sample, dtype=torch.uint8, device=GPU).numel(), 64)
    torch.cuda.empty_cache()
    assert 1 <= size <= 4


def test_a_seed_fixes_dropout_and_leaves_the_callers_numbers():
    before, draws = torch.cuda.get_rng_state(GPU), []
    for seed in (1, 1, 2):
        with seeded(seed, GPU):
            draws.append(torch.rand(8, device=GPU))
    assert draws[0].equal(draws[1]) and not draws[0].equal(draws[2])
    assert torch.cuda.get_rng_state(GPU).equal(before)


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", NETWORKS)
def test_training_learns_in_mixed_precision(name, precision, tmp_path, monkeypatch):
    pytest.importorskip("safetensors")
    from wfcast.forecast import fitting

    if precision == torch.bfloat16 != training_precision(GPU):
        pytest.skip("this GPU has no bfloat16")
    monkeypatch.setattr(fitting, "training_precision", lambda device: precision)
    torch.manual_seed(0)
    schedule = fitting.Schedule(2, None, 0, 60, 128, ARCHITECTURES[name].learning_rate)
    forecaster, started = place(Forecaster(name, 12, 1, 16), GPU), time.perf_counter()
    history = fitting.Fitting(forecaster, fitting.Lesson(crops, loss, {}), schedule, tmp_path / "state").run(
        None
    )
    print(
        f"{name}, {precision}: {history.steps * 128 / (time.perf_counter() - started):,.0f} samples a second"
    )
    assert history.epochs[1]["loss"] < history.epochs[0]["loss"]
    assert all(weight.isfinite().all() for weight in forecaster.parameters())
