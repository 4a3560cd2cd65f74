"""The public benchmarks: their files, their inputs from a cube, and the papers' experiments on them."""

import json
import struct
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
import torch
from click.testing import CliRunner
from sklearn.metrics import average_precision_score

import wfcast
from pipelines import paper_experiments
from pipelines.similarity import ssim
from tests.benchmark_files import (
    NDWS_STATISTICS,
    checked,
    made_up_tiles,
    real_tiles,
    record,
    write_ndws,
    write_wsts,
)
from wfcast.cube.catalogue import CATALOGUE
from wfcast.cube.layers import add_piece, keep_pieces
from wfcast.cube.workspace import Workspace
from wfcast.days import day_number
from wfcast.features.published import BENCHMARKS, PublishedRecipe
from wfcast.features.recipe import build_inputs
from wfcast.forecast.benchmark_tiles import Tiles
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.splits import open_datasets
from wfcast.geo.cells import cell_centres, locate, to_grid_crs
from wfcast.geo.grids import window
from wfcast.sources.spread_benchmarks import NDWS, BenchmarkFolder
from wfcast.sources.tfrecords import read_examples, record_length

RECIPE = PublishedRecipe.of(NDWS, list(BENCHMARKS[NDWS].features))
PUBLISHED_HEADER = bytes.fromhex("31 41 03 00 00 00 00 00 ac bf 53 2a")
DAY = day_number("2020-08-20")
# On the central meridian of the grid, whose top is then true north.
TERRA, AQUA = (-96.0, 40.0), (-96.1, 40.1)


@pytest.fixture(scope="module")
def ndws(tmp_path_factory):
    splits = {"train": made_up_tiles(8), "eval": made_up_tiles(2, 1), "test": made_up_tiles(3, 2)}
    return write_ndws(tmp_path_factory.mktemp("ndws"), splits)


@pytest.fixture(scope="module")
def bundle(ndws, tmp_path_factory):
    return wfcast.train(data=ndws, model="unet", epochs=3, out=tmp_path_factory.mktemp("unet"))


def test_the_published_framing_is_read_and_is_what_the_test_writer_makes():
    assert record_length(PUBLISHED_HEADER) == 213_313 - 16
    assert record(made_up_tiles(1)[0]).startswith(PUBLISHED_HEADER)


@pytest.mark.parametrize("packed", [False, True])
def test_real_tiles_come_back_clipped_and_normalised(data, tmp_path, packed):
    tiles = real_tiles(data)
    samples = BenchmarkFolder.open(write_ndws(tmp_path, {"test": tiles}, packed)).samples(["test"])
    for tile, sample in zip(tiles, samples, strict=True):
        expected = [
            (tile[key].clip(low, high) - mean) / spread
            for key, (low, high, mean, spread) in NDWS_STATISTICS.items()
        ]
        np.testing.assert_allclose(RECIPE.encode(sample.raw)[3:], expected, atol=1e-5)
        np.testing.assert_array_equal(np.nan_to_num(sample.label, nan=-1), tile["FireMask"])


def test_baselines_on_the_real_tiles_are_the_known_ones(data, tmp_path):
    result = wfcast.evaluate(data=write_ndws(tmp_path, {"test": real_tiles(data)}))
    assert result["baselines"]["persistence"]["average_precision"] == pytest.approx(0.124, abs=1e-3)
    assert result["baselines"]["blur"]["average_precision"] == pytest.approx(0.277, abs=1e-3)
    assert result["average_precision"] > 0.2  # the built-in model, from the mask alone


def test_other_kinds_of_feature_are_passed_over(tmp_path):
    (file := tmp_path / "train.tfrecord").write_bytes(record({"id": 7, "a": np.arange(3.0)}))
    assert [{key: of.tolist() for key, of in example.items()} for example in read_examples(file)] == [
        {"a": [0, 1, 2]}
    ]


