"""Training on workspaces: what is kept apart, what is learned from, and what is stored."""

import json
import shutil
from dataclasses import replace
from functools import partialmethod
from itertools import count

import numpy as np
import pytest
import rasterio
import torch
from scipy.spatial import KDTree

import wfcast
from wfcast.days import to_date
from wfcast.features.fire import FIRE_CHANNELS
from wfcast.features.recipe import Recipe, build_inputs
from wfcast.forecast import fitting
from wfcast.forecast.adaptation import widened
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.crops import CropSampler, turned_window
from wfcast.forecast.fitting import Fitting, Lesson, Schedule
from wfcast.forecast.layer_choice import layer_inputs, usable_layers, with_layers
from wfcast.forecast.map_sample import draw_tiles, run_tiles
from wfcast.forecast.selection import Selection
from wfcast.forecast.splits import open_datasets, split_by_time
from wfcast.forecast.trainer import Trainer, spread_loss
from wfcast.geo.cells import cell_centres
from wfcast.models.bundle import Bundle, save_bundle
from wfcast.models.devices import place
from wfcast.models.forecaster import Forecaster
from wfcast.sources.simulation import FIRST_DAY, simulate

CPU = torch.device("cpu")
LAYERS = ["elevation", "tree_cover", "wind_speed", "wind_direction"]
DAYS = 24


@pytest.fixture(scope="module")
def island(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("island"), seed=1, days=DAYS)


@pytest.fixture(scope="module")
def dataset(island):
    return open_datasets(island)[0]


def test_validation_comes_later_and_ignores_the_fires_that_training_saw(dataset):
    (training,), (validation,) = split_by_time([dataset], None, None)
    first, grid = min(validation.days), dataset.workspace.grid
    assert max(training.days) < first and 0.15 < len(validation.fires) / len(dataset.fires) < 0.4
    assert np.isnan(training.labels(first - 1, 2, grid)[1]).all()  # a later lead reaches no validation day

    seen = training.fires.during(range(first - 7, first))
    metres, _ = KDTree(np.c_[seen.x, seen.y]).query(np.stack(cell_centres(grid), -1))
    labels, unsplit = validation.labels(first, 1, grid)[0], dataset.labels(first, 1, grid)[0]
    assert unsplit[metres < 9500].any() and np.isnan(labels[metres < 9500]).all()
    np.testing.assert_array_equal(labels[metres > 10_000], unsplit[metres > 10_000])


def test_a_test_period_chooses_nothing(island):
    for test in (None, range(FIRST_DAY + 5, FIRST_DAY + 9)):
        selection = Selection([island], test=test)
        training, validation, testing = (
            part.days for (part,) in selection.split(*selection.open([]), tested=True)
        )
        assert (
            len(training | validation | testing) == len(training) + len(validation) + len(testing) == DAYS - 1
        )
        assert testing == set(test) if test else max(validation) < min(testing)


def test_unknown_labels_teach_nothing():
    torch.manual_seed(0)
    forecaster = Forecaster("logistic-regression", 3, 1, 4)
    inputs, labels = torch.randn(1, 3, 16, 16, requires_grad=True), torch.ones(1, 1, 16, 16)
    labels[..., 8:] = torch.nan
    spread_loss(forecaster, inputs, labels).backward()
    assert inputs.grad[..., :8].all() and not inputs.grad[..., 9:].any()


