"""Each method against an independent implementation, and against what must hold of any explanation."""

from itertools import permutations

import numpy as np
import pytest
import torch
from captum.attr import IntegratedGradients, LayerGradCam, ShapleyValues
from scipy.stats import spearmanr

from tests.explained import DAY, LAYERS, WholeRaster, island, plan_for, store
from wfcast.attribution import methods
from wfcast.attribution.areas import Area
from wfcast.attribution.canvas import scratch_canvas
from wfcast.attribution.drivers import drivers
from wfcast.attribution.explanation import area_subject
from wfcast.attribution.groups import OLDER, REACH, YESTERDAY, recipe_grouping
from wfcast.attribution.methods import Method
from wfcast.attribution.scene import Scene
from wfcast.attribution.shapley import Shapley
from wfcast.errors import WfcastError
from wfcast.features.recipe import Recipe
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.inference import Model
from wfcast.geo.cells import apply, cells_holding
from wfcast.models.architectures import ARCHITECTURES, preset_settings
from wfcast.models.bundle import Bundle, save_bundle

ADDITIVE = ("shapley", "ig", "gradient-shap")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return island(tmp_path_factory.mktemp("explain"))


@pytest.fixture(scope="module")
def plain(workspace):
    return plan_for(workspace, store(workspace.path / "plain"))


@pytest.fixture(scope="module")
def layered(workspace):
    return plan_for(workspace, store(workspace.path / "layered", layers=LAYERS, seed=1))


@pytest.fixture(scope="module")
def fire(plain):
    """A window on the lattice around yesterday's largest fire, and an oblong of cells in its middle."""
    grid = plain.workspace.grid
    cells = np.array(plain.evidence.fires.detections.during(range(DAY - 1, DAY)).cells(grid)).T
    row, col = cells[(np.abs(cells[:, None] - cells).max(axis=2) < 4).sum(axis=1).argmax()]
    chosen = np.zeros(grid.shape.yx, bool)
    chosen[row - 5 : row + 4, col - 3 : col + 8] = True
    top, left = (row - 32) // 16 * 16, (col - 32) // 16 * 16
    return np.s_[top : top + 80, left : left + 80], chosen


def run(plan, chosen, name, cells=None, **settings):
    """The summary, and the maps on `cells`."""
    grid, method = plan.workspace.grid, Method(name, **settings)
    rows, cols = np.nonzero(chosen)
    x, y = apply(grid.affine, cols + 0.5, rows + 0.5)
    area = Area("test", lambda part: cells_holding(x, y, part), (0, 0, 0, 0))
    with scratch_canvas() as canvas:
        findings = method(area_subject(plan, DAY, area, method), canvas)
        maps = findings.read(cells or np.s_[0 : grid.height, 0 : grid.width])
    return findings.summary, dict(zip(findings.bands, maps, strict=True))


def written(plan):
    """The map that `predict` writes."""
    return next(plan.tasks(DAY, plan.workspace.forecast_area))()[0]


def test_every_channel_has_a_group_but_those_that_say_who_looked():
    ungrouped = {name for name, group in recipe_grouping(Recipe(LAYERS)).items() if group is None}
    assert {name for name in ungrouped if "known" not in name} == {"recent_fire", "viirs", "extra_satellites"}


@pytest.mark.parametrize("players", range(1, 6))
def test_exact_weights_are_the_mean_over_all_orders(players):
    worth, expected = np.random.default_rng(players).normal(size=2**players), np.zeros(players)
    orders = list(permutations(range(players)))
    for order in orders:
        joined = np.r_[0, np.cumsum(2 ** np.array(order))]
        expected[list(order)] += np.diff(worth[joined]) / len(orders)
    kernel = Shapley.exact(players)
    assert worth[kernel.coalitions @ 2 ** np.arange(players)] @ kernel.weights == pytest.approx(expected)


def test_sampled_values_add_up_and_their_standard_errors_are_honest():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv2d(10, 8, 1), torch.nn.Tanh(), torch.nn.Conv2d(8, 1, 1))
    inputs, cells = 3 * torch.randn(2, 3, 10), torch.ones(2, 3, dtype=torch.bool)
    scene = Scene(model, model, 1, inputs, 0 * inputs, 0.0, cells, cells, torch.eye(10), batch_size=1024)
    exact = Shapley.exact(10)(scene).by_group
    sampled = [Shapley.sampled(10, 32, seed)(scene) for seed in range(40)]
    assert [part.by_group.sum() for part in sampled] == pytest.approx([exact.sum()] * 40, abs=1e-5)
    scores = [(part.by_group - exact) / np.linalg.norm(part.deviations, axis=0) for part in sampled]
    assert abs(np.mean(scores)) < 0.2
    assert 0.85 < np.std(scores) < 1.3


