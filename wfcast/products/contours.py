"""Filled probability contours as GeoJSON and KML. They follow cell edges, so they agree with the COG."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import rasterio
import shapely
from rasterio.features import shapes
from rasterio.warp import transform_geom
from rasterio.windows import Window

from wfcast.files import write_text
from wfcast.geo.grids import chunk_slices
from wfcast.geo.shapes import LONLAT
from wfcast.marks import marked
from wfcast.products.cog import STRIDE
from wfcast.products.legends import Legend

LOWEST = 0.01
DECIMALS = 6
KML_OPACITY = "b0"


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
            "geometry": shapely.geometry.mapping(area),
        }
        for number, area in areas.items()
    ]
    collection = {"type": "FeatureCollection", "name": title, "features": features}
    return [
        write_text(cog.with_suffix(".geojson"), json.dumps(collection, separators=(",", ":"))),
        write_text(cog.with_suffix(".kml"), _kml(title, features)),
    ]


def _class_areas(cog: Path, legend: Legend) -> dict[int, shapely.Geometry]:
    polygons, parts = defaultdict(list), 0
    with rasterio.open(cog) as raster:
        for cells in chunk_slices(raster.shape, STRIDE):
            values = raster.read(1, window=(window := Window.from_slices(*cells)))
            if (wanted := values >= LOWEST).any():
                parts += 1
                for polygon, number in shapes(
                    legend.classify(values), wanted, 4, raster.window_transform(window)
                ):
                    polygons[int(number)].append(polygon["coordinates"])
        areas = {}
        for number in sorted(polygons):
            area = shapely.geometry.shape({"type": "MultiPolygon", "coordinates": polygons[number]})
            joined = shapely.union_all(area.geoms) if parts > 1 else area
            # GDAL also cuts at the date line.
            lonlat = shapely.geometry.shape(transform_geom(raster.crs, LONLAT, joined, precision=DECIMALS))
            valid = shapely.make_valid(lonlat, method="structure", keep_collapsed=False)
            areas[number] = shapely.orient_polygons(shapely.multipolygons(shapely.get_parts(valid)))
    return areas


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
