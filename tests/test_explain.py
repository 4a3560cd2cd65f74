"""`explain` as a user meets it: the files it writes, the areas it takes and the mistakes it names."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from rio_cogeo import cog_validate
from scipy.ndimage import distance_transform_edt

import wfcast
from tests.explained import DATE, DAY, LAYERS, bands, island, plan_for, store
from wfcast.attribution.canvas import scratch_canvas
from wfcast.attribution.groups import YESTERDAY
from wfcast.attribution.views import recipe_views
from wfcast.features.recipe import Recipe, build_inputs
from wfcast.geo.cells import cell_centres
from wfcast.geo.shapes import LONLAT, transformer


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return island(tmp_path_factory.mktemp("explain"))


@pytest.fixture(scope="module")
def model(workspace):
    return store(workspace.path / "model")


@pytest.fixture(scope="module")
def forecast(workspace, model):
    with rasterio.open(wfcast.predict(DATE, workspace=workspace.path, model=model)[0].path) as raster:
        return raster.read(1), raster.profile


@pytest.fixture(scope="module")
def plan(workspace, model):
    return plan_for(workspace, model)


@pytest.fixture(scope="module")
def at_fire(plan):
    yesterday = plan.evidence.fires.detections.during(range(DAY - 1, DAY))
    inland = shapely.distance(
        shapely.points(yesterday.x, yesterday.y), plan.workspace.outline.boundary
    ).argmax()
    return lonlat(plan.workspace, yesterday.x[inland], yesterday.y[inland])


def lonlat(workspace, x, y):
    return transformer(str(workspace.grid.crs), LONLAT).transform(x, y)


def explain(workspace, model, **settings):
    return wfcast.explain(DATE, workspace=workspace.path, model=model, **settings)


def outline_file(*polygons):
    features = [
        {"type": "Feature", "properties": {}, "geometry": shape.__geo_interface__} for shape in polygons
    ]
    Path("area.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return "area.geojson"


def test_the_region_is_explained_as_predict_wrote_it(cli, workspace, model, forecast):
    shown = cli("explain", "--date", DATE, "-w", workspace.path, "--model", model, "--out", "out").stdout
    result = json.loads(Path("out/explanation.json").read_text())
    probability, profile = forecast
    assert result["prediction"] == pytest.approx(np.nansum(probability, dtype=float), rel=1e-5)
    assert result["baseline"] + sum(result["contributions"].values()) == pytest.approx(result["prediction"])
    assert shown.startswith("SIMULATED DATA") and YESTERDAY in shown and "saw no fire" in shown
    assert all(Path(file).is_file() and file in shown for file in result["files"])

    cog = f"out/shapley_{DATE}.tif"
    assert cog_validate(cog, strict=True)[0]
    with rasterio.open(cog) as raster:
        assert all(raster.profile[key] == profile[key] for key in ("crs", "transform", "width", "height"))
        assert raster.tags()["simulated"] == "True"
    maps = bands(result)
    np.testing.assert_allclose(sum(maps.values()) + 1e-5, probability, atol=1e-5)
    for name, value in result["contributions"].items():
        assert np.nansum(maps[name], dtype=float) == pytest.approx(value, rel=1e-4, abs=1e-5)
    table = pd.read_csv(f"out/shapley_{DATE}.csv")
    assert table.input.tolist() == list(result["contributions"])
    assert table.contribution.abs().is_monotonic_decreasing
    assert table.in_words[0].startswith("raises" if table.contribution[0] > 0 else "lowers")


def test_a_point_at_a_fire_takes_that_fire_and_no_other(workspace, model, forecast, plan, at_fire):
    result = explain(workspace, model, at=at_fire, method="ig")
    assert result == json.loads(Path(result["files"][0]).read_text())
    assert result["area"].startswith("the fire at") and 0 < result["prediction"] < np.nansum(forecast[0]) / 2
    ratios, contributions = result["positive_contribution_ratio"], result["contributions"]
    raising = sum(value for value in contributions.values() if value > 0)
    assert ratios == pytest.approx({name: max(value, 0) / raising for name, value in contributions.items()})
    assert sum(result["input_positive_contribution_ratio"].values()) == pytest.approx(1)
    for name, plane in bands(result).items():
        assert np.nansum(plane, dtype=float) == pytest.approx(contributions[name], rel=1e-4, abs=1e-5)


def test_a_radius_takes_a_disc_and_grad_cam_also_shows_what_is_around_it(workspace, model, forecast, at_fire):
    result = explain(workspace, model, at=at_fire, radius="3km", method="gradcam")
    centre = transformer(LONLAT, str(workspace.grid.crs)).transform(*at_fire)
    x, y = cell_centres(workspace.grid)
    disc = np.hypot(x - (centre[0] // 1000 * 1000 + 500), y - (centre[1] // 1000 * 1000 + 500)) <= 3000
    assert result["cells"] == disc.sum() == 29
    assert result["prediction"] == pytest.approx(forecast[0][disc].sum(), rel=1e-5)
    maps = bands(result)
    assert len(maps) == 9 and next(iter(maps)) == "All channels"
    assert np.nanmin([*maps.values()]) == 0 < np.nanmax(np.array([*maps.values()])[:, ~disc])


def test_an_area_takes_the_cells_of_its_polygons_however_small(workspace, model, forecast, at_fire):
    lon, lat = at_fire
    box, yard = (
        shapely.box(lon - 0.1, lat - 0.02, lon + 0.03, lat + 0.05),
        shapely.Point(lon, lat - 0.06).buffer(1e-4),
    )
    result = explain(workspace, model, area=outline_file(box, yard), method="gradient-shap", draws=8)
    centres = shapely.points(*lonlat(workspace, *cell_centres(workspace.grid)))
    inside = shapely.contains(box, centres)
    inside.flat[shapely.distance(yard, centres).argmin()] = True
    assert result["cells"] == inside.sum()
    assert result["prediction"] == pytest.approx(forecast[0][inside].sum(), rel=1e-5)


@pytest.mark.parametrize("method", ["shapley", "ig", "gradcam"])
def test_a_place_far_from_fire_has_the_baseline_and_says_so(cli, workspace, model, forecast, method):
    row, col = np.unravel_index(
        distance_transform_edt(forecast[0] == np.float32(1e-5)).argmax(), forecast[0].shape
    )
    at = "{},{}".format(*lonlat(workspace, *(workspace.grid.affine @ (col + 0.5, row + 0.5))))
    options = ("--date", DATE, "-w", workspace.path, "--model", model, "--method", method)
    result = json.loads(cli("explain", *options, "--at", at, "--json").stdout)
    assert result["prediction"] == result["baseline"] == pytest.approx(81e-5)
    assert result["area"].startswith("5 km around") and not any(result["contributions"].values())
    assert "background rate" in result["notes"][0]


def test_a_cluster_gives_the_same_explanation(workspace, model, at_fire):
    from distributed import LocalCluster

    here = explain(workspace, model, at=at_fire, method="gradcam")
    with LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
    ) as cluster:
        there = explain(workspace, model, at=at_fire, method="gradcam", scheduler=cluster.scheduler_address)
    assert there["channel_weights"] == pytest.approx(here["channel_weights"])


def test_inputs_are_pictured_in_their_own_units(plan):
    grid, recipe = plan.workspace.grid, Recipe(LAYERS)
    views = recipe_views(recipe, build_inputs(recipe, plan.evidence, DAY, grid))
    week = plan.evidence.fires.detections.during(range(DAY - 7, DAY))
    yesterday = week.during(range(DAY - 1, DAY))
    assert np.nansum(views[YESTERDAY].values) == pytest.approx(len(yesterday))
    assert np.nanmax(views["Fire intensity"].values) == pytest.approx(week.frp.max(), rel=1e-4)
    assert np.nanmax(views["Burning late or at night"].values) == pytest.approx(yesterday.minute.max() / 60)
    elevation = plan.evidence.layers.latest("elevation", DAY, grid)[0]
    np.testing.assert_allclose(views["Terrain"].values, elevation, atol=0.01)
    comes_from = plan.evidence.layers.latest("wind_direction", DAY - 3, grid)
    np.testing.assert_allclose(views["Wind"].arrows, -comes_from, atol=0.05)


def test_the_canvas_adds_patches_that_overlap_or_hang_over_the_edge():
    rng, whole = np.random.default_rng(0), np.zeros((3, 80, 80), np.float32)
    with scratch_canvas() as canvas:
        for _ in range(30):
            (row, col), band, patch = (
                rng.integers(0, 60, 2),
                rng.integers(2),
                rng.random((2, *rng.integers(1, 20, 2))),
            )
            whole[band : band + 2, row : row + patch.shape[1], col : col + patch.shape[2]] += patch
            canvas.add(patch, (row - 10, col - 10), band)
        np.testing.assert_allclose(canvas.read(3, np.s_[0:37, 5:50]), whole[:, 10:47, 15:60], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--at", "30,-140"], "Longitude comes first"),
        (["--at", "10,10"], "outside Simulated Island"),
        (["--at", "here"], "is not a place"),
        (["--at", "nan,nan"], "is not LON,LAT"),
        (["--at", "-140,30", "--radius", "5"], "is not a distance"),
        (["--at", "-140,30", "--area", "area.geojson"], "cannot be used with --at"),
        (["--radius", "5km"], "Give --at"),
        (["--area", "missing.gpkg"], "There is no file"),
        (["--area", "area.geojson"], "outside Simulated Island"),
        (["--layer", "fine.0.0"], "cannot be used with --method shapley"),
        (["--method", "gradcam", "--layer", "nope"], "Its convolutions are fine.0.0"),
        (["--method", "ig", "--draws", "8"], "cannot be used with --method ig"),
        (["--draws", "0"], "must be from 4"),
        (["--sample", "0"], "it goes with --data"),
        (["--date", "2025-01-01"], "There is no forecast"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(cli, workspace, model, options, message):
    outline_file(shapely.box(10, 10, 11, 11))
    common = ("explain", "--date", DATE, "-w", workspace.path, "--model", model, "--out", "out")
    assert message in cli(*common, *options, fails=True).stderr
    assert not Path("out").exists()
