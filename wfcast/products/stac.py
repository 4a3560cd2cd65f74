"""STAC items, which make a product findable and say where it came from."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import shapely
from odc.geo.geobox import GeoBox

from wfcast.days import to_date
from wfcast.files import is_scratch, write_json
from wfcast.geo.grids import lonlat_bounds
from wfcast.geo.shapes import lonlat_box, wrap_longitude

STAC_VERSION = "1.1.0"
PROJECTION = "https://stac-extensions.github.io/projection/v2.0.0/schema.json"
ASSETS = {
    ".tif": ("data", "image/tiff; application=geotiff; profile=cloud-optimized", "data"),
    ".png": ("map", "image/png", "overview"),
    ".geojson": ("contours", "application/geo+json", "visual"),
    ".kml": ("contours-kml", "application/vnd.google-earth.kml+xml", "visual"),
    ".qml": ("style", "application/xml", "style"),
}


def valid_window(days: range) -> tuple[str, str]:
    return f"{to_date(days[0])}T00:00:00Z", f"{to_date(days[-1])}T23:59:59Z"


def write_stac_item(
    item_id: str, files: list[Path], grid: GeoBox, days: range, tags: Mapping[str, Any]
) -> Path:
    """Describe a COG, the first of `files`, and the map and style beside it."""
    west, south, east, north = lonlat_bounds(grid)
    west, east = (-180, 180) if east - west > 359.999 else (west, east)
    bounds = (float(wrap_longitude(west)), max(south, -90), float(wrap_longitude(east)), min(north, 90))
    start, end = valid_window(days)
    assert grid.crs is not None
    code = str(grid.crs) if str(grid.crs).startswith("EPSG:") else None
    item = {
        "type": "Feature",
        "stac_version": STAC_VERSION,
        "stac_extensions": [PROJECTION],
        "id": item_id,
        "bbox": bounds,
        "geometry": shapely.geometry.mapping(shapely.orient_polygons(lonlat_box(*bounds))),
        "properties": {
            "datetime": start,
            "start_datetime": start,
            "end_datetime": end,
            "proj:code": code,
            **({} if code else {"proj:wkt2": grid.crs.wkt}),
            "proj:shape": grid.shape.yx,
            "proj:transform": grid.affine[:6],
            **{f"wfcast:{name}": value for name, value in tags.items()},
        },
        "links": [],
        "assets": {
            key: {"href": f"./{quote(file.name)}", "type": media_type, "roles": [role]}
            for file in files
            for key, media_type, role in [ASSETS[file.suffix]]
        },
    }
    return write_json(files[0].with_suffix(".json"), item)


def write_catalogue(folder: Path, description: str) -> Path:
    """A static catalogue of the forecasts under `folder`. It is rebuilt from the items, so it cannot drift."""
    items = sorted(
        path for path in folder.rglob("fire_probability_*.json") if not is_scratch(path.relative_to(folder))
    )
    links = [
        {
            "rel": "item",
            "href": f"./{quote(path.relative_to(folder).as_posix())}",
            "type": "application/geo+json",
            "title": json.loads(path.read_text(encoding="utf-8"))["id"],
        }
        for path in items
    ]
    root = {"rel": "root", "href": "./catalog.json", "type": "application/json"}
    catalogue = {"type": "Catalog", "stac_version": STAC_VERSION, "id": "wfcast", "description": description}
    return write_json(folder / "catalog.json", catalogue | {"links": [root, *links]})
