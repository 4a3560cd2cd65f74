"""What a forecast says of itself: its meaning, model, inputs and their age."""

from typing import Any

import shapely

from wfcast.days import describe, describe_runs, to_date
from wfcast.features.fire import HISTORY_DAYS, days_before
from wfcast.forecast.planning import Plan
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import cell_size
from wfcast.products.maps import Caption
from wfcast.products.stac import valid_window

NEARLY_ALL = 0.95


def provenance(plan: Plan, date: int) -> dict[str, Any]:
    """Nothing here depends on data later than the issue time, or on when the forecast was run."""
    issue, workspace = plan.issue(date), plan.workspace
    history = days_before(issue)
    spans = plan.evidence.fires.coverage.complete_during(history)
    in_region = {area: area.intersects(workspace.outline) for area in {span.area for span in spans}}
    spans = [span for span in spans if in_region[span.area]]
    known = {day for span in spans for day in history if day in span.days}
    looked = shapely.union_all(list({span.area for span in spans if issue - 1 in span.days}))
    valid_start, valid_end = valid_window(range(date, date + 1))
    cell = describe_distance(cell_size(workspace.grid))
    return {
        "meaning": f"Probability that {plan.sensor.upper()} detects fire in the {cell} cell during {to_date(date)} UTC",
        "region": workspace.region.name,
        "sensor": plan.sensor,
        "model": plan.label,
        "model_knows": " ".join(dict.fromkeys(model.card.knows for model in plan.models)),
        "precision": plan.models[0].precision,
        "lead_days": plan.lead,
        "issued": f"{to_date(issue)}T00:00:00Z",
        "valid_start": valid_start,
        "valid_end": valid_end,
        "source": workspace.source,
        "fire_sources": ", ".join(sorted({span.source for span in spans})),
        "fire_last_day": str(to_date(issue - 1)),
        "fire_satellites": ", ".join(sorted({span.satellite for span in spans if issue - 1 in span.days})),
        "share_covered": round((looked & workspace.outline).area / workspace.outline.area, 3),
        "fire_days_known": len(known),
        "fire_days_unknown": describe_runs(set(history) - known, most=HISTORY_DAYS),
        **_layer_ages(plan, issue),
        "simulated": plan.simulated,
    }


def _layer_ages(plan: Plan, issue: int) -> dict[str, str]:
    ages = {}
    for layer in (layer for model in plan.models for layer in model.card.recipe.layers):
        piece, step = plan.evidence.layers.steps_by(layer.name, issue - 1 - layer.latency)[-1]
        days = (
            describe(range(piece.periods[step][0], piece.periods[step][1] + 1)) if piece.periods else "static"
        )
        ages[f"layer_{layer.name}"] = f"{days}, from {piece.source}"
    return ages


def caption(tags: dict[str, Any]) -> Caption:
    return Caption(
        f"Fire probability, {tags['region']}, {tags['valid_start'][:10]}",
        tags["meaning"],
        [
            f"Issued {tags['issued'][:10]} 00:00 UTC from detections up to {tags['fire_last_day']} "
            f"({tags['fire_days_known']} of {HISTORY_DAYS} days known). Model: {tags['model']}.",
            f"{tags['model_knows']} It follows fires already seen, and does not say where new ones will start.",
            *[f"Detections cover {tags['share_covered']:.0%} of the region. Elsewhere, fire is unknown."]
            * (tags["share_covered"] < NEARLY_ALL),
        ],
        tags["simulated"],
    )
