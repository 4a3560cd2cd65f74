"""`explain --data`: one sample of a public benchmark, or the mean over many."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from captum.attr import IntegratedGradients

import wfcast
from tests.benchmark_files import made_up_tiles, write_ndws, write_wsts
from tests.explained import DATE, bands, island, store
from wfcast.attribution.groups import REACH, YESTERDAY
from wfcast.features.published import BENCHMARKS, FIRE
from wfcast.forecast.inference import Model
from wfcast.models.bundle import Bundle
from wfcast.models.forecaster import calibrate
from wfcast.sources.spread_benchmarks import NDWS, WSTS


@pytest.fixture(scope="module")
def tiles():
    tiles = made_up_tiles(4)
    tiles[1]["PrevFireMask"][:6] = -1
    tiles[3]["PrevFireMask"][:] = 0
    return tiles


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiles):
    return write_ndws(tmp_path_factory.mktemp("ndws"), {"train": tiles[:1], "test": tiles})


@pytest.fixture(scope="module")
def model(folder):
    return store(folder / "model", layers=BENCHMARKS[NDWS].features, benchmark=NDWS)


def reading(channel):
    def plant(forecaster, card):
        weight, _ = forecaster.network.parameters()
        weight.zero_()[:, card.channels.index(channel) - forecaster.withheld] = 0.3

    return plant


def test_a_sample_agrees_with_captum_and_unknown_fire_is_no_cause(folder, model, tiles):
    result = wfcast.explain(data=folder, model=model, sample=1, method="ig")
    loaded = Model(Bundle.open(model), "cpu")
    inputs, channels = torch.from_numpy(loaded.card.recipe.encode(tiles[1]))[None], loaded.card.channels
    baseline = torch.zeros_like(inputs)
    baseline[0, channels.index("fire_1"), :6] = -1

    def expected_cells(planes):
        logits = loaded.forecaster.logits(planes)[:, 0]
        return calibrate(logits, torch.zeros(1), loaded.forecaster.calibration[0, 0]).sigmoid().sum((1, 2))

    assert result["prediction"] == pytest.approx(expected_cells(inputs).item(), rel=1e-4)
    assert result["baseline"] == pytest.approx(expected_cells(baseline).item(), rel=1e-4)
    captum = IntegratedGradients(expected_cells).attribute(inputs, baseline, n_steps=result["steps"])[0]
    maps, close = bands(result), 1e-3 * captum.abs().max().item()
    np.testing.assert_allclose(maps[YESTERDAY], captum[channels.index("fire_1")], atol=close)
    np.testing.assert_allclose(maps["Drought"], captum[channels.index("drought_value")], atol=close)
    assert REACH not in maps and len(result["input_positive_contribution_ratio"]) == 12


def test_the_mean_is_that_of_its_samples_and_is_ranked_by_size(cli, folder, model):
    options = ("explain", "--data", folder, "--model", model, "--draws", 4)
    shown = cli(*options, "--limit", 2, "--out", "out").stdout
    result = json.loads(Path("out/explanation.json").read_text())
    each = [json.loads(cli(*options, "--sample", number, "--json").stdout) for number in (0, 2)]
    values = pd.DataFrame([one["contributions"] for one in each])
    assert result["contributions"] == pytest.approx(values.mean().to_dict())
    assert result["mean_absolute"] == pytest.approx(values.abs().mean().to_dict())
    assert result["baseline"] + values.mean().sum() == pytest.approx(result["prediction"])
    assert pd.read_csv("out/shapley_mean.csv").mean_absolute.is_monotonic_decreasing
    assert "2 of the 4 samples" in shown and all(Path(file).is_file() for file in result["files"])


def test_expected_gradients_rank_a_planted_input_alone(folder, tmp_path):
    features, plant = BENCHMARKS[NDWS].features, reading("drought_value")
    model = store(tmp_path / "planted", "logistic-regression", features, change=plant, benchmark=NDWS)
    result = wfcast.explain(data=folder, model=model, method="gradient-shap", draws=64)
    assert [name for name, size in result["mean_absolute"].items() if size] == ["Drought"]
    assert list(result["input_mean_absolute"]) == ["drought_value"]
    assert abs(result["completeness_error"]) < 4 * result["standard_errors"]["Drought"]


def test_a_fire_history_model_is_explained_on_a_samples_mask(folder, tmp_path):
    result = wfcast.explain(data=folder, model=store(tmp_path / "plain"), sample=0)
    assert result["exact"] and result["baseline"] == pytest.approx(64 * 64 * 1e-5)
    assert result["baseline"] + sum(result["contributions"].values()) == pytest.approx(result["prediction"])
    assert result["contributions"][YESTERDAY] != 0 == result["contributions"]["Fire intensity"]
    no_fire = wfcast.explain(data=folder, model=tmp_path / "plain", sample=3, method="ig")
    assert no_fire["prediction"] == no_fire["baseline"] == pytest.approx(result["baseline"])


def test_wildfirespreadts_has_no_fire_at_its_baseline_however_the_hour_is_scaled(tmp_path):
    features = [
        replace(feature, mean=3, spread=9) if feature.encoding == "hour" else feature
        for feature in BENCHMARKS[WSTS].features
    ]
    model = store(
        tmp_path / "m", "logistic-regression", features, change=reading("last_seen_1"), benchmark=WSTS
    )
    result = wfcast.explain(
        data=write_wsts(tmp_path / "wsts", (2020, 2021)), model=model, sample=0, method="ig"
    )
    credited = {name: plane for name, plane in bands(result).items() if plane.any()}
    fire = np.zeros((70, 90), bool)
    fire[30:38, 36:42] = True
    assert result["parts"] == ["2021"] and len(credited) == 1
    np.testing.assert_array_equal(credited.popitem()[1] != 0, fire)


def test_a_benchmarks_model_is_explained_on_a_workspace(tmp_path):
    kept = [of for of in BENCHMARKS[NDWS].features if of.name in (FIRE, "elevation", "wind_speed")]
    where = {"workspace": island(tmp_path).path, "model": store(tmp_path / "m", layers=kept, benchmark=NDWS)}
    result = wfcast.explain(DATE, **where)
    assert set(result["contributions"]) == {YESTERDAY, "Terrain", "Wind", REACH}
    assert result["prediction"] == pytest.approx(wfcast.predict(DATE, **where)[0].expected_cells, rel=1e-5)
    assert result["baseline"] + sum(result["contributions"].values()) == pytest.approx(result["prediction"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sample", "4"], "have no sample 4"),
        (["--sample", "-1"], "counts from 0"),
        (["--limit", "0"], "1 or more"),
        (["--sample", "0", "--limit", "2"], "cannot be used with --sample"),
        (["--test", "eval"], "has no eval files"),
        (["--at", "0,0"], "cannot be used with a benchmark"),
    ],
)
def test_a_mistake_gets_one_message(cli, folder, model, options, message):
    assert message in cli("explain", "--data", folder, "--model", model, *options, fails=True).stderr
