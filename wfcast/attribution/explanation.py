"""Explaining a workspace's next-day forecast."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from wfcast.attribution.areas import Area
from wfcast.attribution.canvas import scratch_canvas
from wfcast.attribution.methods import Findings, Method
from wfcast.attribution.outputs import close_up, describe, write_maps, write_summary
from wfcast.attribution.picture import CloseUp, Overview, draw_explanation
from wfcast.attribution.subject import Subject
from wfcast.attribution.tiles import draw_elsewhere, forecast_subject
from wfcast.attribution.views import View, recipe_views
from wfcast.days import to_date
from wfcast.errors import WfcastError
from wfcast.features.recipe import build_inputs
from wfcast.forecast.planning import ChunkForecast, Plan
from wfcast.forecast.provenance import provenance
from wfcast.geo.cells import locate, lonlat_at
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import Cells, cell_size, window

# The close-up's side in cells: for an area that it can hold whole, and for a larger one.
SMALLEST_FRAME, LARGEST_FRAME, PART_FRAME, FRAME_MARGIN = 32, 160, 96, 4
OUT_OF_REACH = "No fire was seen within the model's reach, so the forecast here is the background rate."


def area_subject(plan: Plan, date: int, area: Area, method: Method) -> Subject:
    # Grad-CAM has to show the fire that threatens an area, and not the area alone.
    surroundings = max(model.card.reach for model in plan.models) if method.name == "gradcam" else 0
    elsewhere = (
        draw_elsewhere(plan, date, method.draws, method.seed) if method.name == "gradient-shap" else []
    )
    subject = forecast_subject(plan, date, area.chosen, surroundings, elsewhere)
    if not subject.cells:
        raise WfcastError(
            f"There is no forecast to explain for {area.name}: the {plan.sensor.upper()} detections of "
            f"{to_date(plan.issue(date) - 1)} do not cover it. `wfcast info` shows what they cover."
        )
    return subject


def explain_forecast(
    plan: Plan, date: int, area: Area, method: Method, out: Path | None = None, scheduler: str | None = None
) -> dict[str, Any]:
    subject, tags = area_subject(plan, date, area, method), provenance(plan, date)
    subject.scheduler, subject.shows_progress = scheduler, True
    folder = out or plan.folder("explanations") / str(to_date(date)) / "-".join(
        filter(None, (method.name, area.slug))
    )
    stem = folder / f"{method.name}_{to_date(date)}"
    with scratch_canvas() as canvas, ThreadPoolExecutor(1) as writer:
        findings = method(subject, canvas)
        explanation = describe(
            method.name,
            f"the forecast of {to_date(date)}: {area.name}",
            {"date": str(to_date(date)), "area": area.name, "cells": subject.cells, **findings.summary},
            _baseline_meaning(plan, method),
            f"Model: {plan.label}, {plan.sensor.upper()}, lead {plan.lead}. {tags['model_knows']}",
            plan.simulated,
        )
        explanation["forecast"] = tags
        if not any(piece.baseline for piece in subject.pieces):
            explanation["notes"].insert(0, OUT_OF_REACH)
        # The maps are compressed while the figure is drawn.
        maps = writer.submit(write_maps, stem.with_suffix(".tif"), subject, findings, explanation, tags)
        detail = _close_up(plan, date, subject, findings, _frame(plan, area, findings))
        picture = draw_explanation(stem.with_suffix(".png"), explanation, detail, _overview(plan, findings))
    return write_summary(stem, explanation, [maps.result(), picture])


def _baseline_meaning(plan: Plan, method: Method) -> str:
    meaning = "The satellites looked as they did, and saw no fire in 30 days."
    if not any(model.card.recipe.layers for model in plan.models):
        return meaning
    if method.name == "gradient-shap":
        return f"{meaning} Layers are as at random places in the region on random days of the last 30."
    if any(model.card.benchmark for model in plan.models):
        return f"{meaning} Layers are at their training mean."
    return f"{meaning} Layers are at their training mean, on level ground, with no direction to the wind."


def _frame(plan: Plan, area: Area, findings: Findings) -> Cells:
    """A square that holds the area, or else the most fire that the area has."""
    left, bottom, right, top = area.bounds
    rows, cols, _ = locate(np.array([left, right]), np.array([top, bottom]), plan.workspace.grid)
    side, middle = int(max(np.ptp(rows), np.ptp(cols))) + 2 * FRAME_MARGIN, (rows.mean(), cols.mean())
    if side > LARGEST_FRAME:
        side, middle = PART_FRAME, max(findings.blazes)[1:] if findings.blazes else middle
    side = max(side, SMALLEST_FRAME)
    row, col = (int(centre) - side // 2 for centre in middle)
    return slice(row, row + side), slice(col, col + side)


def _close_up(plan: Plan, date: int, subject: Subject, findings: Findings, cells: Cells) -> CloseUp:
    workspace, issue, (rows, cols) = plan.workspace, plan.issue(date), cells
    side = rows.stop - rows.start
    grid = window(workspace.grid, rows.start, cols.start, side, side)
    # Networks pool cells from a chunk's corner on, so the forecast is made on a window that has one.
    step = int(np.lcm.reduce([model.forecaster.network.stride for model in plan.models]))
    top, left = rows.start % step, cols.start % step
    aligned = window(grid, -top, -left, side + top, side + left)
    forecast = ChunkForecast(plan.models, plan.evidence, issue, plan.lead, aligned, workspace.forecast_area)()
    views: dict[str, View] = {}
    for recipe in {model.card.recipe for model in plan.models}:
        views |= recipe_views(recipe, build_inputs(recipe, plan.evidence, issue, grid))
    lon, lat = lonlat_at(side / 2, side / 2, grid)
    caption = f"{describe_distance(side * cell_size(grid))} across, centred on {lon:.2f},{lat:.2f}"
    return close_up(subject, findings, cells, caption, forecast[0, top:, left:], views)


def _overview(plan: Plan, findings: Findings) -> Overview:
    rings = shapely.get_rings(shapely.get_parts(plan.workspace.outline))
    to_cells = ~plan.workspace.grid.affine
    return Overview(
        [np.column_stack(to_cells @ tuple(shapely.get_coordinates(ring).T)) for ring in rings],
        findings.blazes,
    )
