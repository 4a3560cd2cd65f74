"""The user's own rasters and vectors as predictors."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import shapely

from wfcast.arguments import PathLike, as_path, several
from wfcast.cube.catalogue import ALIASES
from wfcast.errors import WfcastError
from wfcast.geo.grids import footprint
from wfcast.geo.shapes import LONLAT, VECTOR_SUFFIXES, transformer
from wfcast.sources.archives import content_suffix, data_files, is_raster
from wfcast.sources.located import Layout
from wfcast.sources.numbers import to_numbers
from wfcast.sources.rasters import open_raster
from wfcast.sources.tables import read_table
from wfcast.susceptibility.choice import Choice
from wfcast.susceptibility.cube_predictors import FWI
from wfcast.susceptibility.labelled import Located, read_located, read_predictors
from wfcast.susceptibility.raster_predictors import RasterLayer, any_layer
from wfcast.susceptibility.sites import Sites

log = logging.getLogger(__name__)

# Files, each as PATH or NAME=PATH; or a dictionary from name to path.
PredictorSpecs = PathLike | Sequence[PathLike] | Mapping[str, PathLike]
Opened = TypeVar("Opened")

DISTANCES = {
    **dict.fromkeys(("road", "roads"), "distance_to_road"),
    **dict.fromkeys(("rail", "rails", "railway", "railways", "railroads"), "distance_to_railway"),
    **dict.fromkeys(("settlement", "settlements", "towns"), "distance_to_settlement"),
}
# Polygons over more of the places than this are zones with attributes. Others are things to be near.
ZONES_COVER = 0.5


@dataclass(frozen=True)
class PredictorFiles:
    specs: PredictorSpecs = ()
    # For files that have none of their own.
    crs: str | None = None
    # By predictor; with a single raster, the name may be "".
    variables: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)

    @contextmanager
    def opened(self) -> Iterator[tuple[dict[str, RasterLayer], dict[str, Located]]]:
        """The rasters and the vectors, by name. Archives stay unpacked while the block lasts."""
        rasters: dict[str, list[Path]] = defaultdict(list)
        vectors: dict[str, Located] = {}
        with ExitStack() as stack:
            found = []
            for given, source in self.named():
                paths = stack.enter_context(data_files([source]))
                # Beside a folder's rasters lie outlines and fires, which are no predictors.
                found += [(given, path) for path in list(filter(is_raster, paths)) or paths]
            own_names = _own_names([path for given, path in found if not given])
            for given, path in found:
                name = predictor_name(given or own_names[path])
                if is_raster(path):
                    rasters[name].append(path)
                elif vectors.setdefault(name, shapes := self._vector(path)) is not shapes:
                    raise WfcastError(f"Two vector files are named {name}. Merge them, or give NAME=FILE.")
            variables, units = (
                _by_raster(self.variables, rasters, "variable"),
                _by_raster(self.units, rasters, "unit"),
            )
            yield (
                {
                    name: self._layer(name, paths, variables.get(name), units.get(name))
                    for name, paths in rasters.items()
                },
                vectors,
            )

    def named(self) -> Iterator[tuple[str, Path]]:
        if isinstance(self.specs, Mapping):
            yield from ((name, as_path(path)) for name, path in self.specs.items())
            return
        for spec in several(self.specs):
            name, equals, path = str(spec).partition("=")
            yield (name, as_path(path)) if equals and not Path(spec).exists() else ("", as_path(spec))

    def _layer(self, name: str, paths: Sequence[Path], variable: str | None, unit: str | None) -> RasterLayer:
        rasters = [self._with_crs(partial(open_raster, path, variable, hint=name)) for path in paths]
        if len(paths) > 1:
            log.info(f"{name} is the mean of {len(paths)} files, as its tiles or dates.")
        rasters = [replace(raster, unit=unit or raster.unit) for raster in rasters]
        return RasterLayer(any_layer(name), rasters, _class_names(paths[0]))

    def _with_crs(self, read: Callable[[str | None], Opened]) -> Opened:
        """--crs is for the fires or the table, and must not override a predictor's own."""
        try:
            return read(None)
        except WfcastError:
            if self.crs is None:
                raise
            return read(self.crs)

    def _vector(self, path: Path) -> Located:
        if content_suffix(path) not in VECTOR_SUFFIXES:
            raise WfcastError(
                f"{path.name} is neither a raster nor a vector file, so it cannot be a --predictor."
            )
        return self._with_crs(lambda crs: read_located(path, Layout(crs=crs)))


def _by_raster(settings: Mapping[str, str], rasters: Collection[str], option: str) -> dict[str, str]:
    only = next(iter(rasters)) if len(rasters) == 1 else ""
    named = {predictor_name(name) or only: value for name, value in settings.items()}
    if named.keys() - rasters:
        raise WfcastError(
            f"Write --{option} as NAME=VALUE, with a raster's name: {', '.join(rasters) or 'none is given'}."
        )
    return named


def _own_names(paths: list[Path]) -> dict[Path, str]:
    """A name ends at its first dot, unless that would join files which differ in more than their dates."""
    undated = {path: re.sub(r"\d{4,}([._-]\d\d\b)*", "", path.stem.lower()) for path in paths}
    sharing = Counter(stem.split(".")[0] for stem in set(undated.values()))
    return {
        path: path.stem if sharing[stem.split(".")[0]] > 1 else path.name.split(".")[0]
        for path, stem in undated.items()
    }


def predictor_name(text: str) -> str:
    name = re.sub(r"\W+", "_", text.strip().lower())
    return (ALIASES | {"fire_weather_index": FWI}).get(name, name)


def _class_names(raster: Path) -> dict[float, str]:
    """From landuse_codes.csv beside landuse.tif: a column of codes and one of names."""
    wanted = f"{raster.stem}_codes.csv".lower()
    if not (legend := next((path for path in raster.parent.iterdir() if path.name.lower() == wanted), None)):
        return {}
    cells = read_table(legend).cells
    return dict(zip(to_numbers(cells.iloc[:, 0]), cells.iloc[:, 1], strict=True))


def vector_predictors(name: str, vector: Located, sites: Sites, choice: Choice) -> pd.DataFrame:
    """At each place: the attributes of zones, or the distance in metres to the nearest of other shapes."""
    move = transformer(LONLAT, str(sites.grid.crs)).transform
    shapes = shapely.transform(np.asarray(vector.shapes), move, interleaved=False)
    usable = np.isfinite(shapely.bounds(shapes)).all(axis=1)
    vector, index, places = (
        vector.where(usable),
        shapely.STRtree(shapes[usable]),
        shapely.points(sites.x, sites.y),
    )
    frame = footprint(sites.grid)
    if not len(index.query(frame.buffer(frame.length / 4))):
        raise WfcastError(
            f"{vector.table.name} lies far outside the study area. Check its coordinate system."
        )

    distance = DISTANCES.get(name, name if name.startswith("distance") else None)
    if distance is None:
        zone = np.full(len(places), -1)
        zones, inside = shapely.STRtree(places).query(index.geometries, "intersects")
        zone[inside] = zones
        if (zone >= 0).mean() > ZONES_COVER and shapely.area(index.geometries).any():
            coordinates = np.column_stack([vector.lon, vector.lat, *move(vector.lon, vector.lat)])
            attributes = read_predictors(vector, coordinates, choice)
            return attributes.reindex(zone).reset_index(drop=True)
    metres = index.query_nearest(places, return_distance=True, all_matches=False)[1]
    return pd.DataFrame({distance or f"distance_to_{name}": metres})