@pytest.mark.parametrize("packed", [False, True])
def test_any_changed_or_lost_byte_is_an_error(tmp_path, packed):
    (file,) = write_ndws(tmp_path, {"train": [{"a": np.arange(4.0)}] * 2}, packed).glob("*record*")
    whole = file.read_bytes()
    # A gzip header's time and system mean nothing, and half of a plain file is one whole record.
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for at in range(10 * packed, len(whole) - 9 * packed)
    ]
    cut = [whole[:at] for at in range(1, len(whole)) if packed or 2 * at != len(whole)]
    for damaged in flipped + cut:
        file.write_bytes(damaged)
        with pytest.raises(wfcast.WfcastError, match=rf"Record \d of {file.name} is corrupt"):
            list(read_examples(file))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (checked(struct.pack("<Q", 2**40)), "over the limit"),
        (checked(struct.pack("<Q", 5)) + checked(b"hello"), "no tf.train.Example"),
        (record({"elevation": np.zeros(4096)}), "lacks 64×64 floats for pdsi"),
        (b"", "is empty"),
    ],
    ids=["huge", "foreign", "incomplete", "empty"],
)
def test_files_that_are_not_the_benchmark_are_refused(cli, tmp_path, content, message):
    for split in ("train", "eval"):
        (tmp_path / f"{split}.tfrecord").write_bytes(content)
    assert message in cli("train", "--data", tmp_path, fails=True).output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--val", "train"], "parts of their own"),
        (["--train", "2019"], "has no 2019 files"),
        (["--without", "rain"], "has no feature 'rain'"),
        (["--lead", "2"], "--lead cannot be used"),
        (["--from", "builtin"], "--data cannot be used"),
    ],
)
def test_mistakes_name_their_cause(cli, ndws, options, message):
    assert message in cli("train", "--data", ndws, *options, fails=True).output


def test_crops_fall_anywhere_and_fractions_nest(ndws):
    tiles = Tiles.of(BenchmarkFolder.open(ndws).samples(["train"]), RECIPE, "training")
    assert set(tiles.share(0.25).used) < set(tiles.share(0.5).used) < set(tiles.used)
    inputs, labels = tiles.crops(np.random.default_rng(0), 200)
    known = np.isfinite(labels[:, 0, :, 2:])
    np.testing.assert_array_equal(labels[:, 0, :, 2:][known], inputs[:, -1, :, :-2][known])
    assert 0.03 < np.isnan(labels).any(axis=(1, 2, 3)).mean() < 0.25  # 4 of 33 offsets reach the unknown rows


def test_whole_tiles_and_centre_crops_are_scored_as_scikit_learn_would(cli, ndws, bundle):
    result = json.loads(cli("evaluate", "--data", ndws, "--model", bundle.path, "--json").stdout)
    forecaster, tiles = bundle.fill(bundle.card(SpreadCard).build()), made_up_tiles(3, 2)
    inputs, labels = (
        np.array([RECIPE.encode(tile) for tile in tiles]),
        np.array([of["FireMask"] for of in tiles]),
    )
    for scores, cells in ((result, np.s_[:]), (result["centre_crops"], np.s_[..., 16:48, 16:48])):
        known = labels[cells] >= 0
        logits, fire = (
            forecaster.logits(torch.tensor(inputs[cells])).detach().numpy()[:, 0][known],
            labels[cells][known],
        )
        assert scores["cells"] == known.sum()
        assert scores["average_precision"] == pytest.approx(average_precision_score(fire, logits), abs=0.005)
        assert scores["at_even_odds"]["recall"] == pytest.approx((logits[fire > 0] > 0).mean(), abs=1e-5)
    assert result["average_precision"] > 1.3 * result["baselines"]["blur"]["average_precision"]
    assert "NOT AN INDEPENDENT" not in result["title"]
    assert "NOT AN INDEPENDENT" in wfcast.evaluate(data=ndws, model=bundle.path, test="eval")["title"]


