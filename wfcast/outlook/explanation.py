"""Why an outlook departs from the usual: each input's Shapley value, and where the transformer's attention falls."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from affine import Affine
from odc.geo.geobox import GeoBox

from wfcast.attribution.shapley import Shapley
from wfcast.days import describe, to_date
from wfcast.errors import WfcastError
from wfcast.files import write_json
from wfcast.forecast.scores import reported
from wfcast.geo.cells import locate, lonlat_at, to_grid_crs
from wfcast.geo.places import Place
from wfcast.geo.shapes import wrap_longitude
from wfcast.models.bundle import Bundle
from wfcast.models.televit import TeleViT
from wfcast.outlook import request
from wfcast.outlook.channels import HISTORY
from wfcast.outlook.figures import Backdrop, plot_explanation
from wfcast.outlook.inference import Model, Scene
from wfcast.outlook.inputs import Inputs, Outlook
from wfcast.outlook.sources import Locations, open_for
from wfcast.products.cog import Band, write_cog

RECENT_FIRE, DRIVERS, VIEW, INDICES = "recent fire", "drivers", "global view", "climate indices"


def explain_outlook(
    bundle: Bundle,
    locations: Locations,
    dates: range | None,
    lead: int | None,
    at: Place | None,
    device: str,
    out: Path | None,
) -> dict[str, Any]:
    """Explain the probability of the cell `at` (longitude, latitude), or else the cells with fire expected in all."""
    sources, model = open_for(bundle, locations), Model.load(bundle, device)
    outlook = request.choose_outlooks(model, sources, dates, lead)[0]
    folder = out or locations.folder("explanations", bundle, outlook.lead) / str(to_date(outlook.days[0]))
    inputs = request.stage(model, sources, [outlook], folder)
    scene, tags = Scene.of(inputs, outlook), request.provenance(bundle, model, inputs, outlook)
    cells = scene.local.covered if at is None else _cell_at(at, inputs.grid, scene)
    scene = replace(scene, patches=[patch for patch in scene.patches if patch.cut(cells).any()])

    baseline, prediction, contributions = _contributions(model, inputs, outlook, scene)
    result: dict[str, Any] = {
        "title": f"{bundle.label}, {describe(outlook.days)}, lead {outlook.lead}",
        "explained": "cells with fire expected" if at is None else f"probability at {at[0]:g}, {at[1]:g}",
        "prediction": float(prediction[cells].sum(dtype=float)),
        "baseline": float(baseline[cells].sum(dtype=float)),
        "climatology": float(scene.local.smoothed[cells].sum(dtype=float)),
        "contributions": {name: float(values[cells].sum()) for name, values in contributions.items()},
        "simulated": tags["simulated"],
        "provenance": tags,
    }
    bands, maps = [Band(name, "strongest") for name in contributions], np.array(list(contributions.values()))
    files = [folder / "explanation.json"]
    files.append(
        write_cog(folder / "contributions.tif", inputs.grid, bands, np.where(cells, maps, np.nan), tags)
    )
    backdrop = None
    if received := _attention(model, scene, cells & scene.local.in_reach):
        result["attention"] = _describe_attention(received, inputs)
        by_kind = ", ".join(f"{name} {share:.0%}" for name, share in result["attention"]["shares"].items())
        result["notes"] = [f"Attention by kind of token: {by_kind}."]
        if "global" in received:
            grid = _token_grid(inputs)
            shares = received["global"].reshape(grid.shape.yx)
            files.append(
                write_cog(folder / "global_attention.tif", grid, [Band("share_of_attention")], shares, tags)
            )
            land = np.isfinite(inputs.view_fields[0].read(outlook))
            backdrop = Backdrop(shares, grid, land, inputs.target.climatology.burned, inputs.grid)
    files.append(plot_explanation(folder / "explanation.png", result, backdrop))
    result["files"] = list(map(str, files))
    write_json(files[0], result)
    return result


def _cell_at(at: Place, grid: GeoBox, scene: Scene) -> np.ndarray:
    x, y = to_grid_crs(np.array(at[0]), np.array(at[1]), grid)
    if grid.crs and grid.crs.geographic:
        x = (x - grid.affine.c) % 360 + grid.affine.c
    row, col, inside = locate(x, y, grid)
    if not inside or not scene.local.covered[int(row), int(col)]:
        raise WfcastError(
            f"The outlook has no value at {at[0]:g},{at[1]:g}. Give --at LON,LAT inside its map."
        )
    cells = np.zeros(grid.shape.yx, bool)
    cells[int(row), int(col)] = True
    return cells


def _contributions(
    model: Model, inputs: Inputs, outlook: Outlook, scene: Scene
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Maps of the baseline, the forecast, and the exact Shapley values that lead from one to the other.

    In the baseline recent fire is as usual, drivers are at their means, and the view and the indices are hidden.
    """
    names, card = model.card.channels, model.card
    planes = {
        RECENT_FIRE: np.isin(names, HISTORY),
        DRIVERS: np.isin(names, [driver.name for driver in card.variables("drivers")]),
    }
    present = {
        RECENT_FIRE: True,
        DRIVERS: planes[DRIVERS].any(),
        VIEW: scene.view.size,
        INDICES: scene.indices.size,
    }
    groups = [name for name, there in present.items() if there]
    neutral = Scene.of(inputs, outlook, as_usual=True).local.channels
    neutral[planes[DRIVERS]] = 0

    def forecast(shown: set[str]) -> np.ndarray:
        hidden = np.any([chosen & (name not in shown) for name, chosen in planes.items()], axis=0)
        local = replace(scene.local, channels=np.where(hidden[:, None, None], neutral, scene.local.channels))
        return model.probability(
            Scene(local, scene.view * (VIEW in shown), scene.indices * (INDICES in shown), scene.patches)
        )

    shapley = Shapley.exact(len(groups))
    forecasts = np.array([forecast(set(np.array(groups)[coalition])) for coalition in shapley.coalitions])
    values = np.tensordot(shapley.weights, forecasts, axes=(0, 0))
    return forecasts[0], forecasts[-1], dict(zip(groups, values, strict=True))


