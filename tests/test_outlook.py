"""Outlooks from end to end, on simulated cubes. These prove mechanics, and no skill."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pystac
import pytest
import rasterio
import xarray as xr
from rio_cogeo.cogeo import cog_validate
from scipy.ndimage import gaussian_filter1d
from sklearn.metrics import average_precision_score

import wfcast
from pipelines import outlook_table
from tests.outlook_data import cube, eight_day, monthly, save, sea, write_indices
from wfcast import WfcastError
from wfcast.outlook import inference, samples, training
from wfcast.outlook.card import PRESETS
from wfcast.outlook.inference import Model, Scene
from wfcast.outlook.inputs import Inputs, Outlook
from wfcast.outlook.planes import stage_fire
from wfcast.outlook.sources import Locations, open_for
from wfcast.outlook.windows import patches, whole

YEARS = {"train": "2001:2003", "val": "2004"}
# Issued in the middle of a month, so that a month is under way.
DATE = "2005-03-22"


def train(steps=4, tolerance=1, **settings):
    """By default the network is trusted whatever it has learned, so that its inputs show in its maps."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(
            training.SCHEDULES, "small", replace(training.SCHEDULES["small"], steps_per_epoch=steps)
        )
        patch.setattr(training, "SELECTION_CELLS", 2**13)
        patch.setattr(training, "JUDGING_CELLS", 2**13)
        patch.setattr(samples, "POOL_CELLS", 5000 + 500 * steps)
        patch.setattr(training, "TOLERANCE", tolerance)
        return wfcast.train(**{"model": "televit", "lead": 1, "epochs": 1, **YEARS, **settings})


def write_world(folder, changed_from=None):
    """An 8-day cube with a driver, a monthly global file and indices; all that ends after a day can be changed."""
    folder.mkdir(exist_ok=True)
    times, months, rng = eight_day(5), monthly(5), np.random.default_rng(2)
    data, view = cube(times, dryness=rng.normal(size=(len(times), 20, 28))), sea(months)
    data.fire_count[:, :2] = np.nan  # sea
    data.fire_count[:, -6:] = 0  # desert
    series = {"nao": rng.normal(size=60), "soi": rng.normal(size=60)}
    if changed_from:
        later, later_months = times >= changed_from, months + pd.offsets.MonthBegin() > changed_from
        data.fire_count[later], data.dryness[later], view.warmth[later_months] = 50, 3, 3
        series = {name: np.where(later_months, 3, values) for name, values in series.items()}
    return {
        "data": save(data, folder / "cube.nc"),
        "global_data": save(view, folder / "sea.nc"),
        "indices": write_indices(folder / "indices", **series),
    }


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return write_world(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="module")
def model(world, tmp_path_factory):
    return train(**world, lead=[1, 4], out=tmp_path_factory.mktemp("model"))


def bands(forecast):
    with rasterio.open(forecast.path) as raster:
        return raster.read()


def outlook_map(bundle, date=DATE, **settings):
    return bands(wfcast.predict(date, model=bundle.path, **settings)[0])


def test_the_forecast_and_its_files(model, cli, tmp_path):
    assert (
        "SIMULATED DATA"
        in cli("predict", "--model", model.path, "--date", "2005-12-30", "--lead", 4, "--out", "o").stdout
    )
    path = tmp_path / "o/fire_probability_2005-12-27.tif"
    assert cog_validate(path)[0]
    with rasterio.open(path) as raster:
        (probability, anomaly, usual), tags = raster.read(), raster.tags()
        assert tuple(raster.bounds) == (10, 10, 24, 20)
    assert [tags[key][:10] for key in ("issued", "valid_start", "valid_end", "fire_last_day")] == [
        "2005-12-03",
        "2005-12-27",
        "2005-12-31",
        "2005-12-02",
    ]
    assert (tags["indices_last_month"], tags["global_warmth"]) == (
        "2005-10",
        "2005-11-01..2005-11-30, from sea.nc",
    )
    np.testing.assert_allclose(anomaly, probability - usual, atol=1e-7)
    assert np.isnan(probability[:2]).all()
    assert ((probability[2:] > 0) & (probability[2:] < 1)).all()
    assert (probability[-4:] == np.float32(model.stored["background"])).all()
    assert (
        pystac.Item.from_file(path.with_suffix(".json")).properties["end_datetime"] == "2005-12-31T23:59:59Z"
    )
    assert not list(tmp_path.glob("o/tmp*"))


