"""Reading vector files into longitude and latitude."""

import zipfile
from pathlib import Path, PurePosixPath

import geopandas
import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from wfcast.errors import WfcastError
from wfcast.geo.shapes import LONLAT, VECTOR_SUFFIXES, parse_crs, tidied


def read_vector(
    path: Path, crs: str | None = None, crs_option: str | None = "--crs"
) -> geopandas.GeoDataFrame:
    """The file's features as valid longitude/latitude shapes. `crs` overrides the file's own.

    `crs_option` is how the user could give that, if at all.
    """
    source, or_give = _unpacked(path), f", or give {crs_option}" if crs_option else ""
    try:
        layers = [name for name, kind in pyogrio.list_layers(source) if kind]
        if len(layers) != 1:
            raise WfcastError(
                f"{path.name} holds {len(layers)} layers of shapes ({', '.join(layers)}). "
                "Export the one you want to a file of its own."
            )
        features = geopandas.read_file(source, layer=layers[0], on_invalid="fix")
    except (DataSourceError, DataLayerError) as error:
        raise WfcastError(f"{path.name} cannot be read as a vector file: {error}") from None
    if crs:
        features = features.set_crs(parse_crs(crs), allow_override=True)
    if features.crs is None:
        raise WfcastError(f"{path.name} has no coordinate system. Restore its .prj file{or_give}.")
    features = features.to_crs(LONLAT)
    lon, lat = shapely.get_coordinates(features.geometry.array).T
    if np.any(np.abs(lat) > 90) or np.any(np.abs(lon) > 360):
        raise WfcastError(
            f"{path.name} has coordinates that do not fit its coordinate system: they are projected, or "
            f"latitude and longitude are swapped. Save it with the right one{or_give}."
        )
    shapes = tidied(features.geometry.to_numpy())
    return features.set_geometry(
        geopandas.GeoSeries(shapes, features.index, LONLAT, name=features.geometry.name)
    )


def _unpacked(path: Path) -> str:
    """GDAL looks only at the top of a zip, and people zip whole folders."""
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = [PurePosixPath(name) for name in archive.namelist()]
        found = [name for name in members if name.suffix.lower() in VECTOR_SUFFIXES and name.name[0] != "."]
        if len(found) == 1:
            return f"/vsizip/{path.resolve()}/{found[0]}"
    return str(path)
