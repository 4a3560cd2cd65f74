import json
from itertools import pairwise
from xml.etree import ElementTree

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from pyproj import Geod

import wfcast
from tests.builders import band, cell_of, day, detections, ingested
from wfcast import WfcastError
from wfcast.geo.touching import touched_cells


def ranked(assets, **settings):
    (made,) = wfcast.predict(assets=assets, **settings)
    return made, pd.read_csv(made.path.with_name(f"assets_{made.date}.csv"), dtype={"code": str})


@pytest.mark.parametrize("seed", range(8))
def test_touched_cells_are_those_that_geometry_says(seed):
    rng = np.random.default_rng(seed)
    grid = GeoBox((17, 23), Affine(1000, 0, 0, 0, -1000, 17_000), "EPSG:5070")
    scatter = rng.uniform(-2000, 24_000, (6, 5, 2))
    shapes = np.array(
        [
            shapely.MultiPoint(scatter[0]),
            shapely.LineString(scatter[1]),
            shapely.MultiLineString([scatter[2], scatter[3]]),
            shapely.MultiPoint(scatter[4]).convex_hull - shapely.Point(9000, 9000).buffer(2500),
            shapely.Point(rng.uniform(1000, 16_000, 2)).buffer(120),
            None,
        ]
    )
    rows, cols = np.divmod(np.arange(17 * 23), 23)
    boxes = shapely.box(cols * 1000, (16 - rows) * 1000, cols * 1000 + 1000, (17 - rows) * 1000)
    shape, cell, own = touched_cells(shapely.intersection(shapes, shapely.box(0, 0, 23_000, 17_000)), grid)
    assert set(zip(shape, cell, strict=True)) == set(
        map(tuple, np.argwhere(shapely.intersects(shapes[:, None], boxes)))
    )
    assert set(cell[own & (shape == 3)]) == set(np.flatnonzero(shapes[3].contains(shapely.centroid(boxes))))


def test_towns_are_ranked_with_their_cells_probability_and_distance():
    table = detections(centres=[(-121.0, 39.7)])
    ingested(table)
    towns = pd.DataFrame(
        {
            "name": ["Far", "=1+1", "Abroad", "Middle"],
            "code": "007",
            "lon": [-119.8, -120.93, 10, -120.8],
            "lat": [38.7, 39.7, 50, 39.7],
        }
    )
    towns.to_csv("towns.csv", index=False, sep=";", decimal=",")
    made, result = ranked("towns.csv")
    assert list(result.name) == ["'=1+1", "Middle", "Far", "Abroad"]
    assert set(result.code) == {"007"}
    assert result.peak_probability[0] == pytest.approx(
        band(made.path)[cell_of(made.path, -120.93, 39.7)], abs=1e-6
    )
    active = table[table.acq_date >= day(5)]
    metres = Geod(ellps="WGS84").inv(
        active.longitude, active.latitude, *np.full((len(active), 2), (-119.8, 38.7)).T
    )[2]
    assert result.km_to_active_fire[2] == pytest.approx(metres.min() / 1000, rel=0.015)
    # A place without a forecast is unknown, not safe.
    assert result.loc[3, ["rank", "peak_probability", "expected_cells", "km_to_active_fire"]].isna().all()
    assert list(geopandas.read_file(made.path.with_name(f"assets_{made.date}.gpkg")).name[:1]) == ["=1+1"]


def test_areas_that_tile_the_region_share_out_its_expected_fire():
    ingested(detections())
    edges = [-121.7, -120.87, -120.0, -119.3]
    areas = [shapely.box(west, 38.3, east, 40.2).segmentize(0.01) for west, east in pairwise(edges)]
    geopandas.GeoDataFrame({"Rank": [7, 8, 9], "fid": list("abc")}, geometry=areas, crs=4326).to_crs(
        3310
    ).to_file("areas.shp")
    made, result = ranked("areas.shp")
    assert result.expected_cells.sum() == pytest.approx(made.expected_cells, rel=1e-4)
    assert result.peak_probability[0] == pytest.approx(made.peak, abs=1e-6)
    assert result.share_with_forecast.between(0.4, 0.9).all()
    assert sorted(result.Rank_) == [7, 8, 9]


def test_assets_that_all_lie_elsewhere_are_refused():
    ingested(detections())
    pd.DataFrame({"lon": [121.0], "lat": [39.0]}).to_csv("towns.csv", index=False)
    with pytest.raises(WfcastError, match=r"Nothing in towns\.csv lies in"):
        wfcast.predict(assets="towns.csv")


@pytest.mark.parametrize(
    ("centre", "region"), [((-121.0, 39.7), "-121.5,39,-120,40"), ((179.93, -16.8), "179,-17.5,-179,-16")]
)
def test_contours_hold_exactly_the_cells_of_their_class(centre, region):
    ingested(detections(centres=[centre]), region=region, covers=region)
    (made,) = wfcast.predict()
    contours = geopandas.read_file(made.path.with_suffix(".geojson"))
    assert len(contours) >= 3
    assert contours.is_valid.all()
    assert contours.explode().bounds.eval("maxx - minx").max() < 1
    with rasterio.open(made.path) as raster:
        values, areas = raster.read(1), contours.to_crs(raster.crs).area / 1e6
    cells = [np.sum((values >= low) & (values < high)) for low, high in contours[["from", "to"]].to_numpy()]
    assert list(areas) == pytest.approx(cells, rel=1e-3)

    kml = geopandas.read_file(made.path.with_suffix(".kml"))
    assert shapely.equals(kml.geometry.to_numpy(), contours.geometry.to_numpy()).all()
    title = ElementTree.parse(made.path.with_suffix(".kml")).findtext(".//{*}name")
    assert (
        title
        == json.loads(made.path.with_suffix(".geojson").read_text())["name"]
        == made.provenance["meaning"]
    )