def test_default_dates_and_leads(model):
    def made(*date, **settings):
        return [
            (str(of.date), of.provenance["lead"])
            for of in wfcast.predict(*date, model=model.path, **settings)
        ]

    assert made() == [("2006-01-01", 1), ("2006-01-25", 4)]
    assert made("2006-01-01", until="2006-01-09") == [("2006-01-01", 1), ("2006-01-09", 4)]


@pytest.mark.parametrize(("lead", "date"), [(1, DATE), (4, "2005-04-15")])
def test_changing_the_future_changes_no_forecast(model, lead, date, tmp_path):
    [before] = wfcast.predict(date, model=model.path, lead=lead, out="before")
    [after] = wfcast.predict(
        date, model=model.path, lead=lead, out="after", **write_world(tmp_path / "w", DATE)
    )
    assert before.path.read_bytes() == after.path.read_bytes()


@pytest.mark.parametrize(
    ("source", "since"), [("data", "2005-03-14"), ("global_data", "2005-02-01"), ("indices", "2005-02-01")]
)
def test_changing_the_latest_past_does(model, source, since, tmp_path):
    changed = write_world(tmp_path / "w", since)[source]
    assert np.nanmax(np.abs(outlook_map(model) - outlook_map(model, **{source: changed}))) > 1e-6


def test_changing_all_but_the_training_years_changes_no_weight(model, tmp_path):
    """With one epoch there is none to choose, so even the validation year must leave no trace."""
    other = train(**write_world(tmp_path / "w", "2004-01-01"), lead=[1, 4], out="other")
    assert (other.weights_sha256, other.stored["inputs"]) == (model.weights_sha256, model.stored["inputs"])


def test_a_training_sample_cannot_see_its_answer(model, world, tmp_path):
    loaded, sources = Model.load(model, "cpu"), open_for(model, Locations())
    calendar, periods = sources.cube.calendar, sources.cube.numbers[: 3 * 46]
    outlook, changed = Outlook(calendar, int(periods[70]), 1), xr.load_dataset(world["data"])
    changed.fire_count[70:80, 2:-6] = 30

    def channels(path, trained_on):
        given = open_for(model, Locations(data=path))
        fire, size = (
            stage_fire(given.cube, "fire_count", periods, tmp_path),
            loaded.card.variables("fire")[0].spread,
        )
        climatology = training.Climatology.of(fire, periods.tolist(), calendar, size)
        inputs = Inputs(loaded.card, given, [climatology], [fire], [outlook], tmp_path)
        return inputs.local(outlook, whole(inputs.grid), trained_on).channels

    paths, years = (world["data"], save(changed, tmp_path / "changed.nc")), range(periods[0], periods[-1] + 1)
    np.testing.assert_allclose(*(channels(path, years) for path in paths), atol=2e-3)
    assert np.abs(np.subtract(*(channels(path, range(0)) for path in paths))).max() > 1


