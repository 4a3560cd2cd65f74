"""The rasters that the report's map can show, each with the words that say what it is."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox
from rasterio.vrt import WarpedVRT

from wfcast.cube.workspace import Workspace
from wfcast.forecast.result import Forecast
from wfcast.geo.distances import describe_distance
from wfcast.products.legends import PROBABILITY, Legend
from wfcast.products.names import (
    HOTSPOTS_FOLDER,
    HOTSPOTS_RASTER,
    HOTSPOTS_SUMMARY,
    OCCURRENCE_FOLDER,
    OCCURRENCE_RASTER,
)

# Larger rasters are shown by an overview, which keeps the page quick on a phone and small enough to mail.
MOST_CELLS = 4_000_000


@dataclass(frozen=True)
class MapLayer:
    name: str
    caption: str
    legend: Legend
    is_probability: bool
    values: np.ndarray
    bounds: tuple[float, float, float, float]


def forecast_layer(forecast: Forecast, grid: GeoBox) -> MapLayer:
    tags = forecast.provenance
    name = f"{forecast.date:%a} {forecast.date.day} {forecast.date:%b}"
    caption = f"{tags['meaning']}. Lead {tags['lead_days']}: {forecast.expected_cells:,.0f} cells with fire expected."
    return _layer(name, caption, PROBABILITY, forecast.path, "fire_probability", grid)


def analysis_layers(workspace: Workspace) -> list[MapLayer]:
    """Hotspots and occurrence, where those commands have written into the workspace."""
    from wfcast.clustering.legends import legend_for
    from wfcast.susceptibility.legends import OCCURRENCE

    layers = []
    hotspots, summary = (
        workspace.path / HOTSPOTS_FOLDER / name for name in (HOTSPOTS_RASTER, HOTSPOTS_SUMMARY)
    )
    if hotspots.exists() and summary.exists():
        told = json.loads(summary.read_text(encoding="utf-8"))
        caption = f"{told['title']}: {told['subtitle']}. This is the past, not a forecast."
        layers.append(
            _layer("Hotspots", caption, legend_for(told["z_threshold"]), hotspots, "class", workspace.grid)
        )
    occurrence = workspace.path / OCCURRENCE_FOLDER / OCCURRENCE_RASTER
    if occurrence.exists():
        with rasterio.open(occurrence) as raster:
            caption, band = (
                f"The long-run probability of {raster.tags()['probability_of']}.",
                raster.descriptions[0],
            )
        layers.append(_layer("Occurrence", caption, OCCURRENCE, occurrence, band, workspace.grid))
    return layers


def _layer(name: str, caption: str, legend: Legend, cog: Path, band: str, grid: GeoBox) -> MapLayer:
    with rasterio.open(cog) as raster:
        number = raster.descriptions.index(band) + 1
        level = int(np.ceil(np.log(max(raster.height * raster.width / MOST_CELLS, 1)) / np.log(4)))
        if level:
            caption += (
                f" Each square shows the strongest cell in {describe_distance(raster.res[0] * 2**level)}."
            )
    options = {"overview_level": level - 1} if level else {}
    with rasterio.open(cog, **options) as raster, WarpedVRT(raster, crs=str(grid.crs)) as warped:
        shown = raster if raster.crs == warped.crs else warped
        return MapLayer(name, caption, legend, band != "class", shown.read(number), tuple(shown.bounds))
