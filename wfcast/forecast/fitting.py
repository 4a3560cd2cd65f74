"""The optimisation loop of every network: seeded steps, a time budget, selection by score, and resuming."""

import json
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from wfcast.errors import WfcastError
from wfcast.files import atomic
from wfcast.models.devices import seeded, shrinking, to_device, training_precision
from wfcast.progress import progress_bar

log = logging.getLogger(__name__)
Network = TypeVar("Network", bound=nn.Module)

CHECKPOINT = "checkpoint.safetensors"
WARM_UP = 0.03
# The weights that are kept are an average over about this share of the steps so far.
AVERAGED_SHARE = 0.15


@dataclass(frozen=True)
class Schedule:
    """Training ends after `epochs` or `minutes`, whichever comes first; the learning rate follows suit."""

    epochs: int = 20
    minutes: float | None = None
    seed: int = 0
    steps_per_epoch: int = 200
    batch_size: int = 16
    learning_rate: float = 4e-3
    weight_decay: float = 0.1
    # Whether `minutes` counts this process's CPU time, which other work on the machine does not use up.
    cpu_time: bool = False

    def now(self) -> float:
        return time.process_time() if self.cpu_time else time.monotonic()


@dataclass(frozen=True)
class Lesson:
    """What a network is to learn."""

    # (generator, batch size) to arrays whose first axis is the batch.
    draw: Callable[[np.random.Generator, int], tuple[np.ndarray, ...]]
    # (network, *those arrays as tensors) to a mean over the batch. It runs under mixed precision.
    loss: Callable[..., Tensor]
    # What must stay the same for a run to be resumed, as JSON values by name.
    identity: dict[str, Any]


@dataclass
class History:
    steps: int = 0
    seconds: float = 0.0
    epochs: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    # The score of the weights that training began from, if they too may be kept, as epoch 0.
    start_ap: float | None = None


