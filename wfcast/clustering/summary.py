"""What was analysed, how, and what was found: as JSON, and in the words that the map and the terminal use."""

from typing import Any

import numpy as np
from geopandas import GeoDataFrame

from wfcast.clustering.counts import HULL_NOTE
from wfcast.clustering.field import Field
from wfcast.clustering.legends import PATTERN
from wfcast.clustering.significance import FDR, HOT, NORMAL, PERMUTATION, Inference, Significance
from wfcast.clustering.trends import OWN_PERIOD, PATTERNS, Emergence
from wfcast.clustering.weights import BAND, INVERSE
from wfcast.cube.sensors import REPORTED
from wfcast.days import describe, to_date
from wfcast.geo.distances import describe_distance
from wfcast.sources.ingest import UNOUTLINED

LISTED_CLUSTERS = 10
COUNTED = {"events": "fire events", "fire-days": "fire-days", "records": "fire records"}


def summarise(
    field: Field, found: Significance, clusters: GeoDataFrame, inference: Inference
) -> dict[str, Any]:
    near, days, facts = field.weights.neighbourhood, field.days, field.facts
    shuffled = inference.null == PERMUTATION
    hot = clusters[clusters.kind == "hot"]
    summary = {
        "statistic": "Gi*" if near.self_weight else "Gi",
        "period": days and {"start": str(to_date(days[0])), "end": str(to_date(days[-1]))},
        "simulated": False,
        **facts,
        "crs": str(field.grid.crs),
        "weights": near.kind,
        "distance_metres": near.metres if np.isfinite(near.metres) else None,
        "self_weight": near.self_weight,
        "inference": inference.null,
        "sides": 2,
        "correction": inference.correction if inference.z_threshold is None else None,
        "z_threshold": inference.z_threshold,
        "permutations": inference.permutations if shuffled else None,
        "seed": inference.seed if shuffled else None,
        "analysed": len(field.values),
        "total": field.values.sum().item(),
        "hot": int((found.classes >= HOT).sum()),
        "cold": int((found.classes <= -HOT).sum()),
        "classes": {str(code): int((found.classes == code).sum()) for code in range(-3, 4)},
        "hot_clusters": len(hot),
        "cold_clusters": len(clusters) - len(hot),
        "strongest": hot.drop(columns="geometry").head(LISTED_CLUSTERS).to_dict("records"),
    }
    what = f"{facts['sensor'].upper()} {COUNTED[facts['unit']]}" if "sensor" in facts else facts["unit"]
    what = what.replace("REPORTED", "reported")
    units = (
        "features" if field.features is not None else f"cells of {describe_distance(facts['cell_metres'])}"
    )
    total = f"{summary['total']:,} {COUNTED[facts['unit']]} in " if "sensor" in facts else ""
    left_out = [f"{count:,} {reason}" for reason, count in facts.get("left_out", {}).items()]
    if days and facts.get("days_counted", len(days)) < len(days):
        left_out.append(f"{len(days) - facts['days_counted']:,} days that were not covered")
    notes = [_weights(summary), _test(inference)]
    notes += [HULL_NOTE] * (facts["region"] == UNOUTLINED) + [f"Left out: {'; '.join(left_out)}."] * bool(
        left_out
    )
    return summary | {
        "title": f"Hotspots of {what}",
        "subtitle": ", ".join(
            [facts["region"], *([describe(days)] if days else []), f"{total}{len(field.values):,} {units}"]
        ),
        "notes": notes,
    }


def summarise_emergence(field: Field, found: Emergence, step: str, reference: str) -> dict[str, Any]:
    names, facts = list(field.series), field.facts["emerging"]
    mean = "its own" if reference == OWN_PERIOD else "every"
    note = (
        f"{len(names)} {step}s from {names[0]} to {names[-1]}, each compared with the mean of {mean} {step}."
    )
    note += " A trend is one of z, so it is relative to the rest of the map."
    if "satellites" in facts and field.facts["sensor"] != REPORTED:
        note += f" Satellites: {', '.join(facts['satellites'])}."
    if skipped := facts["periods_left_out"]:
        note += (
            f" Left out as not wholly covered: {', '.join(skipped[:6])}{' and more' * (len(skipped) > 6)}."
        )
    tally = {
        label: int((found.pattern == code).sum()) for code, label in enumerate(PATTERN.labels, -len(PATTERNS))
    }
    return facts | {"step": step, "reference": reference, "periods": names, "patterns": tally, "note": note}


def _weights(summary: dict[str, Any]) -> str:
    metres = summary["distance_metres"]
    reach = f"within {describe_distance(float(f'{metres:.4g}'))}" if metres else "over all pairs"
    weights = {
        BAND: f"equal weights {reach}",
        INVERSE: f"inverse-distance weights {reach}, the nearest neighbour weighing 1",
    }.get(summary["weights"], "equal weights for adjoining polygons")
    return f"Getis-Ord {summary['statistic']} with {weights}; self-weight {summary['self_weight']:g}."


def _test(inference: Inference) -> str:
    if inference.z_threshold is not None:
        return f"Hot where z exceeds {inference.z_threshold:g}, with no control of false discoveries."
    null = {
        NORMAL: "the normal curve",
        PERMUTATION: f"{inference.permutations:,} shuffles with seed {inference.seed}",
    }.get(inference.null, "the values dealt out at random")
    control = (
        "false discoveries controlled" if inference.correction == FDR else "no control of false discoveries"
    )
    return f"Two-sided p from {null}; {control}."