def test_scores_match_an_independent_count(model, world, cli):
    days = "2005-06-02:2005-08-28"
    result = json.loads(cli("evaluate", "--model", model.path, "--test", days, "--json").stdout)
    fire = xr.load_dataset(world["data"]).fire_count > 0
    truth, by_year = (
        fire.sel(time=slice("2005-06-02", "2005-08-21")).to_numpy(),
        fire[: 3 * 46].to_numpy().reshape(3, 46, 20, 28),
    )
    cells, plain = by_year.any(axis=(0, 1)), by_year.mean(axis=0)
    maps = [bands(of) for of in wfcast.predict("2005-06-02", until="2005-08-21", lead=1, model=model.path)]
    smoothed = gaussian_filter1d(plain, 1.25, axis=0)[19:30]
    np.testing.assert_allclose(np.array(maps)[:, 2, cells], smoothed[:, cells], atol=1e-3)
    for scored, forecast in (
        (result, np.array(maps)[:, 0]),
        (result["baselines"]["climatology"], plain[19:30]),
    ):
        expected = average_precision_score(truth[:, cells].ravel(), forecast[:, cells].ravel())
        assert scored["average_precision"] == pytest.approx(expected, abs=1e-3)
    assert [(of["lead"], of["cells"]) for of in result["by_lead"]] == [
        (lead, 11 * cells.sum()) for lead in (1, 4)
    ]


def test_scores_on_seen_years_are_refused_or_marked(model):
    with pytest.raises(WfcastError, match="would mean nothing"):
        wfcast.evaluate(model=model.path, test="2003:2005")
    assert (
        "NOT AN INDEPENDENT TEST"
        in wfcast.evaluate(model=model.path, test="2004-03-01:2004-04-01", lead=1)["title"]
    )
    assert wfcast.predict("2003-05-01", model=model.path)[0].provenance["in_training_years"]


def test_the_explanation_is_of_the_map_that_was_written(model):
    probability = outlook_map(model)[0]
    for at, expected in ((None, np.nansum(probability)), ((12.3, 16.2), probability[7, 4])):
        result = wfcast.explain(DATE, model=model.path, at=at)
        assert result["prediction"] == pytest.approx(expected, rel=1e-5)
        assert result["baseline"] + sum(result["contributions"].values()) == pytest.approx(expected, rel=1e-5)
        assert list(result["contributions"]) == ["recent fire", "drivers", "global view", "climate indices"]
        assert sum(result["attention"]["shares"].values()) == pytest.approx(1, abs=1e-4)
    with rasterio.open(result["files"][2]) as attention:
        assert tuple(attention.bounds) == (-180, -90, 180, 90)
        assert attention.read().sum() == pytest.approx(result["attention"]["shares"]["global"], abs=1e-4)
    with pytest.raises(WfcastError, match="no value at"):
        wfcast.explain(DATE, model=model.path, at=(12.3, 19.9))


def test_unknown_is_never_no_fire(model, world, tmp_path):
    data = xr.load_dataset(world["data"])
    data.fire_count.loc["2005-03-14", :, 20:] = np.nan
    probability = outlook_map(model, data=save(data, tmp_path / "cloudy.nc"))[0, 2:]
    assert np.isnan(probability[:, 20:]).all()
    assert np.isfinite(probability[:, :20]).all()
    with pytest.raises(WfcastError, match=r"needs fire_count for 2005-03-14\.\.2005-03-21"):
        outlook_map(model, data=save(data.drop_sel(time="2005-03-14"), tmp_path / "gap.nc"))
    # A short history counts as usual, so it must give more fire than a long one without any.
    loaded, outlook = (
        Model.load(model, "cpu"),
        Outlook(open_for(model, Locations()).cube.calendar, 35 * 46 + 10, 1),
    )
    sources = open_for(
        model, Locations(data=save(data.sel(time=slice("2005-03-06", None)), tmp_path / "short.nc"))
    )
    channels = Scene.of(
        Inputs.stage(loaded.card, sources, loaded.climatologies, [outlook], tmp_path), outlook
    ).local.channels
    fire, usual = (
        channels[loaded.card.channels.index(f"{what}_months_before")] for what in ("fire", "usual")
    )
    np.testing.assert_allclose(fire, usual, atol=1e-5)


