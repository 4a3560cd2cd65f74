"""A forecast as users glue one together: pandas, sliding windows, rioxarray and rio-cogeo.

    python -m benchmarks.peers.stock_forecast OUT STATES FIRST_DAY DAYS CSV...

It borrows wfcast's weights and input planes, so only the way of running them differs.
"""

import sys
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import rioxarray  # noqa: F401  (adds .rio)
import torch
import xarray as xr
from odc.geo.geobox import GeoBox
from rio_cogeo import cog_profiles, cog_translate

from wfcast.cube.coverage import Coverage, Span, Status
from wfcast.cube.detections import Detections, FireHistory
from wfcast.days import day_number, to_date
from wfcast.features.fire import fire_planes
from wfcast.forecast.card import SpreadCard
from wfcast.geo.cells import to_grid_crs
from wfcast.geo.grids import footprint
from wfcast.models.bundle import Bundle

WINDOW, STRIDE, BATCH = 64, 32, 32


def load_model():
    bundle = Bundle.open()
    return bundle.fill(bundle.card(SpreadCard).build())


@torch.no_grad()
def sliding_windows(model, planes):
    planes = torch.from_numpy(planes)
    height, width = planes.shape[1:]
    corners = [
        (r, c) for r in range(0, height - WINDOW + 1, STRIDE) for c in range(0, width - WINDOW + 1, STRIDE)
    ]
    taper = torch.hann_window(WINDOW + 2, periodic=False)[1:-1]
    taper = taper[:, None] * taper
    total, weight = torch.zeros(height, width), torch.zeros(height, width)
    for start in range(0, len(corners), BATCH):
        cells = [np.s_[..., r : r + WINDOW, c : c + WINDOW] for r, c in corners[start : start + BATCH]]
        logits = model.network(torch.stack([planes[at] for at in cells]))
        for at, probability in zip(cells, logits[:, 0].sigmoid(), strict=True):
            total[at] += probability * taper
            weight[at] += taper
    return (total / weight).numpy()


def read_history(files, grid):
    rows = pd.concat(map(pd.read_csv, files)).drop_duplicates(
        ["latitude", "longitude", "acq_date", "acq_time"]
    )
    rows = rows.assign(
        day=pd.to_datetime(rows.acq_date).to_numpy().astype("datetime64[D]").astype(int)
    ).sort_values("day")
    minute = (rows.acq_time // 100 * 60 + rows.acq_time % 100).to_numpy(float)
    lon, lat = rows.longitude.to_numpy(), rows.latitude.to_numpy()
    detail = (minute, (minute / 60 + lon / 15) % 24, rows.frp.to_numpy(), (rows.scan * rows.track).to_numpy())
    detections = Detections(rows.day.to_numpy(), *to_grid_crs(lon, lat, grid), *detail, np.zeros(len(rows)))
    days = range(rows.day.min(), rows.day.max() + 1)
    return FireHistory(
        "modis", detections, Coverage([Span("modis", "unnamed", days, footprint(grid), Status.COMPLETE, "")])
    )


def main(out, states, first_day, days, *files):
    state = geopandas.read_file(states).query("STUSPS == 'CA'").to_crs("EPSG:5070")
    left, bottom, right, top = state.total_bounds / (STRIDE * 1000)
    bounds = np.r_[np.floor([left, bottom]), np.ceil([right, top])] * STRIDE * 1000
    grid = GeoBox.from_bbox(tuple(bounds), "EPSG:5070", resolution=1000)
    history, model = read_history(files, grid), load_model()
    Path(out).mkdir(exist_ok=True)
    for day in range(day_number(first_day), day_number(first_day) + int(days)):
        probability = sliding_windows(model, np.ascontiguousarray(fire_planes(history, day, grid)))
        coords = {name: axis.values for name, axis in grid.coordinates.items()}
        raster = (
            xr.DataArray(probability, coords, ("y", "x")).rio.write_crs("EPSG:5070").rio.write_nodata(np.nan)
        )
        raster.rio.clip(state.geometry).rio.to_raster(plain := Path(out, "plain.tif"))
        cog_translate(plain, Path(out, f"{to_date(day)}.tif"), cog_profiles.get("deflate"), quiet=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
