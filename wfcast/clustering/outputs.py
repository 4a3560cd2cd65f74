"""The files of a hotspot analysis."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from geopandas import GeoDataFrame

from wfcast.clustering.clusters import outline_labels
from wfcast.clustering.field import Field
from wfcast.clustering.legends import PATTERN, legend_for
from wfcast.clustering.significance import HOT, Significance, normal_p
from wfcast.clustering.trends import PATTERNS, Emergence
from wfcast.files import write_json
from wfcast.geo.cells import locate, to_grid_crs
from wfcast.products.cog import Band, write_cog
from wfcast.products.legends import write_qgis_style
from wfcast.products.maps import CLOSE_UP_CELLS, Caption, first_apart, write_map
from wfcast.products.names import HOTSPOTS_RASTER, HOTSPOTS_SUMMARY
from wfcast.products.stac import write_stac_item
from wfcast.products.vectors import write_geopackage

BANDS = (Band("count"), Band("z", "strongest"), Band("p", "smallest"), Band("class", "strongest"))
CLASS_BAND = len(BANDS)
EMERGING_BANDS = (
    Band("pattern", "strongest"),
    Band("trend_z", "strongest"),
    Band("trend_p", "smallest"),
    Band("hot_periods"),
)
EMERGING_RASTERS = ("emerging", "emerging_z", "emerging_class")
STAC_ITEM = "hotspots.json"
EMERGING_FILES = (*(f"{name}.tif" for name in EMERGING_RASTERS), "emerging.png", "emerging.qml")
# Those that could be mistaken for an input.
OUTPUTS = (HOTSPOTS_RASTER, HOTSPOTS_SUMMARY, "hotspots.gpkg", STAC_ITEM, *EMERGING_FILES)
CLOSE_UPS = 2
# What a feature gains. A GeoPackage also keeps `fid` and `geom` for itself, and ignores case.
ADDED_COLUMNS = ("count", "z", "p", "class")


def optional_outputs(folder: Path) -> list[str]:
    """What the earlier analysis here wrote that not every one does, by its own summary."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        earlier = json.loads((folder / HOTSPOTS_SUMMARY).read_text(encoding="utf-8"))
        return [STAC_ITEM] * bool(earlier["period"]) + [*EMERGING_FILES] * ("emerging" in earlier)
    return []


def write_outputs(
    folder: Path,
    field: Field,
    found: Significance,
    clusters: GeoDataFrame,
    emerging: Emergence | None,
    summary: dict[str, Any],
) -> list[Path]:
    tags = {
        name: value
        for name, value in summary.items()
        if value is not None and not isinstance(value, dict | list)
    } | (summary["period"] or {})
    columns = (field.values, found.z, found.p, found.classes)
    cog = write_cog(folder / HOTSPOTS_RASTER, field.grid, BANDS, field.paint(*columns), tags)
    legend = legend_for(summary["z_threshold"])
    caption = Caption(summary["title"], summary["subtitle"], summary["notes"], summary["simulated"])
    picture = write_map(cog, legend, caption, field.outline, CLASS_BAND, _close_ups(field, clusters))
    paths = [cog, picture, write_qgis_style(cog, legend, CLASS_BAND)]
    if field.days:
        paths.append(write_stac_item("hotspots", paths, field.grid, field.days, tags))

    layers = {"clusters": clusters}
    if field.features is not None:
        taken = {*ADDED_COLUMNS, "fid", "geom"}
        features = field.features.rename(
            columns=lambda name: f"input_{name}" if name.lower() in taken else name
        )
        layers["features"] = features.assign(**dict(zip(ADDED_COLUMNS, columns, strict=True)))
    if emerging:
        paths += _write_emerging(folder, field, emerging, summary["emerging"], caption, tags)
        layers["emerging"] = _pattern_polygons(field, emerging)
    if summary["simulated"]:
        layers = {name: layer.assign(simulated=True) for name, layer in layers.items()}
    return [
        *paths,
        write_geopackage(cog.with_suffix(".gpkg"), layers),
        write_json(folder / HOTSPOTS_SUMMARY, summary),
    ]


def _close_ups(field: Field, clusters: GeoDataFrame) -> list[tuple[int, int]]:
    """The strongest hotspots that lie apart, on a grid in metres that is too large to show its cells."""
    grid, hot = field.grid, clusters[clusters.kind == "hot"]
    if field.features is not None or max(grid.shape) < 4 * CLOSE_UP_CELLS or min(grid.shape) < CLOSE_UP_CELLS:
        return []
    if not np.isclose(grid.affine.a, field.facts["cell_metres"], rtol=0.01):
        return []
    rows, cols, _ = locate(*to_grid_crs(hot.peak_lon.to_numpy(), hot.peak_lat.to_numpy(), grid), grid)
    return first_apart(zip(rows.astype(int).tolist(), cols.astype(int).tolist(), strict=True), CLOSE_UPS)


def _write_emerging(
    folder: Path,
    field: Field,
    found: Emergence,
    facts: dict[str, Any],
    caption: Caption,
    tags: dict[str, Any],
) -> list[Path]:
    tags = tags | {"step": facts["step"], "reference": facts["reference"]}
    columns = (found.pattern, found.trend_z, normal_p(found.trend_z), (found.classes >= HOT).sum(axis=0))
    patterns, z, classes = (folder / f"{name}.tif" for name in EMERGING_RASTERS)
    cog = write_cog(patterns, field.grid, EMERGING_BANDS, field.paint(*columns), tags)
    caption = replace(
        caption,
        title=f"Emerging h{caption.title[1:]}",
        subtitle=f"{field.facts['region']}, by {facts['step']}",
        notes=[facts["note"], *(note for note in caption.notes if not note.startswith("Left out"))],
    )
    bands = [Band(name, "strongest") for name in facts["periods"]]
    return [
        cog,
        write_map(cog, PATTERN, caption, field.outline),
        write_qgis_style(cog, PATTERN),
        write_cog(z, field.grid, bands, field.paint(*found.z), tags),
        write_cog(classes, field.grid, bands, field.paint(*found.classes), tags),
    ]


def _pattern_polygons(field: Field, found: Emergence) -> GeoDataFrame:
    code = np.nan_to_num(found.pattern).astype(int)
    codes, cells = np.unique(code[code != 0], return_counts=True)
    return GeoDataFrame(
        {"pattern": codes, "name": np.array(PATTERN.labels)[codes + len(PATTERNS)], "cells": cells},
        geometry=outline_labels(field, np.where(code, code + len(PATTERNS) + 1, 0)),
        crs=field.grid.crs.wkt,  # type: ignore[union-attr]
    )
