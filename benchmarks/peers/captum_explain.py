"""Captum on a workspace's whole raster, one input at a time, which is the least memory it can do with.

    python -m benchmarks.peers.captum_explain WORKSPACE DATE METHOD RESULT

A few passes are timed. RESULT gets the seconds of building the inputs, of those passes, and their number.
"""

import json
import sys
import time
from pathlib import Path

import torch
from captum.attr import GradientShap, IntegratedGradients, LayerGradCam, ShapleyValueSampling

from wfcast.attribution.groups import group_names, membership, recipe_grouping
from wfcast.cube.workspace import Workspace
from wfcast.days import day_number
from wfcast.features.recipe import build_inputs
from wfcast.forecast.inference import Model
from wfcast.forecast.planning import make_plan
from wfcast.geo.cells import cells_inside
from wfcast.models.bundle import Bundle

PASSES = 3


def main(folder: str, date: str, method: str, result: str) -> None:
    workspace, day, model = Workspace.open(folder), day_number(date), Model(Bundle.open(), "cpu")
    plan, forecaster = make_plan(workspace, [model], range(day, day + 1), 1, None, True), model.forecaster

    started = time.perf_counter()
    inputs = torch.from_numpy(build_inputs(model.card.recipe, plan.evidence, day, workspace.grid))[None]
    region = torch.from_numpy(cells_inside(workspace.forecast_area, workspace.grid))
    grouping = recipe_grouping(model.card.recipe)
    members = torch.from_numpy(membership(grouping, group_names([grouping])))
    baseline = inputs * (1 - members.sum(0))[:, None, None]
    built, passes = time.perf_counter(), 0

    def expected_cells(batch: torch.Tensor) -> torch.Tensor:
        nonlocal passes
        passes += len(batch)
        return forecaster(batch)[:, 0][:, region].sum(1)

    if method == "shapley":
        groups = members.argmax(0)[None, :, None, None]
        ShapleyValueSampling(expected_cells).attribute(inputs, baseline, feature_mask=groups, n_samples=1)
    elif method == "ig":
        IntegratedGradients(expected_cells).attribute(inputs, baseline, n_steps=PASSES, internal_batch_size=1)
    elif method == "gradient-shap":
        for _ in range(PASSES):
            GradientShap(expected_cells).attribute(inputs, baseline, n_samples=1)
    else:
        cam = LayerGradCam(expected_cells, forecaster.network.get_submodule("fine.0.0"))
        cam.attribute(inputs.requires_grad_(), relu_attributions=True, attr_dim_summation=False)
    Path(result).write_text(json.dumps([built - started, time.perf_counter() - built, passes]))


if __name__ == "__main__":
    main(*sys.argv[1:])
