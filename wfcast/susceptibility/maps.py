"""The study's rasters, each with a picture and a QGIS style, and its table of places."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wfcast.geo.cells import to_lonlat
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import cell_size
from wfcast.products.cog import Band, write_cog
from wfcast.products.legends import Legend, write_qgis_style
from wfcast.products.maps import Caption, write_map
from wfcast.products.names import OCCURRENCE_RASTER
from wfcast.products.stac import write_stac_item
from wfcast.products.tables import write_csv
from wfcast.susceptibility.against_hotspots import Comparison
from wfcast.susceptibility.findings import SHAP_SCALE, Findings
from wfcast.susceptibility.legends import AGAINST_HOTSPOTS, OCCURRENCE, SHAP, driver_legend, short

log = logging.getLogger(__name__)

SPREADSHEET_ROWS = 2**20 - 1
SHAP_NOTE = f"SHAP values are on {SHAP_SCALE}."


def write_probability(folder: Path, found: Findings) -> list[Path]:
    subject, fitted = found.subject, found.fitted
    planes = {
        Band("probability"): subject.paint(found.probability),
        Band("score"): subject.paint(fitted.score),
    }
    notes = [
        f"The probability of {fitted.model.card.event}, corrected for the balancing of the forest's samples."
    ]
    if fitted.held_out is not None:
        held_out = subject.paint(subject.by_row(fitted.model.card.calibration(fitted.held_out)))
        auc = fitted.metrics["spatial_cv"]["auc"]
        notes += [f"AUC on held-out blocks: {auc['median']:.2f} ({auc['low']:.2f} to {auc['high']:.2f})."]
        if np.isfinite(held_out).any():
            planes[Band("held_out_probability")] = held_out
            notes += [
                "The forest remembers the fires that it was fitted on; band 3 is from forests that did not see them."
            ]
    tags = {"probability_of": fitted.model.card.event}
    files = _publish(folder / OCCURRENCE_RASTER, found, planes, OCCURRENCE, "Fire occurrence", notes, tags)
    if subject.days:
        tags |= _tags(found)
        files.append(write_stac_item(files[0].stem, files, subject.grid, subject.days, tags))
    return files


def write_shap(folder: Path, found: Findings) -> list[Path]:
    effects = np.array([found.subject.paint(column) for column in found.shap.T])
    planes = {Band(name, "strongest"): plane for name, plane in zip(found.names, effects, strict=True)}
    tags = {"shap_scale": SHAP_SCALE, "base_value": found.base_value}
    top = found.ranking[0]
    title = f"Effect of {short(found.names[top])}"
    files = _publish(folder / "shap.tif", found, planes, SHAP, title, [SHAP_NOTE], tags, top + 1)

    strongest = np.abs(np.nan_to_num(effects)).argmax(axis=0)
    effect = np.take_along_axis(effects, strongest[None], axis=0)[0]
    drivers = np.where(np.isnan(effect), np.nan, strongest + 1)
    planes = {Band("driver", "first"): drivers, Band("shap", "first"): effect}
    tags |= {f"driver_{number}": name for number, name in enumerate(found.names, 1)}
    notes = ["The predictor that moves each cell's score the most, up or down. Band 2 says which way."]
    legend = driver_legend(found.names, drivers)
    return files + _publish(
        folder / "dominant_driver.tif", found, planes, legend, "Dominant driver", notes, tags
    )


def write_missed_hotspots(folder: Path, found: Findings, comparison: Comparison) -> list[Path]:
    counts = comparison.metrics["confusion"]
    source = (
        "the saved forest" if found.fitted.held_out is None else "forests that did not see the place's block"
    )
    notes = [
        f"Of {counts['tp'] + counts['fn']:,} places with fire in hotspots, {counts['fn']:,} are missed by {source}.",
        f"Hotspots: Getis-Ord Gi* within {describe_distance(comparison.metrics['distance_m'])}, at 95% "
        "confidence with false discoveries controlled.",
    ]
    tags = {f"class_{number}": label for number, label in enumerate(AGAINST_HOTSPOTS.labels)}
    planes = {Band("outcome"): comparison.classes}
    return _publish(
        folder / "missed_hotspots.tif", found, planes, AGAINST_HOTSPOTS, "Missed hotspots", notes, tags
    )


def write_places(folder: Path, found: Findings) -> list[Path]:
    subject, fitted = found.subject, found.fitted
    if len(subject.x) > SPREADSHEET_ROWS:
        log.info("There are more places than a spreadsheet has rows, so places.csv is not written.")
        return []
    lon, lat = to_lonlat(subject.x, subject.y, subject.grid)
    whole = {"fire": subject.fire} | fitted.folds
    results = {"probability": found.probability, "score": fitted.score}
    if fitted.held_out is not None:
        results["held_out_score"] = subject.by_row(fitted.held_out)
    parts = [
        pd.DataFrame({"lon": lon, "lat": lat}).round(6),
        pd.DataFrame({name: subject.by_row(values) for name, values in whole.items()}, dtype="Int32"),
        pd.DataFrame(results).round(6),
        fitted.predictors,
        pd.DataFrame(found.shap.round(6), columns=found.names).add_prefix("shap_"),
    ]
    return [write_csv(folder / "places.csv", pd.concat(parts, axis=1))]


def _tags(found: Findings) -> dict[str, Any]:
    return {"model": found.fitted.model.label, "simulated": found.simulated}


def _publish(
    path: Path,
    found: Findings,
    planes: Mapping[Band, np.ndarray],
    legend: Legend,
    title: str,
    notes: list[str],
    tags: Mapping[str, Any],
    band: int = 1,
) -> list[Path]:
    subject = found.subject
    cog = write_cog(
        path, subject.grid, list(planes), np.array(list(planes.values())), {**tags, **_tags(found)}
    )
    subtitle = f"{describe_distance(cell_size(subject.grid))} cells; {found.fitted.model.label}"
    caption = Caption(f"{title}: {short(subject.name)}", subtitle, notes, found.simulated)
    return [cog, write_map(cog, legend, caption, subject.outline, band), write_qgis_style(cog, legend, band)]
