"""Tables of daily readings at weather stations, gridded into layers."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from shapely import Geometry

from wfcast.cube.catalogue import Kind, Layer, layer_named
from wfcast.cube.layers import add_piece, keep_pieces, storage_grid
from wfcast.cube.units import CONVERSIONS, conversion, unit_choices
from wfcast.cube.workspace import Workspace
from wfcast.days import Limits
from wfcast.errors import WfcastError
from wfcast.geo.bearings import to_components
from wfcast.geo.cells import cell_centres, to_grid_crs
from wfcast.geo.shapes import lonlat_extent, padded_box
from wfcast.sources.cimis import CIMIS_LAYERS, is_cimis, read_cimis
from wfcast.sources.dates import TIME_AND_OFFSET, to_minutes_since_1970
from wfcast.sources.fills import without_fills
from wfcast.sources.layer_files import possible
from wfcast.sources.located import EASTING, LONGITUDE, Layout, positions
from wfcast.sources.numbers import to_numbers
from wfcast.sources.tables import Table, read_table

# A station counts up to this far away, and beyond it from any a cell is unknown.
REACH_METRES = 100_000
# Stations are about this far apart at best, so a finer grid would add nothing.
DETAIL_METRES = 16_000
PADDING_DEGREES = 0.25
# A station without a position takes all of its rows with it.
MOST_UNPLACED = 0.5
STATION = (
    "station",
    "station id",
    "station number",
    "stn id",
    "stid",
    "site",
    "site id",
    "id",
    "station name",
)
DATE = ("date", "day", "datetime", "time")


@dataclass(frozen=True)
class StationRequest:
    """What the user says of the files. `places` is a table of stations, for readings without coordinates."""

    layer: str | None
    variable: str | None
    unit: str | None
    places: Path | None
    layout: Layout
    limits: Limits


def read_stations(paths: list[Path], request: StationRequest) -> tuple[pd.DataFrame, Counter[str]]:
    """Readings as (station, day, lon, lat, layer, value) in the catalogue's units, and those dropped by reason."""
    places = None if request.places is None else _places(read_table(request.places), request.layout)
    # A folder may hold the table of stations beside the readings.
    files = [path for path in paths if request.places is None or not path.samefile(request.places)] or paths
    dropped: Counter[str] = Counter()
    parts = [part for path in files for part in _readings(path, request, places, dropped)]
    readings = pd.concat(parts, ignore_index=True)
    for reason, unwanted in {
        "no date": readings.day.isna(),
        "outside --start and --end": ~request.limits.admit(readings.day),
        "no value, an impossible one, or one flagged as faulty": readings.value.isna(),
        "no position": ~(readings.lon.between(-180, 360) & readings.lat.between(-90, 90)),
        "duplicate": readings.duplicated(),
    }.items():
        dropped[reason] += int(unwanted[readings.index].sum())
        readings = readings[~unwanted[readings.index]]
    if readings.empty:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in (+dropped).items()) or "no rows"
        raise WfcastError(
            f"The files hold no usable station reading ({reasons}). Check them and the options."
        )
    if (repeated := readings.station[readings.duplicated(["layer", "station", "day"])]).size:
        raise WfcastError(
            f"Station {repeated.iloc[0]} has several different readings on one day. Reduce them to daily values."
        )
    return readings.astype({"day": int}), +dropped


def _readings(
    path: Path, request: StationRequest, places: pd.DataFrame | None, dropped: Counter[str]
) -> Iterator[pd.DataFrame]:
    if is_cimis(path):
        if places is None:
            raise WfcastError(
                f"{path.name} does not say where its station is. Give the station list with --stations."
            )
        name = request.layer and layer_named(request.layer).name
        if name not in (None, *CIMIS_LAYERS) or request.variable or request.unit:
            raise WfcastError(
                f"CIMIS files give {', '.join(CIMIS_LAYERS)} in known units. Choose one with --layer, or none for all."
            )
        where, columns = read_cimis(path, places.height)
        where = _located(where, places)
        columns = {name: columns[name]} if name else columns
    else:
        table = read_table(path)
        dropped["a wrong number of cells"] += table.ragged
        where, columns = _where(table, request.layout, places), _values(table, request)
    for name, (values, unit) in columns.items():
        layer = layer_named(name)
        yield where.assign(
            layer=name, value=possible(without_fills(values), *conversion(unit, layer), layer, path.name)[0]
        )


def _where(table: Table, layout: Layout, places: pd.DataFrame | None) -> pd.DataFrame:
    dates = _required(table, layout.date_column, DATE, "dates", "Name it with --date-column.")
    # A station's day is its own, whatever the offset from UTC.
    days = (
        to_minutes_since_1970(
            dates.str.replace(TIME_AND_OFFSET, r"\1", regex=True), layout.date_order, table.name
        )
        // 1440
    )
    if places is not None:
        return _located(pd.DataFrame({"station": _names(table), "day": days}), places)
    if table.find(layout.x_column or "", *LONGITUDE, *EASTING) is None:
        raise WfcastError(
            f"{table.name} has no column of longitudes. Name it with --x-column, or give a table of places with "
            f"--stations. {table.listing()}"
        )
    lon, lat = positions(table, layout, MOST_UNPLACED)
    return pd.DataFrame(
        {
            "station": [f"at {x}, {y}" for x, y in zip(lon, lat, strict=True)],
            "day": days,
            "lon": lon,
            "lat": lat,
        }
    )