class Fitting(Generic[Network]):
    """One run of training. It saves its state to `checkpoint` after each epoch."""

    def __init__(self, network: Network, lesson: Lesson, schedule: Schedule, checkpoint: Path) -> None:
        self.lesson, self.schedule, self.checkpoint = lesson, schedule, checkpoint
        self.device = next(network.parameters()).device
        self.best = network
        self.live, self.averaged = deepcopy(network).train(), deepcopy(network).eval()
        parameters = list(self.live.parameters())
        self.optimiser = torch.optim.AdamW(
            [
                {"params": [p for p in parameters if p.ndim > 1], "weight_decay": schedule.weight_decay},
                {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
            ],
            betas=(0.9, 0.98),
            fused=True,
        )
        self.precision = training_precision(self.device)
        # In float16, small gradients would round to zero unless the loss is scaled up.
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.precision == torch.float16)
        self.history = History()
        self._weights, self._to_average = parameters, (_floats(self.averaged), _floats(self.live))
        self._at_once = schedule.batch_size

    def run(self, score: Callable[[Network], float] | None) -> History:
        """Leave the best epoch's weights in the network; without a `score`, the last epoch's."""
        history, per_epoch = self.history, self.schedule.steps_per_epoch
        with ThreadPoolExecutor(1) as sampler:
            upcoming: Future[tuple[np.ndarray, ...]] = sampler.submit(self._draw, history.steps)
            while self._progress() < 1:
                started = self.schedule.now() - history.seconds
                losses: list[float] = []
                with progress_bar(f"Epoch {len(history.epochs) + 1}") as show:
                    while len(losses) < per_epoch and (not losses or self._progress() < 1):
                        batch, upcoming = upcoming.result(), sampler.submit(self._draw, history.steps + 1)
                        losses.append(self._step(batch))
                        history.seconds = self.schedule.now() - started
                        show(len(losses) / per_epoch)
                if not np.isfinite(losses).all() or not all(
                    of.isfinite().all() for of in self._to_average[0]
                ):
                    raise WfcastError(
                        "Training diverged: the loss is no longer a number. Lower --learning-rate, or check the inputs."
                    )
                self._close_epoch(float(np.mean(losses)), score(self.averaged) if score else None)
                history.seconds = self.schedule.now() - started
                self._save()
        return history

    def _draw(self, step: int) -> tuple[np.ndarray, ...]:
        # Seeded by the step, so a resumed run draws what an unbroken one would.
        return self.lesson.draw(np.random.default_rng([self.schedule.seed, step]), self.schedule.batch_size)

    def _progress(self) -> float:
        by_steps = self.history.steps / (self.schedule.epochs * self.schedule.steps_per_epoch)
        return max(by_steps, self.history.seconds / 60 / (self.schedule.minutes or math.inf))

    def _step(self, batch: tuple[np.ndarray, ...]) -> float:
        progress = self._progress()
        for group in self.optimiser.param_groups:
            share = min(0.1 + progress / WARM_UP, 1, 1.5 * (1 - progress) + 0.02)
            group["lr"] = self.schedule.learning_rate * share
        with seeded(hash((self.schedule.seed, self.history.steps)), self.device):  # for dropout
            loss, self._at_once = shrinking(lambda at_once: self._gradients(batch, at_once), self._at_once)
        self.scaler.unscale_(self.optimiser)
        nn.utils.clip_grad_norm_(self._weights, 1.0, foreach=self.device.type != "mps")
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.history.steps += 1
        torch._foreach_lerp_(*self._to_average, 1 / max(AVERAGED_SHARE * self.history.steps, 1))
        return loss

    def _gradients(self, batch: tuple[np.ndarray, ...], at_once: int) -> float:
        """Accumulate the batch's gradient, `at_once` samples at a time, and return its loss."""
        self.optimiser.zero_grad()
        total, size = 0.0, len(batch[0])
        for start in range(0, size, at_once):
            part = [to_device(array[start : start + at_once], self.device) for array in batch]
            with torch.autocast(self.device.type, self.precision, enabled=self.precision != torch.float32):
                loss = self.lesson.loss(self.live, *part) * (len(part[0]) / size)
            self.scaler.scale(loss).backward()
            total += loss.item()
        return total

    def _close_epoch(self, loss: float, score: float | None) -> None:
        history = self.history
        earlier = [history.start_ap, *(epoch["validation_ap"] for epoch in history.epochs)]
        history.epochs.append({"loss": round(loss, 5), "validation_ap": score})
        if score is None or score > max((ap for ap in earlier if ap is not None), default=-1):
            history.best_epoch = len(history.epochs)
            self.best.load_state_dict(self.averaged.state_dict())
        judged = "" if score is None else f", validation AP {score:.4f}"
        log.info("Epoch %d: loss %.4f%s", len(history.epochs), loss, judged)

    def _networks(self) -> dict[str, Network]:
        return {"live": self.live, "averaged": self.averaged, "best": self.best}

    def _identity(self) -> dict[str, Any]:
        return json.loads(json.dumps(self.lesson.identity | {"seed": self.schedule.seed}))

    def _save(self) -> None:
        states = {name: network.state_dict() for name, network in self._networks().items()}
        states |= {str(number): state for number, state in self.optimiser.state_dict()["state"].items()}
        tensors = {
            f"{owner}/{key}": value.cpu().contiguous()
            for owner, state in states.items()
            for key, value in state.items()
        }
        notes = {"history": json.dumps(asdict(self.history)), "identity": json.dumps(self._identity())}
        with atomic(self.checkpoint, SafetensorError) as draft:
            save_file(tensors, draft, notes)

    def resume(self) -> None:
        try:
            with safe_open(self.checkpoint, "pt") as stored:
                notes = {key: json.loads(text) for key, text in stored.metadata().items()}
        except (FileNotFoundError, SafetensorError):
            raise WfcastError(
                f"There is no whole checkpoint at {self.checkpoint}. Leave out --resume."
            ) from None
        if changed := [
            key for key, value in self._identity().items() if notes["identity"].get(key, value) != value
        ]:
            raise WfcastError(
                f"The checkpoint was made with other {' and '.join(changed)}. Leave out --resume."
            )
        states: dict[str, dict[str, Tensor]] = {}
        for name, tensor in load_file(self.checkpoint).items():
            owner, key = name.split("/")
            states.setdefault(owner, {})[key] = tensor
        for name, network in self._networks().items():
            network.load_state_dict(states.pop(name))
        weights = [weight for group in self.optimiser.param_groups for weight in group["params"]]
        # The fused optimiser needs its moments laid out in memory as the weights are.
        moments = {
            int(number): {
                key: value if key == "step" else torch.empty_like(weights[int(number)]).copy_(value)
                for key, value in state.items()
            }
            for number, state in states.items()
        }
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.history = History(**notes["history"])


def _floats(network: nn.Module) -> list[Tensor]:
    return [
        tensor.detach()
        for tensor in (*network.parameters(), *network.buffers())
        if tensor.is_floating_point()
    ]