@torch.no_grad()
def _attention(model: Model, scene: Scene, cells: np.ndarray) -> dict[str, np.ndarray]:
    """Each token's share of the attention of those that decode the cells, by input. A U-Net has none."""
    body, received = model.network.body, []
    if not isinstance(body, TeleViT) or not cells.any():
        return {}
    weight, total = model.blend(scene)
    share = cells / total / np.float32(np.count_nonzero(cells))
    for batch, (local, view, indices) in model.batches(scene):
        asking = torch.from_numpy(np.array([patch.cut(share) * weight for patch in batch])).to(model.device)
        received.append(body.attention(model.network.standardise(local, 1), view, indices, asking))
    return {
        name: torch.cat([part[name] for part in received]).sum(dim=0).cpu().numpy() for name in received[0]
    }


def _token_grid(inputs: Inputs) -> GeoBox:
    sizes, source = inputs.card.sizes, inputs.sources.view.grid
    rows, cols = (
        cells // token for cells, token in zip(sizes["view"], sizes["tokens"]["global"], strict=True)
    )
    return GeoBox(
        (rows, cols), source.affine @ Affine.scale(source.width / cols, source.height / rows), source.crs
    )


def _describe_attention(received: dict[str, np.ndarray], inputs: Inputs) -> dict[str, Any]:
    """The class token counts as local: it stands for the patch."""
    parts = {name: shares for name, shares in received.items() if name != "class"}
    parts["local"] = np.r_[received["class"], received["local"]]
    described: dict[str, Any] = {
        "shares": {name: reported(shares.sum()) for name, shares in parts.items()},
        "tokens": {name: len(shares) for name, shares in parts.items()},
    }
    if "indices" in parts:
        by_index = parts["indices"].reshape(len(inputs.index_variables), -1).sum(axis=1)
        described["by_index"] = {
            of.name: reported(share) for of, share in zip(inputs.index_variables, by_index, strict=True)
        }
    if "global" in parts:
        grid = _token_grid(inputs)
        row, col = np.unravel_index(parts["global"].argmax(), grid.shape.yx)
        lon, lat = lonlat_at(col + 0.5, row + 0.5, grid)
        described["most_attended"] = {"lon": reported(wrap_longitude(lon)), "lat": reported(lat)}
    return described