@pytest.mark.parametrize(("degrees", "flipped"), [(90, False), (180, False), (0, True), (270, True)])
def test_wind_and_slope_turn_with_the_crop(dataset, degrees, flipped):
    recipe, fires, grid = Recipe(layer_inputs(LAYERS, [dataset])), dataset.fires, dataset.workspace.grid
    at = len(fires) // 2
    plain, turned = (
        dict(
            zip(
                recipe.channels,
                build_inputs(recipe, dataset.evidence, int(fires.day[at]) + 1, cells),
                strict=True,
            )
        )
        for cells in (
            turned_window(fires.x[at] + 130, fires.y[at] + 170, *how, grid, 16)
            for how in ((0, False), (degrees, flipped))
        )
    )

    def moved(plane):
        plane = np.rot90(plane, -degrees // 90)
        return plane[:, ::-1] if flipped else plane

    assert plain["fire_1"].any()
    for name in ("fire_1", "elevation_value", "wind_speed_value"):
        np.testing.assert_allclose(turned[name], moved(plain[name]), atol=1e-4)
    for right, up in (
        ("wind_direction_right", "wind_direction_up"),
        ("elevation_rise_right", "elevation_rise_up"),
    ):
        vector = moved(plain[right] + 1j * plain[up]) * np.exp(-1j * np.radians(degrees))
        np.testing.assert_allclose(
            turned[right] + 1j * turned[up], -vector.conj() if flipped else vector, atol=1e-3
        )
    metres = plain["elevation_value"] * recipe.layers[0].spread
    np.testing.assert_allclose(
        plain["elevation_rise_up"][1:-1] / 10, (metres[:-2] - metres[2:]) / 2000, atol=1e-5
    )


def test_days_without_a_layer_are_not_learned_from(dataset):
    assert min(with_layers([dataset], ["wind_speed"])[0].days) == FIRST_DAY + 3
    assert usable_layers(["elevation", "erc", "wind_speed"], [dataset]) == ["elevation", "wind_speed"]


def test_the_tile_sample_stands_for_whole_maps(dataset):
    forecaster = Forecaster("logistic-regression", len(FIRE_CHANNELS), 1, 16)
    tiles = draw_tiles(dataset, 350, 1, np.random.default_rng(0))
    (cells,) = run_tiles(forecaster, Recipe(), dataset, tiles)
    assert cells.weight @ cells.fire == pytest.approx(len(dataset.fires), rel=0.1)
    assert cells.weight.sum() == pytest.approx(
        dataset.workspace.outline.area / 1e6 * len(dataset.days), rel=0.25
    )
    assert cells.fire.mean() > 1.5 * np.average(cells.fire, weights=cells.weight)


def test_calibration_makes_whole_maps_add_up(dataset, island, tmp_path):
    card = SpreadCard.for_recipe(
        Recipe(), name="loud", architecture="logistic-regression", leads=1, cell_metres=1000.0, sensors=[]
    )
    trainer = Trainer.start(card, CPU)
    with torch.no_grad():
        trainer.forecaster.network[0].weight.zero_()[0, FIRE_CHANNELS.index("fire_1")] = 0.8
        trainer.forecaster.network[0].bias.fill_(-3)
    uncalibrated = trainer.judge([dataset], 300)[dataset.name][0]["expected_over_observed"]
    trainer.calibrate([dataset], 300)
    result = wfcast.evaluate(
        model=save_bundle(tmp_path, trainer.forecaster, card).path, workspace=island.path
    )
    assert uncalibrated > 2 and result["expected_over_observed"] == pytest.approx(1, abs=0.15)
    assert "NOT AN INDEPENDENT TEST" in result["title"]


def toy(checkpoint, identity=None, **changes):
    """A run on noise, with dropout and batch norms."""

    def draw(rng, size):
        inputs = rng.normal(size=(size, 3, 32, 32)).astype(np.float32)
        return inputs, (inputs[:, :1] > 1).astype(np.float32)

    torch.manual_seed(0)
    network = place(Forecaster("unet", 3, 1, 4, scale=0.125), CPU)
    schedule = replace(Schedule(3, steps_per_epoch=2, batch_size=4), **changes)
    return Fitting(network, Lesson(draw, spread_loss, identity or {"data": "old"}), schedule, checkpoint)


def weights(network):
    return torch.cat([tensor.flatten().float() for tensor in network.state_dict().values()])


def test_a_resumed_run_equals_an_unbroken_one_and_seeds_differ(tmp_path):
    unbroken, other_seed, broken = toy(tmp_path / "a"), toy(tmp_path / "b", seed=1), toy(tmp_path / "c")
    unbroken.run(None)
    other_seed.run(None)
    epochs = iter([0.1])
    with pytest.raises(StopIteration):
        broken.run(lambda network: next(epochs))
    resumed, rising = toy(tmp_path / "c"), count(1)
    resumed.resume()
    assert resumed.history.steps == 2
    resumed.run(lambda network: next(rising))
    assert weights(resumed.best).equal(weights(unbroken.best))
    assert not weights(other_seed.best).equal(weights(unbroken.best))
    with pytest.raises(wfcast.WfcastError, match="other data and seed"):
        toy(tmp_path / "c", identity={"data": "new"}, seed=1).resume()


@pytest.mark.parametrize(("start", "best"), [(None, 2), (0.6, 0)])
def test_the_best_validation_epoch_is_kept(tmp_path, start, best):
    run = toy(tmp_path / "state")
    run.history.start_ap, seen = start, [weights(run.best)]

    def score(network):
        seen.append(weights(network))
        return [0.2, 0.5, 0.4][len(seen) - 2]

    assert run.run(score).best_epoch == best
    assert [weights(run.best).equal(of) for of in seen] == [epoch == best for epoch in range(4)]


def test_the_clock_ends_training(tmp_path, monkeypatch):
    run = toy(tmp_path / "state", epochs=10**6, minutes=1, steps_per_epoch=4)
    monkeypatch.setattr(Schedule, "now", lambda _: 10.0 * run.history.steps)
    assert (run.run(None).steps, len(run.history.epochs)) == (6, 2)


def test_a_batch_that_overflows_memory_is_done_in_parts_with_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "training_precision", lambda device: torch.float32)
    results = []
    for room in (4, 1):

        def loss(forecaster, inputs, labels, room=room):
            if len(inputs) > room:
                raise torch.OutOfMemoryError
            return spread_loss(forecaster, inputs, labels)

        plan = toy(tmp_path / "state")
        network = Forecaster("logistic-regression", 3, 1, 4)
        Fitting(network, replace(plan.lesson, loss=loss), plan.schedule, plan.checkpoint).run(None)
        results.append(weights(network))
    torch.testing.assert_close(*results)


