"""Reading vector files into longitude and latitude."""

from pathlib import Path

import geopandas
import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from wfcast.errors import WfcastError
from wfcast.geo.shapes import LONLAT, parse_crs, wrap_longitude


def read_vector(path: Path, crs: str | None = None) -> geopandas.GeoDataFrame:
    """The file's features as valid longitude/latitude shapes. `crs` overrides the file's own."""
    try:
        layers = [name for name, kind in pyogrio.list_layers(path) if kind]
        if len(layers) != 1:
            raise WfcastError(
                f"{path.name} holds {len(layers)} layers of shapes ({', '.join(layers)}). "
                "Export the one you want to a file of its own."
            )
        features = geopandas.read_file(path, layer=layers[0], on_invalid="fix")
    except (DataSourceError, DataLayerError) as error:
        raise WfcastError(f"{path.name} cannot be read as a vector file: {error}") from None
    if crs:
        features = features.set_crs(parse_crs(crs), allow_override=True)
    if features.crs is None:
        raise WfcastError(f"{path.name} has no coordinate system. Restore its .prj file, or give --crs.")
    features = features.to_crs(LONLAT)
    lon, lat = shapely.get_coordinates(features.geometry.array).T
    if np.any(np.abs(lat) > 90) or np.any(np.abs(lon) > 360):
        raise WfcastError(
            f"{path.name} has coordinates that do not fit its coordinate system: they are projected, or "
            "latitude and longitude are swapped. Save it with the right one, or give --crs."
        )
    return features.set_geometry(features.geometry.make_valid().map(_split_at_date_line, na_action="ignore"))


def _split_at_date_line(shape: shapely.Geometry) -> shapely.Geometry:
    """Bring 0-360 longitudes into -180..180."""
    if shape.is_empty or shape.bounds[2] <= 180:
        return shape
    if shape.bounds[0] > 180:
        return shapely.transform(shape, lambda lon, lat: (wrap_longitude(lon), lat), interleaved=False)
    beyond = shapely.affinity.translate(shape.intersection(shapely.box(180, -90, 540, 90)), -360)
    return shape.intersection(shapely.box(-180, -90, 180, 90)).union(beyond)
