"""Every architecture: its published size, its seams, and that it can learn."""

import json
import os
from itertools import product

import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score

from tests.benchmark_files import real_tiles
from wfcast.features.published import BENCHMARKS, PublishedRecipe
from wfcast.forecast.benchmark_training import published_loss
from wfcast.forecast.boosting import boost, plant
from wfcast.forecast.fitting import Lesson, Schedule
from wfcast.models.architectures import ARCHITECTURES, preset_settings
from wfcast.models.blocks import AttentionGate, fold_batch_norms
from wfcast.models.devices import place, training_precision
from wfcast.models.forecaster import Forecaster
from wfcast.models.shallow import TREES, BoostedTrees
from wfcast.models.swin_unet import SwinBlock
from wfcast.models.u2net import ResidualU
from wfcast.models.windows import Windowed
from wfcast.sources.spread_benchmarks import NDWS

CPU = torch.device("cpu")
# Set it to overfit all 32 tiles with the networks at their published sizes, which takes minutes.
FULL_SIZE = bool(os.environ.get("WFCAST_FULL_SIZE"))


def scrambled(name, channels=5, leads=2):
    """A small forecaster in which every weight matters."""
    torch.manual_seed(0)
    forecaster = Forecaster(name, channels, leads, 4, **preset_settings(name, "small"))
    for key, tensor in forecaster.network.state_dict().items():
        if key == "feature":
            tensor.random_(4 * channels)
        elif key in ("threshold", "leaf"):
            tensor.normal_(0, 0.1)
        elif tensor.ndim == 1:
            tensor.uniform_(0.5, 1.0)
    return place(forecaster, CPU).eval()


def test_sizes_are_the_papers(cli):
    listed = {of["name"]: of for of in json.loads(cli("models", "--json").stdout)["architectures"]}
    published = {
        "autoencoder": (0.046, 0.038),
        "resnet": (31.332, 0.452),
        "unet": (0.353, 0.024),
        "swin-unet": (25.995, 1.146),
    }
    for name, (millions, gigaflops) in published.items():
        assert listed[name]["parameters"] == pytest.approx(millions * 1e6, rel=0.02)
        assert listed[name]["flops"] == pytest.approx(gigaflops * 1e9, rel=0.03)
    assert listed["u2net"]["parameters"] == pytest.approx(44.0e6, rel=0.01)
    assert {*ARCHITECTURES, "televit"} <= set(listed)


@pytest.mark.parametrize("name", ARCHITECTURES)
@torch.no_grad()
def test_a_tile_gives_what_the_whole_map_does(name):
    forecaster = scrambled(name)
    inputs, halo = torch.randn(1, 5, 96, 112), forecaster.network.halo
    whole = forecaster.logits(inputs)[..., 32:48, 48:80]
    fold_batch_norms(forecaster)
    tile = forecaster.logits(inputs[..., 32 - halo : 48 + halo, 48 - halo : 80 + halo])
    assert whole.std((2, 3)).min() > 1e-3
    torch.testing.assert_close(tile[..., halo:-halo, halo:-halo], whole, atol=2e-5, rtol=1e-5)
    inner = forecaster.logits(inputs[..., 32 - halo : 48 + halo, 48 - halo : 80 + halo], halo)
    torch.testing.assert_close(inner, whole, atol=2e-5, rtol=1e-5)


def test_windows_blend_as_a_plain_loop_would():
    class RunningTotal(Windowed):
        def outputs(self, windows):
            return [windows.cumsum(2).cumsum(3)]

    images = np.random.default_rng(0).normal(size=(2, 3, 48, 80)).astype(np.float32)
    taper = np.hanning(65)[1::2]
    sums, weights = np.zeros(images.shape), np.zeros(images.shape)
    for row, col in product((0, 16), (0, 16, 32, 48)):
        cells = np.s_[..., row : row + 32, col : col + 32]
        sums[cells] += images[cells].cumsum(2).cumsum(3) * np.outer(taper, taper)
        weights[cells] += np.outer(taper, taper)
    np.testing.assert_allclose(RunningTotal()(torch.from_numpy(images)), sums / weights, atol=1e-4)