def test_float16_is_scaled_so_that_small_gradients_survive(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "training_precision", lambda device: torch.float16)
    plan, network = toy(tmp_path / "state", weight_decay=0), Forecaster("logistic-regression", 3, 1, 4)
    faint, before = replace(plan.lesson, loss=lambda *batch: 1e-6 * spread_loss(*batch)), weights(network)
    Fitting(network, faint, plan.schedule, plan.checkpoint).run(None)
    assert (weights(network) - before).abs().max() > 1e-3


@pytest.fixture(scope="module")
def members(island, tmp_path_factory):
    """A windowed network, and trees."""
    folder, last = tmp_path_factory.mktemp("models"), str(to_date(FIRST_DAY + DAYS - 1))
    quick = {"lead": 1, "minutes": 0.01, "preset": "small", "val": last}
    return [
        wfcast.train(island.path, model=name, out=folder / name, **quick)
        for name in ("unet", "boosted-trees")
    ]


def read(forecast):
    with rasterio.open(forecast.path) as image:
        return image.read()


def test_an_ensemble_gives_its_members_mean_and_spread_without_seams(members, island, cli):
    paths = [bundle.path for bundle in members]
    alone = np.array([read(wfcast.predict(model=path, workspace=island.path)[0])[0] for path in paths])
    together = read(wfcast.predict(model=paths, workspace=island.path, tile=48, chunk=160)[0])
    np.testing.assert_allclose(together, [alone.mean(axis=0), alone.std(axis=0)], atol=1e-5)
    assert np.nanmax(together[1]) > 0.01
    day = to_date(FIRST_DAY + DAYS - 1)
    scored = cli(
        "evaluate", "-w", island.path, "--model", paths[0], "--model", paths[1], "--test", day, "--json"
    )
    assert json.loads(scored.stdout)["model"] == " + ".join(bundle.label for bundle in members)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (None, r"weights-\w+\.safetensors is missing, cut short"),
        ({"architecture": "resunet"}, r"weights-\w+\.safetensors does not fit"),
        ({"architecture": "vgg"}, "'vgg' is not an architecture"),
        ({"settings": {"depth": 3}}, "wrong settings"),
        ({"channels": list(FIRE_CHANNELS[::-1])}, "lists inputs that its recipe does not give"),
        ({"layers": [{"name": "erc"}]}, "lists inputs that its recipe does not give"),
        ({"format_version": 99}, "newer wfcast"),
    ],
)
def test_a_damaged_bundle_is_refused_by_name(members, island, tmp_path, change, message):
    folder = shutil.copytree(members[0].path, tmp_path / "copy")
    if change:
        (folder / "card.json").write_text(json.dumps(members[0].stored | change))
    else:
        (file,) = folder.glob("weights-*")
        file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(wfcast.WfcastError, match=message):
        wfcast.predict(model=folder, workspace=island.path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "vgg"], "one of spread-net"),
        (["--train", "2024", "--val", "2024-06-20"], "overlap"),
        (["--val", "2019"], "no fire to validate on"),
        (["--layers", "erc"], "The layer erc has no values"),
        (["--resume"], "no whole checkpoint"),
        (["--from", "builtin", "--model", "unet"], "--model cannot be used with --from"),
        (["--from", "builtin", "--val", "2024-06-20", "--test", "2024-06-20"], "--test overlaps"),
        (["--from", "nowhere"], "There is no model at"),
    ],
)
def test_mistakes_name_their_cause(cli, island, options, message):
    assert message in cli("train", "-w", island.path, *options, fails=True).output


