import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from sklearn import metrics

import wfcast
from tests.builders import band, cell_of, day, detections, ingested
from wfcast import WfcastError
from wfcast.forecast import scores
from wfcast.models.bundle import Bundle

CENTRES = np.random.default_rng(2).uniform((-121.4, 38.6), (-119.7, 39.9), (6, 2))


@pytest.mark.parametrize("lead", [1, 2])
def test_streamed_scores_equal_scikit_learns_on_the_written_maps(lead):
    ingested(detections(days=12, centres=CENTRES))
    result = wfcast.evaluate(day(3), day(11), lead=lead)
    cube = wfcast.open_cube()
    inside, fire = cube.region.to_numpy(), cube.fire_modis.to_numpy()
    last, truth = fire[3 - lead : 12 - lead], fire[3:, inside].ravel()
    maps = {
        "model": np.array([band(made.path) for made in wfcast.predict(day(3), until=day(11), lead=lead)]),
        "persistence": last,
        "blur": gaussian_filter(last, (0, 1, 1)),
    }
    new = last[:, inside].ravel() == 0
    assert (result["cells"], result["fire_cells"]) == (len(truth), truth.sum())
    for name, reported in {"model": result, **result["baselines"]}.items():
        forecast = maps[name][:, inside].ravel()
        called = forecast >= reported["threshold"] * (1 - 1e-5)
        expected = {
            "average_precision": metrics.average_precision_score(truth, forecast),
            "average_precision_new": metrics.average_precision_score(truth[new], forecast[new]),
            "roc_auc": metrics.roc_auc_score(truth, forecast),
            "brier": np.mean((forecast - truth) ** 2, dtype=float),
            "expected_over_observed": forecast.sum(dtype=float) / truth.sum(),
            "precision": truth[called].mean(),
            "recall": called[truth > 0].mean(),
            "f1": metrics.f1_score(truth, called),
            "iou": metrics.jaccard_score(truth, called),
            "accuracy": np.mean(truth == called),
        }
        assert {key: reported[key] for key in expected} == pytest.approx(expected, rel=3e-3)
        assert (
            list(reported["confusion"].values())
            == metrics.confusion_matrix(truth, called).ravel()[[3, 1, 2, 0]].tolist()
        )
    low, high = result["intervals"]["average_precision"]
    assert low < result["average_precision"] < high
    assert sum(entry["cells"] for entry in result["reliability"]) == len(truth)


@pytest.mark.parametrize("seed", range(10))
def test_histogram_scores_match_exact_ones_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    forecast = np.round(rng.beta(0.3, 3, 3000), rng.integers(1, 3))
    fire, weight = rng.random(3000) < forecast + 0.01, rng.uniform(0.1, 5, 3000)
    counts = scores.tally(forecast, fire, weight)
    assert scores.average_precision(counts) == pytest.approx(
        metrics.average_precision_score(fire, forecast, sample_weight=weight)
    )
    assert scores.roc_auc(counts) == pytest.approx(
        metrics.roc_auc_score(fire, forecast, sample_weight=weight)
    )


def test_thresholds_come_from_the_card_and_not_from_the_scored_days():
    ingested(detections())
    chosen = Bundle.open().stored["thresholds"]["modis"]["model"][0]
    assert wfcast.evaluate()["threshold"] == pytest.approx(chosen, rel=1e-5)


def test_unknown_days_and_days_with_fewer_satellites_are_not_scored():
    table = detections(days=10)
    ingested(table[table.acq_date < day(4)])
    ingested(table[(table.acq_date == day(4)) & (table.satellite == "Terra")])
    ingested(table[table.acq_date > day(6)])
    cells = int(wfcast.open_cube().region.sum())
    assert wfcast.evaluate(day(1), day(9))["cells"] == 5 * cells  # days 1 to 3, 8 and 9
    with pytest.raises(WfcastError, match="Nothing can be scored"):
        wfcast.evaluate(day(4), day(5))


def test_a_period_may_be_open_at_either_end():
    ingested(detections(days=5))
    assert (wfcast.evaluate(start=day(3))["end"], wfcast.evaluate(end=day(2))["start"]) == (day(4), day(1))


def test_scores_without_fire_are_undefined(cli):
    ingested(detections(days=1).iloc[:2], end=day(3))
    result = json.loads(cli("evaluate", "--json").stdout)
    assert (result["average_precision"], result["fire_cells"], result["intervals"]) == (None, 0, {})
    assert "undefined" in cli("evaluate").stdout


def test_days_that_the_model_has_seen_are_left_out_or_marked():
    ingested(detections())
    card = Path(shutil.copytree(Bundle.open().path, "mine"), "card.json")
    seen = [{"bounds": "-122,38,-119,40", "days": f"{day(0)}..{day(4)}"}]
    card.write_text(json.dumps(Bundle.open().stored | {"training": {"data": seen}}))
    assert wfcast.evaluate(model="mine")["start"] == day(5)
    asked = wfcast.evaluate(day(3), day(7), model="mine")
    assert asked["days_seen_in_training"] == 2
    assert "NOT AN INDEPENDENT TEST" in asked["title"]


def test_the_built_in_model_beats_blur_on_real_fires_that_it_never_saw(data, cli):
    cli("ingest", *(data / "fires/test/us-2020").glob("MODIS*"), "--region", "CA")
    result = json.loads(cli("evaluate", "--start", "2020-09-27", "--end", "2020-10-06", "--json").stdout)
    baselines = pd.DataFrame(result["baselines"]).loc["average_precision"]
    assert list(baselines) == pytest.approx(
        [0.112, 0.228], abs=0.01
    )  # measured independently, on another grid
    assert result["intervals"]["gain_over_blur"][0] > 1
    assert result["days_seen_in_training"] == 0


def test_the_los_angeles_file_says_nothing_of_northern_california(data):
    wfcast.ingest(data / "fires/test/los-angeles", region="CA")
    (made,) = wfcast.predict("2020-08-20")
    assert np.isnan(band(made.path)[cell_of(made.path, -121.5, 38.6)])
    assert np.isfinite(band(made.path)[cell_of(made.path, -118.3, 34.2)])
    assert made.peak > 0.1