def test_late_indices_are_masked_and_the_bundle_carries_its_own(model, world, tmp_path):
    late = write_indices(tmp_path / "late", nao=np.ones(47), soi=np.ones(60))
    assert (
        wfcast.predict(DATE, model=model.path, indices=late)[0].provenance["indices_known"]
        == "17 of 20 values"
    )
    with pytest.raises(WfcastError, match="needs climate indices for any of the 10 months"):
        outlook_map(model, indices=write_indices(tmp_path / "old", nao=np.ones(9), soi=np.ones(9)))
    moved = shutil.copytree(model.path, tmp_path / "moved")
    (moved / "card.json").write_text(
        json.dumps(model.stored | {"paths": model.stored["paths"] | {"indices": "gone"}})
    )
    np.testing.assert_array_equal(bands(wfcast.predict(DATE, model=moved)[0]), outlook_map(model))


def test_other_data_than_the_model_knows_is_refused(model, world, tmp_path):
    data = xr.load_dataset(world["data"])
    others = {
        "knows the climate of": data.assign_coords(lon=data.lon + 1),
        "no map named 'dryness'": data.drop_vars("dryness"),
        "are not the 8-day": data.resample(time="MS").mean(),
    }
    for number, (message, other) in enumerate(others.items()):
        with pytest.raises(WfcastError, match=message):
            outlook_map(model, data=save(other, tmp_path / f"{number}.nc"))
    with pytest.raises(WfcastError, match="trained for lead 1, 4, and not 2"):
        outlook_map(model, lead=2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"val": "2003:2004"}, "overlap"),
        ({"val": "2015"}, "nothing to validate on"),
        ({"train": "2003"}, "under 2 years"),
        ({"target": "fires"}, "It holds: fire_count, dryness"),
        ({"preset": "huge"}, "--preset must be one of"),
        ({"model": "unet++", "head": "class"}, "no choice of head"),
        ({"model": "televit-indices", "indices": None}, "Give --indices"),
        ({"lead": 99}, "1 to 24 periods"),
    ],
)
def test_mistakes_in_training(world, settings, message):
    with pytest.raises(WfcastError, match=message):
        train(**world | settings)


def test_a_resumed_run_must_be_the_same_run(world, model, tmp_path):
    out = shutil.copytree(model.path, tmp_path / "copy")
    assert train(**world, lead=[1, 4], epochs=2, resume=True, out=out).stored["training"]["steps"] == 8
    with pytest.raises(WfcastError, match="other leads"):
        train(**world, resume=True, out=out)


@pytest.mark.parametrize("settings", [{"head": "class"}, {"head": "token"}, {"model": "unet++"}], ids=str)
def test_a_global_map_has_no_seam_and_needs_no_empty_patch(settings, tmp_path, monkeypatch):
    data = cube(monthly(5), (36, 72), 5, (0, 90))
    data.fire_count[:, :, 14:62] = 0
    bundle = train(data=save(data, tmp_path / "globe.nc"), **settings)
    loaded, sources = Model.load(bundle, "cpu"), open_for(bundle, Locations())
    outlook = Outlook(sources.cube.calendar, 35 * 12 + 3, 1)
    inputs = Inputs.stage(loaded.card, sources, loaded.climatologies, [outlook], tmp_path)
    scene, every = Scene.of(inputs, outlook), patches(inputs.grid, 32, PRESETS["small"]["overlap"])
    assert len(scene.patches) < len(every)
    probability = loaded.probability(scene)
    np.testing.assert_allclose(probability, loaded.probability(replace(scene, patches=every)), atol=1e-6)
    np.testing.assert_allclose(
        probability, replace(loaded, precision="bfloat16").probability(scene), atol=0.01
    )
    monkeypatch.setattr(inference, "FEATURE_TILE", 17)
    np.testing.assert_allclose(probability, loaded.probability(Scene.of(inputs, outlook)), atol=1e-5)


