"""STAC items, which make a product findable and say where it came from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import shapely
from odc.geo.geobox import GeoBox

from wfcast.days import to_date
from wfcast.files import write_json
from wfcast.geo.grids import lonlat_bounds
from wfcast.geo.shapes import lonlat_box, wrap_longitude

PROJECTION = "https://stac-extensions.github.io/projection/v2.0.0/schema.json"
ASSETS = {
    ".tif": ("data", "image/tiff; application=geotiff; profile=cloud-optimized", "data"),
    ".png": ("map", "image/png", "overview"),
    ".qml": ("style", "application/xml", "style"),
}


def valid_window(days: range) -> tuple[str, str]:
    return f"{to_date(days[0])}T00:00:00Z", f"{to_date(days[-1])}T23:59:59Z"


def write_stac_item(
    item_id: str, files: list[Path], grid: GeoBox, days: range, tags: Mapping[str, Any]
) -> Path:
    """Describe a COG, the first of `files`, and the map and style beside it."""
    west, south, east, north = lonlat_bounds(grid)
    bounds = (float(wrap_longitude(west)), max(south, -90), float(wrap_longitude(east)), min(north, 90))
    start, end = valid_window(days)
    assert grid.crs is not None
    code = str(grid.crs) if str(grid.crs).startswith("EPSG:") else None
    item = {
        "type": "Feature",
        "stac_version": "1.1.0",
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
