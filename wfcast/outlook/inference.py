"""A stored outlook model, and whole maps from its overlapping patches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from wfcast.errors import WfcastError
from wfcast.models.bundle import Bundle
from wfcast.models.departure import Departure
from wfcast.models.devices import choose_device, choose_precision, has_fast_bfloat16, place, to_device
from wfcast.outlook.card import OutlookCard
from wfcast.outlook.climatology import Climatology
from wfcast.outlook.features import on_one_blas_thread
from wfcast.outlook.inputs import Inputs, Local, Outlook
from wfcast.outlook.windows import Window, patches, taper, tiles
from wfcast.periods import Calendar

# The side of the squares in which channels are computed, and the cells that the network takes at once.
FEATURE_TILE, CELLS_AT_ONCE = 120, 2**16


def stored_parts(network: Departure, climatologies: Sequence[Climatology]) -> nn.Module:
    """All that a bundle's weights file holds."""
    return nn.ModuleDict({"network": network, "climatologies": nn.ModuleList(climatologies)})


@dataclass(frozen=True)
class Scene:
    """All that a model reads for one map."""

    local: Local
    view: np.ndarray
    indices: np.ndarray
    patches: list[Window]

    @classmethod
    @on_one_blas_thread
    def of(cls, inputs: Inputs, outlook: Outlook, as_usual: bool = False) -> "Scene":
        shape, sizes = inputs.grid.shape.yx, inputs.card.sizes
        channels = np.zeros((len(inputs.card.channels), *shape), np.float32)
        local = Local(channels, *np.zeros((2, *shape), np.float32), *np.zeros((2, *shape), bool))
        for tile in tiles(inputs.grid, FEATURE_TILE):
            part = inputs.local(outlook, tile, as_usual=as_usual)
            for field in fields(Local):
                tile.add(getattr(local, field.name), getattr(part, field.name))
        # Beyond reach the forecast is the background rate, so leaving out the other patches changes nothing.
        wanted = [
            at
            for at in patches(inputs.grid, sizes["patch"], sizes["overlap"])
            if at.cut(local.in_reach).any()
        ]
        return cls(local, inputs.view(outlook), inputs.indices(outlook), wanted)


@dataclass(frozen=True)
class Model:
    card: OutlookCard
    network: Departure
    climatologies: list[Climatology]
    device: torch.device
    precision: str

    @classmethod
    def load(cls, bundle: Bundle, device: str | None, precision: str | None = None) -> "Model":
        """Without a `precision`, a large model uses bfloat16 where the hardware has it, as its training did."""
        card, chosen = bundle.card(OutlookCard), choose_device(device or "auto")
        precision = precision or (
            "bfloat16" if card.preset == "paper" and has_fast_bfloat16(chosen) else "float32"
        )
        choose_precision(precision)
        network, seasons = card.build(), Calendar(**card.calendar).seasons
        climatologies = [Climatology(card.grid["shape"], rows, seasons) for rows in card.climatology_rows]
        bundle.fill(stored_parts(network, climatologies))
        return cls(card, place(network, chosen), climatologies, chosen, precision)

    def leads(self, lead: int | None) -> list[int]:
        if lead is not None and lead not in self.card.leads:
            raise WfcastError(
                f"The model was trained for lead {', '.join(map(str, self.card.leads))}, and not {lead}. "
                f"Choose among those, or train with --lead {lead}."
            )
        return self.card.leads if lead is None else [lead]

    def batches(self, scene: Scene) -> Iterator[tuple[list[Window], tuple[Tensor, Tensor, Tensor]]]:
        view, indices = (to_device(context[None], self.device) for context in (scene.view, scene.indices))
        at_once = max(CELLS_AT_ONCE // self.card.sizes["patch"] ** 2, 1)
        for start in range(0, len(scene.patches), at_once):
            batch = scene.patches[start : start + at_once]
            local = np.array([patch.cut(scene.local.channels) for patch in batch])
            yield batch, (to_device(local, self.device), view, indices)

    def blend(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        """The weight of a patch's cells, and the sum of these weights over the grid."""
        weight = taper(self.card.sizes["patch"], self.card.sizes["overlap"])
        total = np.zeros_like(scene.local.smoothed)
        for patch in scene.patches:
            patch.add(total, weight)
        return weight, np.maximum(total, 1e-9)

    @torch.no_grad()
    def probability(self, scene: Scene) -> np.ndarray:
        """NaN where there is no forecast."""
        weight, total = self.blend(scene)
        logits = np.zeros_like(total)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bfloat16"):
            for batch, arguments in self.batches(scene):
                for patch, values in zip(batch, self.network(*arguments).cpu().numpy(), strict=True):
                    patch.add(logits, values * weight)
        return as_probability(logits / total, scene.local, self.card)


def as_probability(logits: np.ndarray, local: Local, card: OutlookCard) -> np.ndarray:
    logits = card.trust * logits + (1 - card.trust) * local.channels[0]
    probability = np.where(local.in_reach, expit(logits), np.float32(card.background))
    return np.where(local.covered, probability, np.float32("nan"))
