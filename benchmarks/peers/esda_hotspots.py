"""Gi* of California's detections the usual way: python esda_hotspots.py FIRES.csv OUT.tif

It is given every advantage: no permutations, no screening, no polygons and no map.
"""

import sys

import geopandas
import numpy as np
import pandas as pd
import rasterio
from esda import G_Local
from libpysal import examples, weights
from rasterio.features import geometry_mask
from rasterio.transform import from_origin

CELL, BAND, CRS = 2000, 10_000, "EPSG:5070"

states = geopandas.read_file(examples.get_path("us48.shp")).set_crs(4326)
state = states[states.STATE_ABBR == "CA"].segmentize(0.1).to_crs(CRS)
left, bottom, right, top = state.total_bounds / CELL
xs = np.arange(np.floor(left), np.ceil(right) + 1) * CELL
ys = np.arange(np.floor(bottom), np.ceil(top) + 1) * CELL
transform = from_origin(xs[0], ys[-1], CELL, CELL)

table = pd.read_csv(sys.argv[1])
fires = geopandas.points_from_xy(table.longitude, table.latitude, crs=4326).to_crs(CRS)
counts = np.histogram2d(fires.y, fires.x, (ys, xs))[0][::-1]
inside = geometry_mask(state.geometry, counts.shape, transform, invert=True)

neighbours = weights.DistanceBand(np.argwhere(inside) * float(CELL), BAND, silence_warnings=True)
z = np.full(counts.shape, np.nan, np.float32)
z[inside] = G_Local(counts[inside], neighbours, transform="B", permutations=0, star=True).Zs
with rasterio.open(sys.argv[2], "w", "GTiff", *z.shape[::-1], 1, CRS, transform, "float32") as raster:
    raster.write(z, 1)