def test_a_widened_model_starts_from_exactly_its_parents_predictions(dataset, members):
    added = layer_inputs(LAYERS, [dataset])
    for parent in (Bundle.open(), members[0]):
        trainer = widened(parent, added, "wide", 1000.0, CPU, seed=3)
        inputs = torch.from_numpy(
            CropSampler([dataset], trainer.card.recipe, 1).batch(np.random.default_rng(0), 4)[0]
        )
        before = parent.fill(parent.card(SpreadCard).build())(inputs[:, : len(FIRE_CHANNELS)])
        assert inputs[:, len(FIRE_CHANNELS) :].any(dim=(0, 2, 3)).all()
        torch.testing.assert_close(trainer.forecaster(inputs), before, atol=1e-6, rtol=1e-5)
    with pytest.raises(wfcast.WfcastError, match="cannot be trained further"):
        widened(members[1], added, "wide", 1000.0, CPU, seed=3)


def test_from_builtin_learns_to_push_fire_downwind_and_upslope(cli, tmp_path, monkeypatch):
    workspace = simulate(tmp_path / "island", days=70)
    monkeypatch.setattr(Trainer, "calibrate", partialmethod(Trainer.calibrate, tiles=100))
    for module in ("trainer.SELECTION_TILES", "adaptation.JUDGING_TILES"):
        monkeypatch.setattr(f"wfcast.forecast.{module}", 100)
    options = ["--layers", "elevation,wind_direction", "--epochs", 1, "--out", "aware"]
    printed = cli("train", "--from", "builtin", "-w", workspace.path, *options).stdout
    assert f"Against {Bundle.open().label}: better" in printed and "SIMULATED DATA" in printed

    bundle = Bundle.open("aware")
    card = bundle.card(SpreadCard)
    forecaster = bundle.fill(card.build())
    crops = CropSampler(open_datasets(workspace), card.recipe, 1).batch(np.random.default_rng(0), 32)[0]
    crops = crops[crops[:, card.channels.index("fire_1")].sum(axis=(1, 2)) >= 10]

    @torch.no_grad()
    def middle(channel, value):
        """How far along the channel's axis each crop's fire is forecast, with that input the same everywhere."""
        inputs = torch.tensor(crops)
        inputs[:, card.channels.index(channel)] = value
        fire = forecaster(inputs)[:, 0]
        along = fire.sum(1) if channel.endswith("right") else fire.sum(2).flip(1)
        return along @ torch.arange(48.0) / along.sum(1)

    # Wind is named for where it comes from.
    for vector, sign in (("wind_direction", -1), ("elevation_rise", 1)):
        moved = torch.cat(
            [middle(f"{vector}_{axis}", sign) - middle(f"{vector}_{axis}", -sign) for axis in ("right", "up")]
        )
        print(
            f"{vector}: {moved.mean():.2f} cells on average, the right way in {(moved > 0).float().mean():.0%}"
        )
        assert moved.mean() > 0.03 and moved.median() > 0.03, vector
