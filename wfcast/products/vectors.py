"""The one writer of GeoPackages."""

from collections.abc import Mapping
from pathlib import Path

from geopandas import GeoDataFrame
from pyogrio.errors import DataLayerError, DataSourceError

from wfcast.files import atomic


def write_geopackage(path: Path, layers: Mapping[str, GeoDataFrame]) -> Path:
    """Replace the file with these layers. One without rows is written too, so that "none" is an answer."""
    with atomic(path, DataSourceError, DataLayerError) as draft:
        for name, features in layers.items():
            kind = {"geometry_type": "MultiPolygon"} if features.empty else {}
            # Version 1.3 opens without a warning in older QGIS.
            features.to_file(draft, layer=name, driver="GPKG", index=False, VERSION="1.3", **kind)
    return path