def _located(readings: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
    return readings.join(places[["lon", "lat"]], on="station")


def _places(table: Table, layout: Layout) -> pd.DataFrame:
    lon, lat = positions(table, layout, MOST_UNPLACED)
    heights = table.find("elev")  # in feet, as CIMIS lists it; only its humidity needs that
    places = pd.DataFrame(
        {
            "station": _names(table),
            "lon": lon,
            "lat": lat,
            "height": np.nan if heights is None else to_numbers(heights),
        }
    ).drop_duplicates(["station", "lon", "lat"])
    if (twice := places.station[places.station.duplicated()]).size:
        raise WfcastError(f"{table.name} puts station {twice.iloc[0]} in two places. Keep one.")
    return places.set_index("station")


def _names(table: Table) -> np.ndarray:
    """A spreadsheet turns 007 into 7 or 7.0, and it stays the same station."""
    names = _required(table, None, STATION, "stations", "Name that column `station`.")
    return names.str.replace(r"^0*(\d+)([.,]0+)?$", r"\1", regex=True).str.lower().to_numpy(object)


def _required(table: Table, named: str | None, usual: tuple[str, ...], what: str, remedy: str) -> pd.Series:
    column = table.column(named) if named else table.find(*usual)
    if column is None:
        raise WfcastError(f"{table.name} has no column of {what}. {remedy} {table.listing()}")
    return column


def _values(table: Table, request: StationRequest) -> dict[str, tuple[np.ndarray, str | None]]:
    if request.layer is None:
        raise WfcastError(
            f"Say which layer {table.name} holds, such as --layer wind_speed. {table.listing()}"
        )
    layer = layer_named(request.layer)
    if layer.kind == Kind.CATEGORY:
        raise WfcastError(f"{layer.name} holds classes, which cannot be interpolated. Ingest a raster of it.")
    column = _required(table, request.variable, (layer.name,), layer.name, "Name it with --variable.")
    stated = re.search(r"[(\[](.*?)[)\]]", str(column.name))
    unit = request.unit or (stated and stated[1])
    if not unit and layer.unit in CONVERSIONS and not layer.is_direction:
        # Miles an hour would pass for metres a second, and inches for millimetres.
        raise WfcastError(
            f"{table.name} does not give the unit of {column.name}. Give {unit_choices(layer)}."
        )
    if np.isnan(values := to_numbers(column)).all() and len(filled := column[column != ""]):
        raise WfcastError(
            f"{column.name} in {table.name} holds {filled.iloc[0]!r} and no numbers. Check --variable."
        )
    return {layer.name: (values, unit)}


def station_extent(readings: pd.DataFrame) -> Geometry:
    return padded_box(lonlat_extent(readings.lon.to_numpy(), readings.lat.to_numpy()), PADDING_DEGREES)


def add_stations(workspace: Workspace, readings: pd.DataFrame) -> int:
    """Store a step for each layer and day with a reading, all or none. Return how many steps were new."""
    grid, pieces = storage_grid(workspace.grid, DETAIL_METRES), []
    for name, of_layer in readings.groupby("layer"):
        layer = layer_named(str(name))
        places = of_layer.groupby("station")[["lon", "lat"]].first()
        weights = station_weights(*to_grid_crs(places.lon.to_numpy(), places.lat.to_numpy(), grid), grid)
        by_day = of_layer.pivot(index="day", columns="station", values="value")[places.index]
        by_day = by_day[by_day.notna().to_numpy() @ weights.sum(axis=0) > 0]
        if by_day.empty:
            raise WfcastError(
                f"No station lies within {REACH_METRES // 1000} km of {workspace.region.name}. "
                "Check --region, and that the coordinates are not swapped or unsigned."
            )
        steps = (
            _interpolated(weights, values, layer).reshape(-1, *grid.shape.yx) for values in by_day.to_numpy()
        )
        periods = [range(day, day + 1) for day in by_day.index.tolist()]
        pieces.append(add_piece(workspace, layer, grid, periods, steps, f"{len(places)} weather stations"))
    return sum(len(piece.periods) for piece in keep_pieces(workspace, pieces))


def station_weights(x: np.ndarray, y: np.ndarray, grid: GeoBox) -> csr_array:
    """As (cell, station): inverse squared distance, fading to nothing at the reach so that no edge shows."""
    cells = KDTree(np.column_stack([axis.ravel() for axis in cell_centres(grid)]))
    stations = KDTree(np.nan_to_num(np.column_stack([x, y]), posinf=1e12, neginf=1e12))
    near = cells.sparse_distance_matrix(stations, REACH_METRES, output_type="ndarray")
    weight = (REACH_METRES / np.maximum(near["v"], 1) - 1) ** 2
    return csr_array((weight, (near["i"], near["j"])), (cells.n, stations.n))


def _interpolated(weights: csr_array, values: np.ndarray, layer: Layer) -> np.ndarray:
    parts = to_components(values) if layer.is_direction else [values]
    total = weights @ np.isfinite(values)
    sums = np.array([weights @ np.nan_to_num(part) for part in parts])
    return (sums / np.where(total > 0, total, np.nan)).astype(np.float32)