def test_shapley_agrees_with_captum(plain, fire):
    cells, chosen = fire
    summary, _ = run(plain, chosen, "shapley")
    whole = WholeRaster(plain, cells, chosen)
    owners = list(recipe_grouping(Recipe()).values())
    groups = list(dict.fromkeys(filter(None, owners)))
    in_week = whole.planes("fire_1", "fire_2", "fire_3", "fire_4", "fire_5_7")

    def worth(shown):
        inputs = whole.inputs.clone()
        for channel, owner in enumerate(owners):
            inputs[:, channel] *= shown[groups.index(owner)] if owner else 1
        inputs[:, 0] = inputs[:, in_week].sum(dim=1) > 0
        return whole(inputs).item()

    known = {}

    def game(rows):
        keys = [tuple(row) for row in rows.tolist()]
        known.update({key: worth(key) for key in set(keys) - known.keys()})
        return torch.tensor([known[key] for key in keys])

    expected = ShapleyValues(game).attribute(torch.ones(1, len(groups)), perturbations_per_eval=6)[0]
    assert summary["exact"]
    assert expected.count_nonzero() >= 5
    assert [summary["contributions"][name] for name in groups] == pytest.approx(expected, rel=1e-3, abs=1e-5)
    assert summary["contributions"][REACH] == pytest.approx(worth([0] * 6) - summary["baseline"], rel=1e-4)


def test_integrated_gradients_agree_with_captum(layered, fire):
    cells, chosen = fire
    summary, maps = run(layered, chosen, "ig", cells)
    whole = WholeRaster(layered, cells, chosen)
    expected = IntegratedGradients(whole).attribute(whole.inputs, whole.baseline, n_steps=summary["steps"])[0]
    near = {"atol": 1e-3 * expected.abs().max().item()}
    np.testing.assert_allclose(sum(maps.values()) - maps[REACH], expected.sum(0), **near)
    wind = whole.planes("wind_speed_value", "wind_direction_right", "wind_direction_up")
    np.testing.assert_allclose(maps["Wind"], expected[wind].sum(0), **near)
    for name, plane in zip(whole.channels, expected, strict=True):
        assert summary["inputs"].get(name, 0) == pytest.approx(plane.sum().item(), rel=1e-2, abs=near["atol"])


@pytest.mark.parametrize("layer", [None, "middle.1"])
def test_grad_cam_agrees_with_captum(layered, fire, layer):
    cells, chosen = fire
    summary, maps = run(layered, chosen, "gradcam", cells, layer=layer)
    assert summary["layer"] == (layer or "fine.0.0")
    whole = WholeRaster(layered, cells, chosen)
    module = whole.forecaster.network.get_submodule(summary["layer"])
    cam = LayerGradCam(whole, module).attribute(whole.inputs.requires_grad_(), attr_dim_summation=False)
    # Captum's weights are means over the layer's positions, and ours are per explained cell.
    cam = cam.detach() * cam[0, 0].numel() / chosen.sum()
    cam = torch.nn.functional.interpolate(cam, (80, 80), mode="bilinear")[0]
    expected = torch.cat([cam.sum(0, keepdim=True), cam]).relu().numpy()
    drawn = chosen[cells] & whole.near.numpy()
    assert expected[1:, drawn].max() > 0
    np.testing.assert_allclose(
        np.array([*maps.values()])[:, drawn], expected[:, drawn], atol=1e-3 * expected.max()
    )


def test_expected_gradients_from_one_baseline_tend_to_integrated_gradients(plain, fire):
    integrated, expected = (run(plain, fire[1], name, draws=128)[0] for name in ("ig", "gradient-shap"))
    scale = sum(map(abs, integrated["contributions"].values()))
    for name, error in expected["standard_errors"].items():
        assert error < 0.02 * scale
        assert expected["contributions"][name] == pytest.approx(
            integrated["contributions"][name], abs=4 * error + 0.003 * scale
        )


def test_expected_gradients_agree_with_captum_over_the_same_references(layered, fire):
    cells, chosen = fire
    method, whole = Method("gradient-shap", draws=16), WholeRaster(layered, cells, chosen)
    area = Area("test", lambda part: np.ones(part.shape.yx, bool), (0, 0, 0, 0))
    elsewhere = torch.from_numpy(area_subject(layered, DAY, area, method).pieces[0].elsewhere)
    references = whole.baseline.repeat(16, 1, 1, 1)
    for channel, name in enumerate(whole.channels):
        if name.endswith(("_value", "_right", "_up")) and name.startswith(("elev", "tree", "wind")):
            references[:, channel] = elsewhere[:, channel, None, None]
    inputs = whole.inputs.expand_as(references)
    expected = IntegratedGradients(whole).attribute(inputs, references, n_steps=4, internal_batch_size=16)
    summary, _ = run(layered, chosen, "gradient-shap", draws=16)
    terrain = (
        expected[:, whole.planes("elevation_value", "elevation_rise_right", "elevation_rise_up")]
        .mean(0)
        .sum()
        .item()
    )
    error = summary["standard_errors"]["Terrain"]
    assert summary["contributions"]["Terrain"] == pytest.approx(terrain, abs=4 * error)
    assert summary["contributions"][REACH] == pytest.approx(
        whole(references).mean().item() - summary["baseline"], rel=1e-4
    )