def cube(folder, grid="1km", instrument="MODIS", satellites=("Terra", "Aqua")):
    """Yesterday's fire by two satellites, and every layer: a ramp to the east that also rises by the day."""
    rows = [
        {"longitude": lon, "latitude": lat, "acq_date": date, "acq_time": time, "satellite": satellite}
        for date in ("2020-08-18", "2020-08-19")
        for (lon, lat), satellite, time in zip((TERRA, AQUA), satellites, (1730, 2010), strict=True)
    ]
    pd.DataFrame(rows).assign(instrument=instrument).to_csv(file := folder / "fires.csv", index=False)
    box = "-96.2,39.9,-95.9,40.2"
    wfcast.ingest(
        file, workspace=folder, region=box, covers=box, grid=grid, start="2020-08-18", end="2020-08-19"
    )
    workspace = Workspace.open(folder)
    east, pieces = cell_centres(workspace.grid)[0][None] / 1e5, []
    for name, (value, change) in {
        "elevation": (5000, 0),
        "slope": (9, 0),
        "population": (30, 0),
        "ndvi": (0.4, 0),
        "drought": (-2, 0),
        "precipitation": (1, 0),
        "humidity": (0.005, 0),
        "wind_speed": (4, 0),
        "erc": (60, 0),
        "temperature_min": (280, 0),
        "temperature_max": (305, 1),
        "wind_direction": (0, 0),
    }.items():
        layer = CATALOGUE[name]
        days = range(DAY - layer.latency - 3, DAY - layer.latency + 1) if layer.cadence else [DAY]
        steps = [value + change * (day - DAY + east) for day in days]
        if layer.is_direction:
            bearings = np.radians([350 if day % 2 else 10 for day in days])
            steps = [np.concatenate([np.sin(to) + 0 * east, np.cos(to) + 0 * east]) for to in bearings]
        periods = [range(day, day + 1) for day in days if layer.cadence]
        pieces.append(add_piece(workspace, layer, workspace.grid, periods, steps, "test"))
    keep_pieces(workspace, pieces)
    return workspace


def test_a_cube_gives_the_inputs_as_the_benchmark_built_them(tmp_path, bundle):
    workspace = cube(tmp_path)
    ((dataset,), grid) = open_datasets(workspace), workspace.grid
    row, col, _ = locate(*to_grid_crs(*np.array([TERRA, AQUA]).T, grid), grid)
    cells = window(grid, int(row[0]) - 16, int(col[0]) - 16, 32, 32)
    planes = build_inputs(RECIPE, dataset.evidence, DAY, cells)
    raw = {
        key: plane * spread + mean
        for plane, (key, (*_, mean, spread)) in zip(planes[3:], NDWS_STATISTICS.items(), strict=True)
    }
    assert np.argwhere(raw["PrevFireMask"] == 1).tolist() == [[16, 16]]  # Terra's alone
    np.testing.assert_allclose(raw["elevation"], 3141, rtol=1e-5)
    np.testing.assert_allclose(raw["NDVI"], 4000, rtol=1e-5)
    np.testing.assert_allclose(raw["th"], 180, atol=0.3)  # 350° and 10° as plain numbers
    # The latest two days that had been published, which are 3 and 4 days back.
    np.testing.assert_allclose(raw["tmmx"], 305 - 3.5 + cell_centres(cells)[0] / 1e5, atol=0.02)
    np.testing.assert_allclose(
        build_inputs(RECIPE, dataset.evidence, DAY, cells.pad(7))[:, 7:-7, 7:-7], planes, atol=1e-5
    )
    assert (build_inputs(RECIPE, dataset.evidence, DAY, window(grid, 0, 0, 4, 4))[-1] == -1).all()

    maps = []
    for tile in (16, 256):
        (forecast,) = wfcast.predict("2020-08-20", model=bundle.path, workspace=tmp_path, tile=tile)
        with rasterio.open(forecast.path) as image:
            maps.append(image.read(1))
    np.testing.assert_allclose(*maps, atol=1e-5)
    assert np.unravel_index(np.nanargmax(maps[0]), grid.shape.yx) == pytest.approx((row[0], col[0]), abs=3)
    assert "may run high" in forecast.provenance["model_knows"]