def test_fire_across_the_date_line_counts(tmp_path):
    data = cube(monthly(5), (18, 36), 10, (-180, 90))
    bundle = train(model="vit", data=save(data, tmp_path / "globe.nc"))
    loaded, seen = Model.load(bundle, "cpu"), []
    data.fire_count[-1, :, -1] = 500
    for path in (None, save(data, tmp_path / "burning.nc")):
        sources = open_for(bundle, Locations(data=path))
        outlook = Outlook(sources.cube.calendar, 36 * 12, 1)
        seen.append(
            Scene.of(Inputs.stage(loaded.card, sources, loaded.climatologies, [outlook], tmp_path), outlook)
        )
    change = np.abs(seen[1].local.channels - seen[0].local.channels).max(axis=(0, 1))
    assert change[0] > 0.5
    assert change[18] == 0


def test_a_seasfire_cube_needs_no_options(tmp_path):
    times, rng = eight_day(5), np.random.default_rng(0)
    names = ["lst_day", "mslp", "ndvi", "pop_dens", "ssrd", "sst", "swvl1", "t2m_mean", "tp", "vpd"]
    maps = {name: 1e5 + rng.random((len(times), 9, 18), "f4") for name in [*names, "fcci_ba", "cams_frpfire"]}
    data = cube(times, (9, 18), 20, (-180, 90), **maps).rename(
        fire_count="gwis_ba", lat="latitude", lon="longitude"
    )
    data["gwis_ba_valid_mask"], data["oci_nao"] = (
        ("time", times.year > 2001),
        ("time", rng.random(len(times))),
    )
    data.chunk(time=-1, latitude=5, longitude=9).to_zarr(tmp_path / "seasfire.zarr", zarr_format=2)
    card = train(data=tmp_path / "seasfire.zarr", train=None, val=None, out="m").stored
    inputs = {role: [of["name"] for of in variables] for role, variables in card["inputs"].items()}
    assert inputs == {
        "fire": ["gwis_ba", "cams_frpfire"],
        "drivers": names,
        "global": [*names, "cams_frpfire"],
        "indices": ["nao"],
    }
    assert card["training"]["period"] == "2002-01-01..2004-12-31"
    assert card["inputs"]["drivers"][1]["spread"] == pytest.approx(12**-0.5, rel=0.02)
    tags = wfcast.predict(DATE, model="m")[0].provenance
    assert (tags["fire_last_day"], tags["layer_tp"][:22], tags["layer_ndvi"][:22]) == (
        "2005-03-21",
        "2005-03-06..2005-03-13",
        "2005-01-25..2005-02-01",
    )


def test_a_workspace_needs_no_paths(cli, world, tmp_path):
    xr.load_dataset(world["data"]).to_zarr(tmp_path / "wfcast-data/seasonal.zarr", consolidated=False)
    shutil.copytree(world["indices"], tmp_path / "wfcast-data/indices")
    bundle = train()
    assert [index["name"] for index in bundle.stored["inputs"]["indices"]] == ["nao", "soi"]
    assert "fire_probability_2006-01-01.tif" in cli("predict", "--model", bundle.path).stdout


def test_the_table_compares_five_models_in_pairs(world, tmp_path, monkeypatch):
    monkeypatch.setattr(outlook_table, "wfcast", SimpleNamespace(train=train))
    years = {"train": "2001:2003", "val": "2004", "test": "2005"}
    data = save(cube(monthly(5)), tmp_path / "monthly.nc")
    table = outlook_table.run(out=tmp_path / "table", **world | {"data": data}, **years)
    results = json.loads(table.with_suffix(".json").read_text())
    alone = wfcast.evaluate(model=tmp_path / "table/televit", test="2005")
    assert results["televit"][0]["intervals"].items() >= alone["intervals"].items()
    assert (
        results["televit"][0]["baselines"]["vit"]["average_precision"]
        == results["vit"][0]["average_precision"]
    )
    assert results["vit"][0]["intervals"]["difference_from_vit"] == [0, 0]
    assert f"| televit | {alone['average_precision']:.3f} (" in table.read_text()


def test_burned_area_arrives_three_months_late(tmp_path):
    data = cube(monthly(5)).rename(fire_count="burned_area")
    bundle = train(model="vit", data=save(data, tmp_path / "area.nc"))
    assert wfcast.predict("2005-08-01", model=bundle.path)[0].provenance["fire_last_day"] == "2005-04-30"


