"""`models`: the architectures that `train` knows, and the bundles at hand."""

import logging
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from wfcast.arguments import PathLike
from wfcast.cube.workspace import workspace_path
from wfcast.errors import WfcastError
from wfcast.features.published import BENCHMARKS
from wfcast.models.architectures import ARCHITECTURES
from wfcast.models.bundle import BUILTIN, CARD, NEXT_DAY, OUTLOOK, Bundle
from wfcast.models.shallow import BoostedTrees
from wfcast.models.windows import WINDOW
from wfcast.outlook import card as outlook
from wfcast.sources.spread_benchmarks import NDWS

log = logging.getLogger(__name__)


def list_models(workspace: PathLike | None = None) -> dict[str, list[dict[str, Any]]]:
    """Architectures with their sizes, and the built-in bundle with those in the workspace.

    Sizes are those of the papers' tables: for one 32×32 window of twelve inputs, or one seasonal patch.
    """
    with torch.device("meta"):  # shapes alone, so that no weight is made
        architectures = [*map(_next_day, ARCHITECTURES), *map(_seasonal, outlook.ARCHITECTURES)]
    stored = sorted(card.parent for card in (workspace_path(workspace) / "models").glob(f"*/{CARD}"))
    bundles = []
    for path in (BUILTIN, *map(str, stored)):
        try:
            (bundle := Bundle.open(path)).weights()
        except WfcastError as error:
            log.warning("%s", error)
        else:
            bundles.append(
                {
                    "model": path,
                    **{key: bundle.stored[key] for key in ("kind", "architecture", "knows", "simulated")},
                }
            )
    return {"architectures": architectures, "bundles": bundles}


def _next_day(name: str) -> dict[str, Any]:
    channels = len(BENCHMARKS[NDWS].features)
    network = ARCHITECTURES[name].build(channels, 1)
    if isinstance(network, BoostedTrees):
        size = {"parameters": network.threshold.numel() + network.leaf.numel(), "flops": None}
    else:
        size = _size(network, [torch.zeros(1, channels, WINDOW, WINDOW)])
    return {"name": name, "kind": NEXT_DAY, **size, "description": ARCHITECTURES[name].description}


def _seasonal(name: str) -> dict[str, Any]:
    sees = " and ".join(outlook.ARCHITECTURES[name])
    description = (
        f"Seasonal, from the local patch{' with ' * bool(sees)}{sees.replace('global', 'a global view')}"
    )
    return {
        "name": name,
        "kind": OUTLOOK,
        **_size(*outlook.example(name)),
        "description": description,
    }


def _size(network: nn.Module, inputs: Sequence[Tensor]) -> dict[str, Any]:
    with FlopCounterMode(display=False) as counter:
        network.eval()(*inputs)
    return {
        "parameters": sum(weight.numel() for weight in network.parameters()),
        "flops": counter.get_total_flops(),
    }
