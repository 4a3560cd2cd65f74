"""Filled probability contours as GeoJSON and KML. They follow cell edges, so they agree with the COG."""

import json
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.features import shapes
from rasterio.windows import Window

from wfcast.files import write_text
from wfcast.geo.grids import chunk_slices
from wfcast.geo.shapes import LONLAT, tidied, transformer
from wfcast.marks import marked
from wfcast.products.cog import STRIDE
from wfcast.products.legends import Legend

LOWEST = 0.01
DECIMALS = 6
KML_OPACITY = "b0"
# Rings of points, the outer one first.
Polygon = list[list[Any]]


def write_contours(cog: Path, legend: Legend, tags: Mapping[str, Any]) -> list[Path]:
    """One feature for each of the legend's classes from 1% up."""
    areas = _class_areas(cog, legend)
    title = marked(tags["meaning"], tags["simulated"])
    features = [
        {
            "type": "Feature",
            "properties": {
                "label": legend.labels[number],
                "from": legend.breaks[number - 1],
                "to": (*legend.breaks, 1)[number],
                "fill": legend.colours[number],
                **{name: tags[name] for name in ("valid_start", "valid_end", "sensor", "model", "simulated")},
            },
            "geometry": {"type": "MultiPolygon", "coordinates": area},
        }
        for number, area in areas.items()
    ]
    collection = {"type": "FeatureCollection", "name": title, "features": features}
    return [
        write_text(cog.with_suffix(".geojson"), json.dumps(collection, separators=(",", ":"))),
        write_text(cog.with_suffix(".kml"), _kml(title, features)),
    ]


def _class_areas(cog: Path, legend: Legend) -> dict[int, list[Polygon]]:
    """Each class's polygons in degrees."""
    found, windows = [], 0
    with rasterio.open(cog) as raster:
        to_degrees = transformer(raster.crs.to_wkt(), LONLAT).transform
        for cells in chunk_slices(raster.shape, STRIDE):
            values = raster.read(1, window=(window := Window.from_slices(*cells)))
            if (wanted := values >= LOWEST).any():
                windows += 1
                found += shapes(legend.classify(values), wanted, 4, raster.window_transform(window))
    areas = {}
    for number in sorted({int(number) for _, number in found}):
        polygons = _from_rings([polygon["coordinates"] for polygon, its in found if its == number])
        polygons = _joined_at_seams(polygons, raster.transform) if windows > 1 else polygons
        lonlat = shapely.transform(
            polygons, lambda xy: np.round(np.column_stack(to_degrees(*xy.T)), DECIMALS)
        )
        parts = shapely.get_parts(tidied(lonlat))
        areas[number] = _to_rings(shapely.orient_polygons(parts[shapely.area(parts) > 0]))
    return areas


def _joined_at_seams(polygons: np.ndarray, corner: Affine) -> np.ndarray:
    """Only those that end at a window's edge can go on in the next."""
    edges = (shapely.bounds(polygons) - [corner.c, corner.f] * 2) / corner.a
    at_seam = (edges.round() % STRIDE == 0).any(axis=1)
    return np.r_[polygons[~at_seam], shapely.get_parts(shapely.union_all(polygons[at_seam]))]


def _from_rings(polygons: list[Polygon]) -> np.ndarray:
    rings = [ring for polygon in polygons for ring in polygon]
    offsets = tuple(np.cumsum([0, *map(len, parts)]) for parts in (rings, polygons))
    points = np.array([point for ring in rings for point in ring])
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets)


def _to_rings(polygons: np.ndarray) -> list[Polygon]:
    _, points, offsets = shapely.to_ragged_array(polygons)
    nested = points.tolist()
    for ends in offsets:
        nested = [nested[start:stop] for start, stop in pairwise(ends.tolist())]
    return nested


def _kml(title: str, features: list[dict[str, Any]]) -> str:
    def add(parent: Element, path: str, text: str | None = None) -> Element:
        for tag in path.split("/"):
            parent = SubElement(parent, tag)
        parent.text = text
        return parent

    kml = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = add(kml, "Document")
    add(document, "name", title)
    for feature in features:
        mark, fill = add(document, "Placemark"), feature["properties"]["fill"]
        add(mark, "name", feature["properties"]["label"])
        style = add(mark, "Style/PolyStyle")
        add(style, "color", KML_OPACITY + fill[5:7] + fill[3:5] + fill[1:3])
        add(style, "outline", "0")
        parts = add(mark, "MultiGeometry")
        for rings in feature["geometry"]["coordinates"]:
            polygon = add(parts, "Polygon")
            for number, ring in enumerate(rings):
                side = "innerBoundaryIs" if number else "outerBoundaryIs"
                add(polygon, f"{side}/LinearRing/coordinates", " ".join(f"{lon},{lat}" for lon, lat in ring))
    return tostring(kml, encoding="unicode") + "\n"