@pytest.mark.parametrize("name", ADDITIVE)
@pytest.mark.parametrize(("channel", "group"), [("frp_1", "Fire intensity"), ("wind_speed_value", "Wind")])
def test_a_model_that_reads_one_input_gives_it_all_the_credit(
    workspace, fire, tmp_path, name, channel, group
):
    def plant(forecaster, card):
        weight, bias = forecaster.network.parameters()
        weight.zero_()[:, card.channels.index(channel)] = 0.4
        bias.fill_(-4)
        forecaster.calibration.zero_()
        forecaster.background.fill_(torch.tensor(-4.0).sigmoid())

    plan = plan_for(workspace, store(tmp_path / "planted", "logistic-regression", LAYERS, change=plant))
    summary, _ = run(plan, fire[1], name)
    contributions = summary["contributions"]
    assert abs(contributions.pop(group)) > 0.05
    if name == "gradient-shap":
        del contributions[REACH]  # here the wind of other days is part of where the paths start
    assert max(map(abs, contributions.values())) < 1e-5
    _, heat = run(plan, fire[1], "gradcam")
    assert [*heat][1] == f"Channel 0: mostly {group.lower()}"


@pytest.mark.parametrize("name", [*ADDITIVE, "gradcam"])
def test_random_weights_destroy_the_built_in_models_map(workspace, plain, fire, tmp_path, name):
    cells, chosen = fire
    burned = chosen[cells] & (WholeRaster(plain, cells).inputs[0, 0] > 0).numpy()

    def attributions(model):
        maps = run(plan_for(workspace, model), chosen, name, cells)[1]
        maps.pop(REACH, None)
        return np.array([*maps.values()])[:, burned].ravel()

    trained, builtin, likeness = attributions("builtin"), Bundle.open(), []
    for seed in range(5):
        card, shuffle = builtin.card(SpreadCard), np.random.default_rng(seed)
        forecaster = builtin.fill(card.build()).requires_grad_(False)
        for weight in (weight for weight in forecaster.parameters() if weight.ndim == 4):
            shuffle.shuffle(weight.view(-1).numpy())
        scrambled = attributions(save_bundle(tmp_path / str(seed), forecaster, card).path)
        likeness.append(spearmanr(trained, scrambled).statistic)
    assert np.mean(likeness) < 0.4


def test_the_whole_region_adds_up_to_what_predict_writes_however_it_is_cut(workspace, plain, monkeypatch):
    everywhere, forecast = np.ones(workspace.grid.shape.yx, bool), written(plain)
    summary, maps = run(plain, everywhere, "ig")
    change = summary["prediction"] - summary["baseline"]
    assert summary["prediction"] == pytest.approx(np.nansum(forecast, dtype=float), rel=1e-5)
    assert summary["baseline"] == pytest.approx(1e-5 * np.isfinite(forecast).sum())
    assert sum(summary["contributions"].values()) == pytest.approx(change, rel=0.01)

    cut = plan_for(workspace, plain.models[0].bundle.path)
    cut.chunk, cut.models = 208, (Model(cut.models[0].bundle, "cpu", largest_tile=96),)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    other, other_maps = run(cut, everywhere, "ig")
    assert other["contributions"] == pytest.approx(summary["contributions"], rel=1e-3)
    np.testing.assert_allclose(
        other_maps[YESTERDAY], maps[YESTERDAY], atol=1e-3 * np.abs(maps[YESTERDAY]).max()
    )


@pytest.mark.parametrize("draws", [4, 64])
def test_shapley_maps_add_up_to_each_cells_probability(layered, fire, draws):
    summary, maps = run(layered, fire[1], "shapley", draws=draws)
    assert summary["exact"] == (draws == 64) == ("standard_errors" not in summary)
    np.testing.assert_allclose(sum(maps.values())[fire[1]] + 1e-5, written(layered)[fire[1]], atol=1e-5)
    assert not sum(maps.values())[~fire[1]].any()
    assert abs(summary["completeness_error"]) < 1e-6 * summary["prediction"]


