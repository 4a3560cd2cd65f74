"""What keeps a forecast true, rule by rule."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
import torch

import wfcast
from tests.builders import band, cell_of, day, detections, forecast, ingested
from wfcast import WfcastError
from wfcast.cube.workspace import Workspace
from wfcast.days import day_number
from wfcast.features.recipe import build_inputs
from wfcast.forecast import inference
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.inference import Model
from wfcast.forecast.planning import make_plan
from wfcast.forecast.tiling import Tiler
from wfcast.models.bundle import Bundle
from wfcast.models.devices import has_fast_bfloat16

SCATTERED = np.random.default_rng(5).uniform((-121.7, 38.3), (-119.4, 40.2), (14, 2))


def plan_for(number=8, **settings):
    date = day_number(day(number))
    return make_plan(
        Workspace.open(), [Model(Bundle.open(), **settings)], range(date, date + 1), 1, None, True
    )


def test_defaults_are_the_day_after_the_latest_complete_one_and_viirs():
    ingested(detections().assign(version="6.1NRT"))
    (modis,) = wfcast.predict()
    assert (str(modis.date), modis.provenance["sensor"]) == (day(7), "modis")
    ingested(detections(days=7, satellites=["N20"]))
    assert wfcast.predict()[0].provenance["sensor"] == "viirs"
    assert wfcast.predict(sensor="modis")[0].path == modis.path
    assert str(wfcast.predict(lead=3)[0].date) == day(9)


def test_a_sensor_that_has_ended_gives_way_to_one_that_goes_on():
    ingested(detections(days=3, satellites=["N"]))
    ingested(detections(days=8))
    (made,) = wfcast.predict()
    assert (str(made.date), made.provenance["sensor"]) == (day(8), "modis")


def test_the_forecast_peaks_at_the_fire():
    ingested(detections(centres=[(-121.0, 39.7)]))
    (made,) = wfcast.predict()
    peak = np.unravel_index(np.nanargmax(band(made.path)), band(made.path).shape)
    assert np.hypot(*np.subtract(peak, cell_of(made.path, -120.92, 39.7))) < 5
    assert made.peak > 0.1
    assert made.expected_cells == pytest.approx(np.nansum(band(made.path)), rel=1e-4)


@pytest.mark.parametrize("lead", [1, 2, 3])
def test_later_data_changes_no_output(lead):
    table = detections(days=10)
    issue = 8 - lead + 1
    past = table[table.acq_date < day(issue)]
    # The future also flags the places that are burning as static heat sources.
    future = pd.concat([past.assign(acq_date=day(later), type=2) for later in range(issue, issue + 4)])
    ingested(past, "past")
    ingested(pd.concat([past, future, table[table.acq_date >= day(issue)]]), "all")
    one, other = (wfcast.predict(day(8), lead=lead, workspace=name)[0].path for name in ("past", "all"))
    assert one.read_bytes() == other.read_bytes()


def test_without_the_last_day_there_is_a_message_and_no_forecast():
    ingested(detections())
    with pytest.raises(WfcastError, match=f"{day(8)}.*Ingest a file.*--lead 2"):
        wfcast.predict(day(9))
    assert not list(Path().rglob("*.tif"))


def test_a_period_skips_the_days_that_it_cannot_forecast_and_says_so(caplog):
    ingested(detections())
    made = wfcast.predict(day(7), until=day(10))
    assert [str(one.date) for one in made] == [day(7), day(8)]
    assert f"No forecast for {day(9)}..{day(10)}" in caplog.text


def test_a_place_that_no_file_covers_is_nodata(caplog):
    ingested(detections(centres=[(-121.0, 39.7)]), covers=None)
    (made,) = wfcast.predict()
    assert np.isnan(band(made.path)[cell_of(made.path, -119.8, 38.8)])
    assert np.isfinite(band(made.path)[cell_of(made.path, -121.0, 39.7)])
    assert "nodata" in caplog.text


def test_an_unknown_day_is_not_a_day_without_fire():
    table = detections(centres=[(-121.0, 39.7)]).iloc[::3]
    early, late = table[table.acq_date < day(5)], table[table.acq_date == day(7)]
    for workspace, start in (("unknown", None), ("quiet", day(5))):
        ingested(early, workspace)
        ingested(late, workspace, start=start)
    assert np.nanmax(np.abs(forecast(workspace="unknown") - forecast(workspace="quiet"))) > 0.01


def test_one_day_of_bare_points_is_enough():
    ingested(detections(days=1)[["latitude", "longitude", "acq_date"]], sensor="modis")
    assert 0.05 < np.nanmax(forecast(1)) < 1


def test_beyond_reach_is_the_background_rate_and_costs_no_work():
    table = detections(centres=[(-121.2, 39.8)])
    ingested(table)
    (made,) = wfcast.predict()
    values, plan = band(made.path), plan_for()
    fires = np.array(
        [
            cell_of(made.path, *place)
            for place in table[table.acq_date > day(0)][["longitude", "latitude"]].to_numpy()
        ]
    )
    cells = np.argwhere(np.isfinite(values))
    distance = np.hypot(*(cells[:, None] - np.unique(fires, axis=0)).T).min(axis=0)
    model = plan.models[0]
    np.testing.assert_array_equal(
        values[*cells.T] == model.background("modis", 1), distance > model.card.reach
    )
    assert 0 < model.background("modis", 1) < 1e-3
    tiles = model.tiles(plan.evidence, plan.issue(plan.dates[0]), plan.workspace.grid)
    assert sum(tile.height * tile.width for tile in tiles) < values.size / 15


@pytest.mark.parametrize(("chunk", "tile"), [(1536, 352), (64, 352), (112, 16), (1536, 48)])
def test_any_tiling_equals_one_whole_pass(chunk, tile):
    ingested(detections(centres=SCATTERED))
    plan, bundle = plan_for(), Bundle.open()
    card = bundle.card(SpreadCard)
    inputs = build_inputs(card.recipe, plan.evidence, day_number(day(8)), plan.workspace.grid)
    with torch.no_grad():
        whole = bundle.fill(card.build())(torch.from_numpy(inputs)[None].contiguous())[0, 0].numpy()
    tiled = forecast(chunk=chunk, tile=tile)
    assert np.nanmax(np.abs(tiled - whole)) < 1e-5


def test_the_regions_extent_changes_no_value():
    table = detections(centres=SCATTERED)
    ingested(table, "large")
    ingested(table, "small", region="-120.9,39,-120.3,39.5")
    large, small = (wfcast.predict(day(8), workspace=name)[0].path for name in ("large", "small"))
    with rasterio.open(large) as around, rasterio.open(small) as part:
        difference = around.read(1, window=around.window(*part.bounds), boundless=True) - part.read(1)
        assert np.isfinite(difference).sum() == np.isfinite(part.read(1)).sum()
    assert np.nanmax(band(small)) > 0.1
    assert np.nanmax(np.abs(difference)) < 1e-5


@pytest.mark.skipif(not has_fast_bfloat16(torch.device("cpu")), reason="this CPU has no bfloat16")
def test_reduced_precision_stays_close():
    ingested(detections(centres=SCATTERED))
    assert 0 < np.nanmax(np.abs(forecast(precision="bfloat16") - forecast())) < 0.01


@pytest.mark.parametrize("seed", range(25))
def test_tiles_hold_every_cell_within_reach(seed):
    rng = np.random.default_rng(seed)
    shape, stride = tuple(16 * rng.integers(2, 30, 2)), int(rng.choice([4, 16]))
    rows, cols = rng.integers(-16, np.add(shape, 16), (rng.integers(1, 300), 2)).T
    needed, covered = np.zeros((2, *shape), bool)
    for row, col in zip(rows, cols, strict=True):
        needed[max(row - 16, 0) : row + 17, max(col - 16, 0) : col + 17] = True
    for row, col, height, width in Tiler(shape, 16, 24, stride, 96).plan(rows, cols):
        assert row % stride == col % stride == 0
        assert 0 < min(height, width) <= max(height, width) <= 96
        covered[row : row + height, col : col + width] = True
    assert covered[needed].all()


def test_the_model_is_loaded_once_and_no_task_carries_it(monkeypatch):
    ingested(detections())
    inference._load.cache_clear()
    loads, fill = [], Bundle.fill
    monkeypatch.setattr(Bundle, "fill", lambda *arguments: loads.append(1) or fill(*arguments))
    wfcast.predict(day(6), until=day(8), chunk=128)
    assert len(loads) == 1
    plan = plan_for()
    task = next(plan.tasks(plan.dates[0], plan.workspace.forecast_area))
    assert len(pickle.dumps(task)) < next(Bundle.open().path.glob("*.safetensors")).stat().st_size / 5


def test_small_tiles_run_in_batches():
    ingested(
        detections(days=1, centres=[(-121.3, 39.8), (-119.7, 39.8), (-121.3, 38.7), (-119.7, 38.7)]).iloc[
            ::12
        ]
    )
    plan, sizes = plan_for(1), []
    model = replace(plan.models[0], device="cpu")
    with model.forecaster.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))):
        model.forecast(plan.evidence, plan.dates[0], 1, plan.workspace.grid)
    assert sizes == [4]


def test_outputs_name_their_model_inputs_and_valid_window():
    ingested(detections(), name="august.csv")
    (made,) = wfcast.predict(day(9), lead=2)
    with rasterio.open(made.path) as raster:
        tags = raster.tags()
    assert tags["model"] == Bundle.open().label
    assert (tags["issued"], tags["valid_start"], tags["valid_end"]) == (
        f"{day(8)}T00:00:00Z",
        f"{day(9)}T00:00:00Z",
        f"{day(9)}T23:59:59Z",
    )
    assert (tags["fire_sources"], tags["fire_last_day"], tags["fire_days_known"]) == (
        "august.csv",
        day(7),
        "8",
    )
    assert (tags["fire_satellites"], tags["simulated"]) == ("Aqua, Terra", "False")
    assert json.loads(made.path.with_suffix(".json").read_text())["properties"]["wfcast:lead_days"] == 2


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"lead": 4}, "1 to 3 days"),
        ({"sensor": "viirs"}, "no complete day of VIIRS"),
        ({"device": "abacus"}, "not available"),
        ({"model": "nowhere"}, "no model at"),
        ({"date": "30/09/2020"}, "YYYY-MM-DD"),
        ({"date": "1900-01-01", "until": "2199-01-01"}, "limit of 200 years"),
        ({"until": day(9)}, "--date FIRST"),
        ({"workspace": "nowhere"}, "no workspace"),
    ],
)
def test_a_request_that_cannot_be_met_names_the_cause(setting, cause):
    ingested(detections())
    with pytest.raises(WfcastError, match=cause):
        wfcast.predict(**setting)


def test_a_grid_that_the_model_was_not_trained_for_is_refused():
    ingested(detections(), grid="2km")
    with pytest.raises(WfcastError, match="cells of 1 km"):
        wfcast.predict()