def test_wildfire_spread_ts_splits_by_year_and_predicts_on_a_cube(cli, tmp_path):
    folder = BenchmarkFolder.open(write_wsts(tmp_path / "wsts"))
    assert folder.split(None, None) == (["2018", "2019"], ["2020"])
    assert folder.split("2018,2021", "2019") == (["2018", "2021"], ["2019"])
    assert len(list(folder.samples(["2018"]))) == 3  # no pair spans the missing day

    card = wfcast.train(data=folder.path, model="logistic-regression", epochs=1, out="every").card(SpreadCard)
    sample = next(folder.samples(["2018"]))
    planes = dict(zip(card.channels[3:], card.recipe.encode(sample.raw)[3:], strict=True))
    assert len(planes) == 40 and planes["land_cover_7"].all() and not planes["land_cover_8"].any()
    assert not planes["viirs_m11_value"][:5].any()
    np.testing.assert_allclose(planes["elevation_value"], (sample.raw["elevation"] - 1400) / 10, atol=0.05)
    np.testing.assert_allclose(planes["aspect_value"], np.sin(np.radians(sample.raw["aspect"])), atol=1e-5)
    np.testing.assert_array_equal(sample.label, np.roll(planes["fire_1"], 2, axis=1))
    result = wfcast.evaluate(data=folder.path, model="every")
    assert (result["parts"], result["cells"], result["fire_cells"]) == (["2021"], 3 * 70 * 90, 3 * 48)

    workspace = cube(tmp_path, "375m", "VIIRS", ("N", "N"))
    assert "viirs_m11" in cli("predict", "-w", tmp_path, "--model", "every", fails=True).output
    recipe = wfcast.train(
        data=folder.path, model="logistic-regression", layers=["fetched"], epochs=1, out="few"
    )
    recipe = recipe.card(SpreadCard).recipe
    unscaled = replace(recipe, fire=tuple(replace(of, mean=0, spread=1) for of in recipe.fire))
    hours, fire = build_inputs(unscaled, open_datasets(workspace)[0].evidence, DAY, workspace.grid)[-2:]
    assert sorted(hours[fire > 0]) == [17, 20]
    assert "fire_probability_2020-08-20.tif" in cli("predict", "-w", tmp_path, "--model", "few").stdout


def test_ssim_is_the_formula_written_out():
    planes = np.random.default_rng(0).random((2, 9, 8))
    planes[1] += planes[0]
    first, second = ((plane - plane.min()) / np.ptp(plane) for plane in planes)
    squares = [np.lib.stride_tricks.sliding_window_view(of, (7, 7)).reshape(-1, 49) for of in (first, second)]
    expected = [
        (2 * a.mean() * b.mean() + 1e-4)
        * (2 * np.cov(a, b)[0, 1] + 9e-4)
        / ((a.mean() ** 2 + b.mean() ** 2 + 1e-4) * (a.var(ddof=1) + b.var(ddof=1) + 9e-4))
        for a, b in zip(*squares, strict=True)
    ]
    np.testing.assert_allclose(ssim(planes), [[1, np.mean(expected)], [np.mean(expected), 1]])


def test_the_experiments_write_their_tables_and_resume(ndws, tmp_path, monkeypatch):
    def run(name, *options):
        result = CliRunner().invoke(
            paper_experiments.main, [name, str(ndws), *options], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        name = "pearson" if name == "similarity" else name
        assert (tmp_path / f"experiments/{name}.png").stat().st_size
        return pd.read_csv(tmp_path / f"experiments/{name}.csv", index_col=0)

    quick = ["logistic-regression", "--epochs", "3"]
    left_out = run("features", "--features", "PrevFireMask,erc", "--model", *quick)
    assert 2 * left_out.AP["PrevFireMask"] < min(left_out.AP["erc"], left_out.AP["nothing"])
    assert len(run("fractions", "--models", *quick)) == 5
    seeds = run("seeds", "--seeds", "2", "--models", *quick)
    assert seeds["Its standard deviation"].item() > 0
    assert len(list(tmp_path.glob("experiments/runs/*"))) == 3 + 4 + 1  # the plain run serves all three
    monkeypatch.setattr(wfcast, "train", None, raising=False)
    assert run("seeds", "--seeds", "2", "--models", *quick).equals(seeds)

    tiles = made_up_tiles(8)
    before, after = (
        np.array([tile[key][4:] for tile in tiles]).ravel() for key in ("PrevFireMask", "FireMask")
    )
    assert run("similarity").loc["PrevFireMask", "next day's fire"] == pytest.approx(
        np.corrcoef(before, after)[0, 1], abs=1e-5
    )
