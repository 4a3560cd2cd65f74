"""The Canadian Fire Weather Index from daily weather, by xclim's implementation of Van Wagner (1987)."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from wfcast.geo.air import FREEZING, saturation_pressure, vapour_pressure

# The moisture codes on the day before the first: fine fuel, duff and drought.
START = {"FFMC": 85.0, "DMC": 6.0, "DC": 15.0}


class Noon(NamedTuple):
    """One day's weather in the index's own units."""

    celsius: np.ndarray
    humidity_percent: np.ndarray
    wind_kmh: np.ndarray
    rain_mm: np.ndarray


def noon_weather(
    temperature_max: np.ndarray,
    humidity: np.ndarray,
    wind_speed: np.ndarray,
    precipitation: np.ndarray,
    pressure: np.ndarray,
) -> Noon:
    """From the catalogue's daily layers. The day's peak temperature and mean wind stand in for those at noon."""
    saturation = vapour_pressure(humidity, pressure) / saturation_pressure(temperature_max)
    return Noon(
        temperature_max - FREEZING, np.minimum(100 * saturation, 100), 3.6 * wind_speed, precipitation
    )


def daily_fire_weather(days: Iterable[tuple[int, Noon]], latitude: np.ndarray) -> Iterator[np.ndarray]:
    """The index on each of (day number, weather). Where weather is unknown it is NaN, and the codes wait."""
    import xarray as xr
    from xclim.compute.fire import fire_weather_ufunc

    def by_cell(values: np.ndarray) -> xr.DataArray:
        return xr.DataArray(values.ravel(), dims="cell")

    codes = {name: np.full(latitude.shape, start) for name, start in START.items()}
    for day, weather in days:
        known, index = np.isfinite(weather).all(axis=0), np.full(latitude.shape, np.nan)
        if known.any():
            time = np.array([day], "datetime64[D]")
            tas, hurs, wind, rain = (
                by_cell(part[known].astype(float)).expand_dims(time=time) for part in weather
            )
            before: dict[str, Any] = {
                f"{name.lower()}0": by_cell(code[known]) for name, code in codes.items()
            }
            found = fire_weather_ufunc(
                tas=tas,
                hurs=hurs,
                sfcWind=wind,
                pr=rain,
                lat=by_cell(latitude[known]),
                indexes=["FWI"],
                **before,
            )
            for name, values in (codes | {"FWI": index}).items():
                values[known] = found[name].to_numpy().ravel()
        yield index
