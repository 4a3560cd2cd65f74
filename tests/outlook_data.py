"""Simulated seasonal cubes, in which the truth is known."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from wfcast.sources.indices import write_index

FIRST_YEAR = 2001


def eight_day(years):
    return pd.DatetimeIndex(
        np.concatenate(
            [
                pd.date_range(f"{year}-01-01", f"{year}-12-31", freq="8D")
                for year in range(FIRST_YEAR, FIRST_YEAR + years)
            ]
        )
    )


def monthly(years):
    return pd.date_range(f"{FIRST_YEAR}-01-01", periods=12 * years, freq="MS")


def cube(times, shape=(20, 28), degrees=0.5, corner=(10.0, 20.0), push=0.0, seed=0, **drivers):
    """Fire with a season, which `push` raises in log odds. `corner` is the west and north edge."""
    rng = np.random.default_rng(seed)
    rows, cols = np.indices(shape)
    phase = 2 * np.pi * times.day_of_year.to_numpy()[:, None, None] / 365
    logit = -1 + 1.5 * np.sin(phase + rows / 9) + np.cos(2 * np.pi * cols / shape[1]) + push
    fire = (rng.random(logit.shape) < expit(logit)) * rng.integers(1, 9, logit.shape)
    maps = {
        name: (("time", "lat", "lon"), values)
        for name, values in {"fire_count": fire.astype("f4"), **drivers}.items()
    }
    lat, lon = (
        corner[1] - degrees * (np.arange(shape[0]) + 0.5),
        corner[0] + degrees * (np.arange(shape[1]) + 0.5),
    )
    return xr.Dataset(maps, {"time": times, "lat": lat, "lon": lon}, {"simulated": 1})


def sea(times, seed=1):
    """A global file as NOAA keeps them: south first, longitudes from 0 to 360."""
    values = np.random.default_rng(seed).normal(size=(len(times), 18, 36)).astype("f4")
    coords = {"time": times, "lat": np.arange(-85, 90, 10.0), "lon": np.arange(5, 360, 10.0)}
    return xr.Dataset({"warmth": (("time", "lat", "lon"), values)}, coords)


def write_indices(folder, **series):
    """Each series starts in January of the first year."""
    for name, values in series.items():
        write_index(
            folder / f"{name}.data", dict(enumerate(np.round(values, 2).tolist(), (FIRST_YEAR - 1970) * 12))
        )
    return folder


def save(dataset, path):
    dataset.to_netcdf(path)
    return path