@pytest.mark.parametrize("shift", [0, 2])
@torch.no_grad()
def test_swin_attends_within_panes_and_never_around_the_edge(shift):
    torch.manual_seed(0)
    block, features = SwinBlock(8, 8, 2, 4, shift, 16), torch.randn(1, 8, 8, 8)
    block.offset_bias.normal_()
    tokens, at = features[0].flatten(1).T, torch.cartesian_prod(torch.arange(8), torch.arange(8))
    pane, offset = (at + shift) // 4, (at[:, None] - at + 3).clamp(0, 6)
    bias = block.offset_bias[:, offset[..., 0] * 7 + offset[..., 1]]
    bias = bias.masked_fill((pane[:, None] != pane).any(-1), -torch.inf)
    heads = block.qkv(block.norm(tokens)).reshape(64, 3, 2, 4).permute(1, 2, 0, 3)
    attended = torch.nn.functional.scaled_dot_product_attention(*heads, bias)
    tokens = tokens + block.mix(attended.transpose(0, 1).flatten(1))
    torch.testing.assert_close(block(features)[0].flatten(1).T, tokens + block.mlp(tokens))


def test_attention_u2net_is_gated_inside_and_outside_and_scores_seven_maps():
    forecaster = scrambled("attention-u2net", leads=1)
    modules = list(forecaster.modules())
    blocks = [module.body for module in modules if isinstance(module, ResidualU)]
    assert len(blocks) == 11
    assert all(join.gate for body in [forecaster.network.body, *blocks] for join in body.joins)
    assert not any(isinstance(module, AttentionGate) for module in scrambled("u2net").modules())

    inputs, labels = torch.randn(2, 5, 32, 32), torch.randint(-1, 2, (2, 1, 32, 32)).float()
    maps = [logits.detach().double().sigmoid() for logits in forecaster.supervised(inputs)]
    by_hand = sum((-3 * (labels == 1) * p.log() - (labels == 0) * (1 - p).log()).mean() for p in maps)
    assert len(maps) == 7
    loss = published_loss(forecaster, inputs, labels.masked_fill(labels < 0, torch.nan), 3)
    assert loss.item() == pytest.approx(by_hand.item(), rel=1e-4)


def test_stored_trees_give_what_scikit_learn_does():
    torch.manual_seed(0)
    inputs, trees = torch.randn(2, 2, 24, 24).round(decimals=1), BoostedTrees(2, 1)
    cells = trees.features(inputs).flatten(0, 2).numpy()
    fire = (cells[:, 0] + 3 * cells[:, 3] + np.random.default_rng(0).normal(size=len(cells))) > 1
    booster = HistGradientBoostingClassifier(max_iter=TREES, max_depth=6).fit(cells, fire)
    plant(trees, 0, booster)
    np.testing.assert_allclose(trees(inputs).flatten(), booster.decision_function(cells), atol=1e-4)


@pytest.fixture(scope="module")
def real_crops(data):
    recipe = PublishedRecipe.of(NDWS, list(BENCHMARKS[NDWS].features))
    tiles = real_tiles(data)[:: 1 if FULL_SIZE else 8]
    inputs = np.array([recipe.encode(tile) for tile in tiles])[..., 16:48, 16:48]
    masks = np.array([tile["FireMask"] for tile in tiles])[:, None, 16:48, 16:48]
    return inputs, np.where(masks < 0, np.nan, masks).astype(np.float32)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_it_can_overfit_real_tiles(name, real_crops):
    inputs, labels = map(torch.from_numpy, real_crops)
    known, rate = labels.isfinite(), ARCHITECTURES[name].learning_rate
    torch.manual_seed(0)
    settings = preset_settings(name, "paper" if FULL_SIZE else "small")
    forecaster = place(Forecaster(name, inputs.shape[1], 1, 16, 3, **settings), CPU)

    @torch.no_grad()
    def precision():
        return average_precision_score(labels[known], forecaster.eval().logits(inputs)[known])

    # A linear model has too few weights to learn tiles by heart. It must beat persistence by half.
    goal = 0.8
    if name == "logistic-regression":
        goal = 1.5 * average_precision_score(labels[known], inputs[:, :1][known])
    if name == "boosted-trees":
        lesson = Lesson(lambda rng, size: real_crops, published_loss, {})
        boost(forecaster, lesson, Schedule(1, steps_per_epoch=20, learning_rate=rate))
        assert precision() > goal
        return
    optimiser = torch.optim.Adam(forecaster.parameters(), rate, (0.9, 0.98), fused=True)
    for step in range(1, 1501):
        batch = torch.randperm(len(inputs))[:8]
        with torch.autocast("cpu", enabled=training_precision(CPU) == torch.bfloat16):
            published_loss(forecaster.train(), inputs[batch], labels[batch], 3).backward()
        torch.nn.utils.clip_grad_norm_(forecaster.parameters(), 1.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        if step % 20 == 0 and precision() > goal:
            break
    print(f"{name}: AP {(reached := precision()):.3f} after {step} steps")
    assert reached > goal
