"""The optimisation loop: seeded steps, a time budget, selection on validation data, and resuming."""

import json
import logging
import math
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from wfcast.errors import WfcastError
from wfcast.files import atomic
from wfcast.forecast.crops import CropSampler
from wfcast.models.devices import has_fast_bfloat16
from wfcast.models.forecaster import Forecaster
from wfcast.progress import progress_bar

log = logging.getLogger(__name__)

WARM_UP = 0.03
# The weights that are kept are an average over about this share of the steps so far.
AVERAGED_SHARE = 0.15
LATER_LEAD_WEIGHT = 0.35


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


@dataclass
class History:
    steps: int = 0
    seconds: float = 0.0
    epochs: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0


class Fitting:
    """One run of training. It saves its state to `checkpoint` after each epoch."""

    def __init__(
        self, forecaster: Forecaster, sampler: CropSampler, schedule: Schedule, checkpoint: Path
    ) -> None:
        self.sampler, self.schedule, self.checkpoint = sampler, schedule, checkpoint
        self.device = forecaster.background.device
        self.best = forecaster
        self.live, self.averaged = deepcopy(forecaster).train(), deepcopy(forecaster).eval()
        parameters = list(self.live.parameters())
        self.optimiser = torch.optim.AdamW(
            [
                {"params": [p for p in parameters if p.ndim > 1], "weight_decay": schedule.weight_decay},
                {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0.0},
            ],
            betas=(0.9, 0.98),
            fused=True,
        )
        self.history = History()

    def run(self, score: Callable[[Forecaster], float] | None) -> History:
        """Leave the best epoch's weights in the forecaster; without a `score`, the last epoch's."""
        history = self.history
        while self._progress() < 1:
            started = time.monotonic() - history.seconds
            losses = []
            with progress_bar(f"Epoch {len(history.epochs) + 1}") as show:
                while len(losses) < self.schedule.steps_per_epoch and (not losses or self._progress() < 1):
                    losses.append(self._step())
                    history.seconds = time.monotonic() - started
                    show(len(losses) / self.schedule.steps_per_epoch)
            self._close_epoch(float(np.mean(losses)), score(self.averaged) if score else None)
            history.seconds = time.monotonic() - started
            self._save()
        return history

    def _progress(self) -> float:
        by_steps = self.history.steps / (self.schedule.epochs * self.schedule.steps_per_epoch)
        return max(by_steps, self.history.seconds / 60 / (self.schedule.minutes or math.inf))

    def _step(self) -> float:
        schedule, progress = self.schedule, self._progress()
        for group in self.optimiser.param_groups:
            group["lr"] = schedule.learning_rate * min(
                0.1 + progress / WARM_UP, 1, 1.5 * (1 - progress) + 0.02
            )
        # Seeded by the step, so a resumed run draws what an unbroken one would.
        rng = np.random.default_rng([schedule.seed, self.history.steps])
        inputs, labels = (
            torch.from_numpy(array).to(self.device, memory_format=torch.channels_last)
            for array in self.sampler.batch(rng, schedule.batch_size)
        )
        with torch.autocast(self.device.type, torch.bfloat16, enabled=has_fast_bfloat16(self.device)):
            logits = self.live.network(inputs)
        loss = masked_loss(logits.float(), labels)
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.live.parameters(), 1.0)
        self.optimiser.step()
        self.history.steps += 1

        rate = 1 / max(AVERAGED_SHARE * self.history.steps, 1)
        for average, live in zip(
            self.averaged.state_dict().values(), self.live.state_dict().values(), strict=True
        ):
            if average.is_floating_point():
                average.lerp_(live, rate)
        return loss.item()

    def _close_epoch(self, loss: float, score: float | None) -> None:
        history = self.history
        if not math.isfinite(loss):
            raise WfcastError(
                "Training diverged: the loss is no longer a number. Check the input layers' values."
            )
        earlier = [epoch["validation_ap"] for epoch in history.epochs]
        history.epochs.append({"loss": round(loss, 5), "validation_ap": score})
        if score is None or score > max(earlier, default=-1):
            history.best_epoch = len(history.epochs)
            self.best.load_state_dict(self.averaged.state_dict())
        judged = "" if score is None else f", validation AP {score:.4f}"
        log.info("Epoch %d: loss %.4f%s", len(history.epochs), loss, judged)

    def _networks(self) -> dict[str, Forecaster]:
        return {"live": self.live, "averaged": self.averaged, "best": self.best}

    def _identity(self) -> dict[str, Any]:
        """What must stay the same for a run to be resumed."""
        data = [[dataset.name, len(dataset.days), len(dataset.fires)] for dataset in self.sampler.datasets]
        return {
            "data": data,
            "inputs": list(self.sampler.recipe.channels),
            "seed": self.schedule.seed,
            "leads": self.best.leads,
        }

    def _save(self) -> None:
        states = {name: network.state_dict() for name, network in self._networks().items()}
        states |= {str(number): state for number, state in self.optimiser.state_dict()["state"].items()}
        tensors = {
            f"{owner}/{key}": value.cpu().contiguous()
            for owner, state in states.items()
            for key, value in state.items()
        }
        with atomic(self.checkpoint) as draft:
            save_file(
                tensors,
                draft,
                {"history": json.dumps(asdict(self.history)), "identity": json.dumps(self._identity())},
            )

    def resume(self) -> None:
        try:
            with safe_open(self.checkpoint, "pt") as stored:
                notes = {key: json.loads(text) for key, text in stored.metadata().items()}
        except (FileNotFoundError, SafetensorError):
            raise WfcastError(
                f"There is no whole checkpoint at {self.checkpoint}. Leave out --resume."
            ) from None
        if changed := [key for key, value in self._identity().items() if notes["identity"][key] != value]:
            raise WfcastError(
                f"The checkpoint was made with other {' and '.join(changed)}. Leave out --resume."
            )
        states: dict[str, dict[str, Tensor]] = {}
        for name, tensor in load_file(self.checkpoint).items():
            owner, key = name.split("/")
            # The fused optimiser needs its state laid out in memory as the weights are.
            states.setdefault(owner, {})[key] = (
                tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
            )
        for name, network in self._networks().items():
            network.load_state_dict(states.pop(name))
        moments = {int(number): state for number, state in states.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.history = History(**notes["history"])


def masked_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Plain cross-entropy over the known cells. Weighting fire up would bend the probabilities."""
    weight = labels.isfinite().float()
    weight[:, 1:] *= LATER_LEAD_WEIGHT
    return binary_cross_entropy_with_logits(logits, labels.nan_to_num(), weight) * 10