def test_steps_are_added_until_integrated_gradients_add_up(workspace, fire, tmp_path, monkeypatch):
    def steep(forecaster, card):
        weight, bias = forecaster.network.parameters()
        weight.zero_()[:, card.channels.index("fire_1"), 1, 1] = 150
        bias.fill_(-60)

    plan = plan_for(workspace, store(tmp_path / "steep", "logistic-regression", change=steep))
    summary, _ = run(plan, fire[1], "ig")
    assert summary["steps"] > methods.STEPS[0]
    assert abs(summary["completeness_error"]) <= 0.01 * (summary["prediction"] - summary["baseline"])
    monkeypatch.setattr(methods, "STEPS", [16])
    with pytest.raises(WfcastError, match="do not add up"):
        run(plan, fire[1], "ig")


def test_an_ensemble_is_explained_as_the_mean_of_its_members(workspace, plain, layered, fire):
    both = plan_for(workspace, workspace.path / "plain", workspace.path / "layered")
    first, second, mean = (run(plan, fire[1], "shapley", draws=64)[0] for plan in (plain, layered, both))
    assert mean["prediction"] == pytest.approx(written(both)[fire[1]].sum(), rel=1e-5)
    for name, value in mean["contributions"].items():
        expected = (first["contributions"].get(name, 0) + second["contributions"][name]) / 2
        assert value == pytest.approx(expected, abs=1e-5)
    assert len(run(both, fire[1], "gradcam")[1]) == 1 + 2 * 8


@pytest.mark.parametrize("architecture", [name for name in ARCHITECTURES if name != "boosted-trees"])
def test_every_network_is_explained(workspace, fire, tmp_path, architecture):
    """Among them are attention, LayerNorm, GELU and residual connections."""
    settings = {"scale": 0.0625} if preset_settings(architecture, "small") else {}
    plan = plan_for(workspace, store(tmp_path / "model", architecture, **settings))
    chosen = fire[1] & (np.cumsum(fire[1]).reshape(fire[1].shape) == 50)
    summary, _ = run(plan, chosen, "ig")
    assert abs(summary["completeness_error"]) <= 0.01 * abs(summary["prediction"] - summary["baseline"])
    heat, maps = run(plan, chosen, "gradcam")
    assert heat["prediction"] == pytest.approx(summary["prediction"], rel=1e-5)
    assert any(heat["channel_weights"].values()) and np.isfinite([*maps.values()]).all()


def test_a_windowed_transformer_is_explained_on_the_windows_that_predict_uses(workspace, fire, tmp_path):
    def enliven(forecaster, _card):
        torch.nn.init.normal_(forecaster.network.head[-1].weight, std=3)

    plan = plan_for(workspace, store(tmp_path / "swin", "swin-unet", change=enliven, scale=0.0625))
    summary, maps = run(plan, fire[1], "shapley", draws=4)
    np.testing.assert_allclose(sum(maps.values())[fire[1]] + 1e-5, written(plan)[fire[1]], atol=1e-5)
    integrated, _ = run(plan, fire[1], "ig")
    moved = summary["prediction"] - summary["baseline"] - summary["contributions"][REACH]
    assert abs(integrated["completeness_error"]) < 0.01 * abs(moved)
    norm = next(
        name for name, _ in plan.models[0].forecaster.network.named_modules() if name.endswith("norm")
    )
    with pytest.raises(WfcastError, match="gives no map"):
        run(plan, fire[1], "gradcam", layer=norm)


def test_boosted_trees_have_shapley_values_and_no_gradients(workspace, fire, tmp_path):
    def plant(forecaster, card):
        trees = forecaster.network
        trees.feature.fill_(card.channels.index("fire_2"))
        trees.threshold.fill_(0)
        trees.leaf[:, 0, -1] = 4

    plan = plan_for(workspace, store(tmp_path / "trees", "boosted-trees", change=plant))
    contributions = run(plan, fire[1], "shapley")[0]["contributions"]
    assert {name for name, value in contributions.items() if abs(value) > 1e-6} == {OLDER, REACH}
    with pytest.raises(WfcastError, match="no gradient"):
        run(plan, fire[1], "ig")


@pytest.mark.parametrize("lead", [1, 2])
def test_drivers_count_each_cell_once(workspace, plain, fire, lead):
    plan = plan_for(workspace, workspace.path / "plain", lead=lead)
    rows, cols = np.tile(np.nonzero(fire[1]), 2)
    found = drivers(plan, DAY, rows, cols)
    assert found["prediction"] == pytest.approx(written(plan)[fire[1]].sum(), rel=1e-5)
    assert found["baseline"] + sum(found["contributions"].values()) == pytest.approx(found["prediction"])
    nothing = drivers(plan, DAY, rows[:0], cols[:0])
    assert nothing["prediction"] == 0 == max(nothing["contributions"].values())
