"""Recovering detections from painted footprints."""

import numpy as np
import pytest

from tests.loopback.expressions import Points
from tests.loopback.world import World, inside, random_fires, real_fires
from wfcast.geo.cells import locate, to_grid_crs
from wfcast.geo.grids import region_grid
from wfcast.geo.regions import resolve_region
from wfcast.sources.earthengine.fires import PRODUCTS, FireRead

US, AUSTRALIA = (-125, 25, -67, 49), (140, -39, 154, -25)
MODIS = ["Terra", "Aqua"]
PAINTERS = {
    "FIRMS": lambda world, day: world.near_real_time(MODIS, 926.625433, 1000, day),
    "MODIS/061/MYD14A1": lambda world, day: world.archive("Aqua", day),
    "NASA/LANCE/SNPP_VIIRS/C2": lambda world, day: world.near_real_time(["Suomi NPP"], 375, 375, day),
}


def painted_and_recovered(fires, name, grid):
    world, product, rows = World(set(), fires), next(p for p in PRODUCTS if p.id == name), []
    for day in fires.day.unique():
        rasters = PAINTERS[name](world, day)
        lon, lat = rasters[product.tag].pixels_with(0, 0)
        bands = [rasters[band].nearest(Points(lon, lat)) for band in product.bands]
        rows.append(np.column_stack([np.full(len(lon), day), lon, lat, *bands])[np.isfinite(bands[0])])
    pixels = np.concatenate(rows)
    return pixels, FireRead(None, product, (), grid).records(pixels)


@pytest.mark.parametrize("name", PAINTERS)
@pytest.mark.parametrize("box", [(-122, 39, -120, 41), (10, 60, 14, 62), (148, -36, 150, -34)])
def test_days_do_not_affect_each_other(name, box):
    """So the way in which days are split into requests changes no record."""
    grid, fires = region_grid(resolve_region(box), 1000), random_fires(range(18_000, 18_004), box, sites=40)
    together = painted_and_recovered(fires, name, grid)[1].query("day == 18_002")
    alone = painted_and_recovered(fires.query("day == 18_002"), name, grid)[1]
    assert len(alone) >= 39
    np.testing.assert_allclose(together[["lon", "lat"]], alone[["lon", "lat"]], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "file", "box", "satellites", "least_overlap"),
    [
        ("FIRMS", "us-2019/modis_us_2019-08_09.csv.gz", US, MODIS, 0.65),
        ("FIRMS", "australia-2020/modis_7d_2019-12-29_2020-01-05.csv.gz", AUSTRALIA, MODIS, 0.65),
        ("MODIS/061/MYD14A1", "us-2019/modis_us_2019-08_09.csv.gz", US, ["Aqua"], 0.62),
        (
            "NASA/LANCE/SNPP_VIIRS/C2",
            "california-2017/viirs_ca_2017-10_2018-04.csv.gz",
            US,
            ["Suomi NPP"],
            0.88,
        ),
    ],
)
def test_real_detections_come_back_in_about_their_own_cells(data, name, file, box, satellites, least_overlap):
    grid, fires = region_grid(resolve_region(box), 1000), real_fires(data / "fires/train" / file)
    fires = fires[inside(box, fires.lon, fires.lat) & fires.satellite.isin(satellites)]
    pixels, records = painted_and_recovered(fires, name, grid)

    def cells(day, lon, lat):
        row, col, _ = locate(*to_grid_crs(lon, lat, grid), grid)
        return set(zip(day, row // 1, col // 1, strict=True))

    true, found = (cells(*table[["day", "lon", "lat"]].to_numpy().T) for table in (fires, records))
    scores = {
        kind: (len(marked) / len(true), 2 * len(marked & true) / (len(marked) + len(true)))
        for kind, marked in (("pixels", cells(*pixels.T[:3])), ("centres", found))
    }
    print(name, np.round(list(scores.values()), 2).tolist())
    assert (
        0.9 < scores["centres"][0] < 1.1 < 1.8 < scores["pixels"][0] and scores["centres"][1] > least_overlap
    )
