"""The study from end to end, and its validation."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
from rio_cogeo import cog_validate
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy.special import expit
from sklearn import metrics as oracle
from sklearn.ensemble import RandomForestClassifier

import wfcast
from tests.loopback import fixtures
from tests.loopback.fixtures import AUGUST, BOX, world_of
from wfcast import WfcastError
from wfcast.clustering.counts import scratch_workspace
from wfcast.cube.workspace import Workspace
from wfcast.days import Limits
from wfcast.geo.shapes import LONLAT, transformer
from wfcast.sources.located import Layout
from wfcast.sources.simulation import CENTRE, simulate
from wfcast.susceptibility.choice import Choice
from wfcast.susceptibility.cube_predictors import STUDY
from wfcast.susceptibility.fitting import Design, fit
from wfcast.susceptibility.from_cells import of_workspace
from wfcast.susceptibility.from_table import of_table
from wfcast.susceptibility.gathering import Scope
from wfcast.susceptibility.growing import Growth
from wfcast.susceptibility.model import Model
from wfcast.susceptibility.predictor_files import PredictorFiles
from wfcast.susceptibility.predictors import player_of
from wfcast.susceptibility.validation import BLOCK_METRES, blocks_of, deal_folds, scores

serve = fixtures.serve

CRS, SIDE = "EPSG:3035", 70
QUICK = {"crs": CRS, "label": "fire", "block_size": "30km", "repeats": 2, "trees": 20}
DESIGN = Design(5, 1, 30_000, 0, Growth(trees=6, depth=6), None)


def landscape(seed):
    """Simulated cells in which dryness and fuel drive fire, and one corner burns for a reason that no column holds."""
    random = np.random.default_rng(seed)
    row, col = np.divmod(np.arange(SIDE**2), SIDE)
    dry, fuel = random.normal(size=len(row)), random.choice(["=scrub", "crop", "rock"], len(row))
    chance = np.where((row < 8) & (col < 8), 0.9, expit(-3.2 + 1.5 * dry + 1.5 * (fuel == "=scrub")))
    noise = np.where(random.random(len(row)) < 0.1, np.nan, random.random(len(row)))
    place = {"x": 3_101_000 + 2000 * col, "y": 1_999_000 - 2000 * row}
    return pd.DataFrame(
        place | {"dry": dry, "fuel": fuel, "noise": noise, "fire": random.random(len(row)) < chance}
    )


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    landscape(0).to_csv(path := tmp_path_factory.mktemp("table") / "cells.csv", index=False)
    return path


@pytest.fixture(scope="module")
def study(table):
    place = transformer(CRS, LONLAT).transform(3_101_000 + 2000 * 30, 1_999_000 - 2000 * 20)
    return wfcast.occurrence(table, **QUICK, at=place, out=table.parent / "study")


def bands(path):
    with rasterio.open(path) as raster:
        return dict(zip(raster.descriptions, raster.read(), strict=True)), raster.tags()


def test_the_maps_add_up_and_say_their_scale(study):
    assert all(cog_validate(path)[0] for path in study.paths if path.suffix == ".tif")
    shap, tags = bands(study.folder / "shap.tif")
    maps, _ = bands(study.folder / "occurrence_probability.tif")
    assert list(shap) == ["dry", "fuel", "noise"] and "balanced score" in tags["shap_scale"]
    np.testing.assert_allclose(sum(shap.values()) + float(tags["base_value"]), maps["score"], atol=1e-5)
    known = np.isfinite(maps["score"])
    drivers = bands(study.folder / "dominant_driver.tif")[0]["driver"]
    np.testing.assert_array_equal(drivers[known], np.abs(list(shap.values())).argmax(axis=0)[known] + 1)
    assert json.loads((study.folder / "metrics.json").read_text()) == study.metrics


def test_probabilities_are_corrected_for_the_balancing(study):
    places, truth = pd.read_csv(study.folder / "places.csv"), landscape(0)
    assert places.probability.mean() == pytest.approx(truth.fire.mean(), abs=1e-4)
    assert places.score.mean() > 1.8 * truth.fire.mean()
    assert "'=scrub" in set(places.fuel)


def test_a_waterfall_explains_the_cell_asked_for(study):
    (place,), row = study.metrics["at"], landscape(0).iloc[20 * SIDE + 30]
    assert place["values"]["dry"] == pytest.approx(row.dry) and place["values"]["fuel"] == row.fuel
    assert place["base_value"] + sum(place["shap"].values()) == pytest.approx(place["score"], abs=1e-5)
    assert len(list(study.folder.glob("waterfall_*.png"))) == 1


def test_importance_finds_the_drivers_and_hotspots_the_unexplained_corner(study):
    importance = study.metrics["importance"]
    assert list(importance) == ["dry", "fuel", "noise"] and abs(importance["noise"]["mean"]) < 0.02
    missed = bands(study.folder / "missed_hotspots.tif")[0]["outcome"] == 4
    assert missed[:14, :14].sum() == missed.sum() == study.metrics["hotspots"]["confusion"]["fn"] > 25


def test_a_saved_forest_gives_the_same_map_and_holds_on_new_data(study, table, tmp_path):
    other = landscape(1)
    other[:100] = landscape(0)[:100]
    other[["fire", "noise", "y", "fuel", "dry", "x"]].to_csv("other.csv", index=False)
    applied = wfcast.occurrence("other.csv", crs=CRS, label="fire", model=study.folder)
    before, after = (pd.read_csv(result.folder / "places.csv") for result in (study, applied))
    same = ["probability", "shap_dry", "shap_fuel"]
    pd.testing.assert_frame_equal(before[same][:100], after[same][:100])
    assert applied.metrics["applied"]["auc"] == pytest.approx(
        study.metrics["spatial_cv"]["auc"]["median"], abs=0.04
    )
    for _, fifth in after[100:].groupby(pd.qcut(after.probability[100:].rank(method="first"), 5)):
        assert fifth.fire.mean() == pytest.approx(fifth.probability.mean(), abs=0.05)

    other.drop(columns="dry").to_csv("other.csv", index=False)
    with pytest.raises(WfcastError, match="needs dry"):
        wfcast.occurrence("other.csv", crs=CRS, model=study.folder)
    with pytest.raises(WfcastError, match="would be lost"):
        wfcast.occurrence(table, crs=CRS, model=study.folder, out=study.folder)


def test_a_damaged_forest_is_refused(study, tmp_path):
    file = study.folder / "forest.safetensors"
    arrays = load_file(file)
    arrays["right"][0] = 10**6
    save_file(arrays, tmp_path / "wild", safe_open(file, "numpy").metadata())
    (tmp_path / "short").write_bytes(file.read_bytes()[:5000])
    for name in ("wild", "short"):
        with pytest.raises(WfcastError, match="damaged"):
            Model.load(tmp_path / name)


def test_the_workspace_through_the_command_line(cli, study, tmp_path):
    workspace = simulate(tmp_path / "island", days=40).path
    shutil.copytree(study.folder, workspace / "occurrence")
    (workspace / "occurrence/notes.txt").write_text("mine")
    result = cli("occurrence", "-w", workspace, "--trees", 8, "--repeats", 1, "--at", "{},{}".format(*CENTRE))
    metrics = json.loads((workspace / "occurrence/metrics.json").read_text())
    assert metrics["simulated"] and result.stdout.startswith("SIMULATED DATA")
    assert set(metrics["predictors"]) == {"elevation", "tree_cover", "slope"}
    assert "distance_to_railway" in result.stderr and "distance_to_railway" in metrics["left_out"]
    # The other study's waterfall is gone, and the user's file is not.
    assert {path.name for path in (workspace / "occurrence").iterdir()} == {
        *metrics["files"],
        "metrics.json",
        "notes.txt",
    }
    assert len(list(workspace.glob("occurrence/waterfall*"))) == 1


def test_a_remote_workspace_fetches_what_the_study_needs_once(serve):
    server = serve(world_of(range(AUGUST - 70, AUGUST - 30)))
    wfcast.fetch(BOX, sensor="modis", start="2020-06-01", end="2020-06-01")
    scope = Scope(limits=Limits(AUGUST - 61, AUGUST - 32), sensor="modis")
    server.log.clear()
    offline = of_workspace(Workspace.open(), replace(scope, choice=Choice(), offline=True))
    assert "fwi" not in offline.predictors and server.log == []
    subject = of_workspace(Workspace.open(), scope)
    assert set(STUDY) - set(subject.predictors) == {"distance_to_railway"} == set(scope.choice.left_out)
    assert subject.fire.sum() > 15 and subject.predictors[["fwi", "ndvi"]].notna().mean().min() > 0.8
    server.log.clear()
    pd.testing.assert_frame_equal(of_workspace(Workspace.open(), scope).predictors, subject.predictors)
    assert server.log == []


def test_files_of_fires_and_a_forest_applied_without_any(data):
    folder = data / "occurrence/castilla_la_mancha"
    shared = {"predictors": sorted(folder.glob("*.tif")), "region": folder / "boundary.gpkg"}
    layout = {"crs": "EPSG:25830", "x_column": "x_25830", "y_column": "y_25830"}
    fitted = wfcast.occurrence(
        fires=folder / "fires.csv", **layout, **shared, start="2007-01-01", grid="10km", trees=5
    )
    assert fitted.metrics["period"][0][:4] == "2007" and "landuse: scrub" in fitted.metrics["predictors"]
    applied = wfcast.occurrence(model=fitted.folder, **shared)
    for name, band in (("occurrence_probability.tif", "probability"), ("shap.tif", "slope")):
        np.testing.assert_array_equal(*(bands(result.folder / name)[0][band] for result in (fitted, applied)))
    with pytest.raises(WfcastError, match="10 km cells only"):
        wfcast.occurrence(model=fitted.folder, grid="2km", **shared)


def test_mistakes_get_a_message_before_any_fitting(cli, table):
    given = [table, "--crs", CRS, "--label", "fire"]
    for arguments, message in [
        ([table], "--label"),
        ([], "no workspace"),
        ([*given, "--block-size", "100km"], "smaller --block-size"),
        ([*given, "--at", "40,-4"], "off the map"),
        ([*given, "--at", "Toledo"], "not a place"),
        ([*given, "--features", "dry,wett"], "'wett'"),
        ([*given, "--repeats", 0], "between 1 and"),
        ([*given, "--grid", "2"], "not a distance"),
        ([*given, "--predictor", "absent.tif"], "no file"),
        ([*given, "--model", "."], "no forest"),
    ]:
        assert message in cli("occurrence", *arguments, fails=True).output


def test_scores_match_scikit_learn():
    random = np.random.default_rng(0)
    fire = random.random(500) < 0.3
    score = (random.random(500) * 0.8 + 0.2 * fire).round(1)
    called = score >= 0.5
    assert scores(fire, score) == pytest.approx(
        {
            "auc": oracle.roc_auc_score(fire, score),
            "accuracy": oracle.accuracy_score(fire, called),
            "f1": oracle.f1_score(fire, called),
            "sensitivity": oracle.recall_score(fire, called),
            "precision": oracle.precision_score(fire, called),
            "specificity": oracle.recall_score(~fire, ~called),
        }
    )


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_blocks_whole_and_each_gets_fire(seed):
    random = np.random.default_rng(seed)
    x, y = random.uniform(-3e5, 3e5, (2, 3000))
    blocks = blocks_of(x, y, BLOCK_METRES)
    fire = np.isin(blocks, random.choice(blocks.max(), 5, replace=False))
    one, other = (deal_folds(blocks, fire, 5, (seed, turn)) for turn in range(2))
    by_block = pd.DataFrame({"x": x, "y": y, "fold": one}).groupby(blocks)
    assert (by_block.fold.nunique() == 1).all() and (by_block[["x", "y"]].agg(np.ptp) < 70_711).all(axis=None)
    assert set(one[fire]) == set(range(5)) and (one != other).mean() > 0.5


def test_pimp_tells_drivers_from_noise(table):
    subject = of_table(table, "fire", Layout(crs=CRS), Scope())
    found = fit(subject, Choice(), replace(DESIGN, pimp=9), None).metrics["importance"]
    assert found["dry"]["p"] == 0.1 < found["noise"]["p"]


def test_a_cluster_gives_the_same_results(table):
    from distributed import LocalCluster

    subject = of_table(table, "fire", Layout(crs=CRS), Scope())
    here = fit(subject, Choice(), replace(DESIGN, pimp=1), None)
    explain = here.model.forest.shap, here.rows, player_of(here.model.card.predictors)
    settings = {"processes": False, "dashboard_address": None, "host": "127.0.0.1", "protocol": "tcp"}
    with LocalCluster(n_workers=1, threads_per_worker=2, **settings) as cluster:
        there = fit(subject, Choice(), replace(DESIGN, pimp=1, scheduler=cluster.scheduler_address), None)
        shap = explain[0](*explain[1:], cluster.scheduler_address)
        assert cluster.scheduler.n_tasks == 5 + 5 + 5 + 2
    assert there.metrics == here.metrics and np.array_equal(shap, explain[0](*explain[1:]))


def test_andalusia_shows_how_random_folds_flatter(data):
    subject = of_table(data / "occurrence/andalusia/samples.csv", "fire", Layout(crs="EPSG:25830"), Scope())
    assert not {"date", "cod_municipio", "municipio", "x_25830", "y_25830"} & set(subject.predictors)
    found = fit(
        subject, Choice(), replace(DESIGN, block_metres=BLOCK_METRES, growth=Growth(10)), None
    ).metrics
    assert found["random_cv"]["auc"]["median"] > 0.96 and 0.68 < found["spatial_cv"]["auc"]["median"] < 0.8


def test_spain_is_as_skilful_as_an_untuned_forest_on_the_same_folds(data):
    folder = data / "occurrence/spain_1km"
    scope = Scope(cell_metres=20_000, files=PredictorFiles(sorted(folder.glob("*.tif"))))
    subject = of_table(folder / "fire_logit.csv", "logit_1_0", Layout(crs="EPSG:25830"), scope)
    found = fit(subject, Choice(), replace(DESIGN, block_metres=BLOCK_METRES, growth=Growth()), None)
    rows, fire, peer = found.rows[subject.labelled], subject.fire, []
    for held in (found.folds["fold_1"] == fold for fold in range(5)):
        forest = RandomForestClassifier(random_state=0).fit(rows[~held], fire[~held])
        peer.append(oracle.roc_auc_score(fire[held], forest.predict_proba(rows[held])[:, 1]))
    assert found.metrics["spatial_cv"]["auc"]["median"] > np.median(peer) - 0.02
    assert oracle.roc_auc_score(fire, found.held_out) > 0.87


def test_the_map_foretells_later_fires_better_than_its_held_out_scores_and_overstates_no_burned_cell(data):
    folder = data / "occurrence/castilla_la_mancha"
    scope = Scope(cell_metres=4000, files=PredictorFiles([folder / "elevation.tif", folder / "slope.tif"]))
    where = {
        "crs": "EPSG:25830",
        "x_column": "x_25830",
        "y_column": "y_25830",
        "region": folder / "boundary.gpkg",
    }
    with scratch_workspace(folder / "fires.csv", **where) as fires:
        early, late = (
            of_workspace(fires, replace(scope, limits=Limits.of(f"{year}-01-01", f"{year + 1}-12-31")))
            for year in (2004, 2006)
        )
    found = fit(early, Choice(), replace(DESIGN, block_metres=BLOCK_METRES, growth=Growth()), None)
    mapped, held_out = (found.model.card.calibration(score) for score in (found.score, found.held_out))
    assert oracle.log_loss(late.fire, mapped) < oracle.log_loss(late.fire, held_out)
    assert mapped[early.fire].mean() < late.fire[early.fire].mean()