def test_it_finds_a_teleconnection(tmp_path):
    """One patch of sea decides the next month's fire. Without the view, nothing could know."""
    times, swing = monthly(20), np.random.default_rng(0).normal(size=(240, 1, 1))
    view = sea(times)
    view.warmth[:, 6:12, 21:27] += 2 * swing
    data = save(cube(times, push=1.5 * np.roll(swing, 1)), tmp_path / "cube.nc")
    years = {"train": "2001:2016", "val": "2017"}
    bundle = train(
        200, model="televit-global", data=data, global_data=save(view, tmp_path / "sea.nc"), **years
    )
    result = wfcast.evaluate(model=bundle.path)
    assert result["start"] == "2018-01-01"
    assert result["intervals"]["difference_from_smoothed_climatology"][0] > 0
    for month in (204 + swing[204:-1].argmin(), 204 + swing[204:-1].argmax()):
        contributions = wfcast.explain(times[month + 1], model=bundle.path)["contributions"]
        # In cells with fire, of 560.
        assert contributions["global view"] * np.sign(swing[month].item()) > 20


def test_a_network_that_misleads_gives_way_to_climatology(tmp_path):
    times, dryness = monthly(5), np.random.default_rng(0).normal(size=(60, 20, 28))
    reversed_in_validation = np.where(times.year == 2004, -2, 2)[:, None, None]
    data = cube(times, push=reversed_in_validation * np.roll(dryness, 1, axis=0), dryness=dryness)
    bundle = train(30, training.TOLERANCE, model="vit", data=save(data, tmp_path / "cube.nc"))
    assert bundle.stored["trust"] == 0
    assert np.abs(outlook_map(bundle)[1]).max() < 0.01


def test_colombias_climatologies_score_as_published(data):
    path = data / "seasonal/colombia_firms_8day/fire_count_025deg_8day_2001_2022.nc"
    bundle = train(model="vit", data=path, train="2003:2018", val="2019")
    baselines = wfcast.evaluate(model=bundle.path, test="2020:2022")["baselines"]
    assert [of["average_precision"] for of in baselines.values()] == pytest.approx([0.524, 0.571], abs=0.005)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.assign(dryness=data.dryness + 273), "dryness in other.nc is far from"),
        (lambda data: data.assign(fire_count=data.fire_count * 10_000), "fire_count in other.nc is far from"),
        (lambda data: data.assign(fire_count=data.fire_count.where(data.fire_count > 0)), "never 0"),
        (lambda data: data.expand_dims(expver=[1, 5]), "also varies by expver"),
        (lambda data: data.drop_vars("time"), "no time axis"),
    ],
)
def test_a_cube_that_is_unlike_the_one_trained_on_gives_no_map(world, model, tmp_path, change, message):
    other = save(change(xr.load_dataset(world["data"])).drop_attrs(), tmp_path / "other.nc")
    with pytest.raises(wfcast.WfcastError, match=message):
        wfcast.predict(DATE, lead=1, model=model.path, data=other)


def test_cells_without_any_fire_on_record_are_not_shown_as_a_low_risk(model):
    (forecast,) = wfcast.predict(DATE, lead=1, model=model.path)
    style, probability = ElementTree.parse(forecast.files[2]), bands(forecast)[0]

    def label(value):
        return next(item.get("label") for item in style.iter("item") if value <= float(item.get("value")))

    assert {label(value) for value in probability[-1]} == {"no fire on record"}
    assert "no fire on record" not in {label(value) for value in probability[8]}


def test_an_index_on_another_scale_is_refused(model, tmp_path):
    noise = np.random.default_rng(0).normal(size=60)
    with pytest.raises(wfcast.WfcastError, match="nao in the climate indices is far from"):
        wfcast.predict(
            DATE, lead=1, model=model.path, indices=write_indices(tmp_path, nao=noise + 27, soi=noise)
        )
