"""Small made-up inputs in real formats."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import rasterio
from pyproj import Transformer

import wfcast

BOX = "-121.5,38.5,-119.5,40"
FIRST = date(2021, 8, 1)


def day(number):
    return str(FIRST + timedelta(days=number))


def detections(days=8, seed=0, centres=((-120.9, 39.6), (-120.0, 38.9)), satellites=("Terra", "Aqua")):
    """A FIRMS MODIS archive table of fires that drift east."""
    rng = np.random.default_rng(seed)
    rows = [
        {
            "latitude": round(lat + rng.normal(0, 0.02), 4),
            "longitude": round(lon + 0.01 * number + rng.normal(0, 0.02), 4),
            "brightness": 330.5,
            "scan": 1.1,
            "track": 1.0,
            "acq_date": day(number),
            "acq_time": time,
            "satellite": satellite,
            "version": "6.03",
            "frp": round(rng.lognormal(3, 1), 1),
            "type": 0,
        }
        for number in range(days)
        for lon, lat in centres
        for satellite in satellites
        for time in ("0556", "2105")
        for _ in range(3)
    ]
    return pd.DataFrame(rows)


def ingested(table, workspace="wfcast-data", name="fires.csv", **settings):
    """Ingest a table that covers the whole test region, unless told otherwise."""
    table.to_csv(name, index=False)
    return wfcast.ingest(
        name, workspace=workspace, **({"region": BOX, "covers": "-125,35,-115,43"} | settings)
    )


def band(path, number=1):
    with rasterio.open(path) as raster:
        return raster.read(number)


def cell_of(path, lon, lat):
    with rasterio.open(path) as raster:
        return raster.index(*Transformer.from_crs(4326, raster.crs, always_xy=True).transform(lon, lat))


def forecast(number=8, workspace="wfcast-data", **settings):
    return band(wfcast.predict(day(number), workspace=workspace, **settings)[0].path)
