"""The outlook networks, and the windows that they run on."""

import numpy as np
import pytest
import torch
from affine import Affine
from odc.geo.geobox import GeoBox
from torch import nn

from wfcast.models.televit import HEADS, Layer, TeleViT, Tokeniser
from wfcast.outlook.card import ARCHITECTURES, example
from wfcast.outlook.windows import Window, patches, taper


def stirred(network):
    torch.manual_seed(0)
    for weights in network.parameters():
        nn.init.normal_(weights, std=0.2)
    return network.eval()


def test_the_paper_preset_has_the_published_sizes():
    with torch.device("meta"):
        network, inputs = example("televit", "paper")
        tokens = network.body.tokenise(*inputs)
    assert {name: part.shape[1] for name, part in tokens.items()} == {
        "class": 1,
        "local": 25,
        "global": 72,
        "indices": 100,
    }
    assert (tokens["local"].shape[2], len(network.body.layers), network.body.layers[0].heads) == (768, 8, 12)
    assert network.body.decode.out_features == 80 * 80


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_starts_as_climatology_and_reads_only_its_own_inputs(architecture):
    network, inputs = example(architecture)
    local, view, indices = (torch.randn_like(part) for part in inputs)
    assert torch.equal(network(local, view, indices), local[:, 0])
    before = stirred(network)(local, view, indices)
    moved = {"global": network(local, view + 1, indices), "indices": network(local, view, indices + 1)}
    assert (
        tuple(name for name, after in moved.items() if not torch.equal(before, after))
        == ARCHITECTURES[architecture]
    )


def test_a_layer_is_torchs_own_and_its_shortcut_changes_nothing():
    ours, tokens = stirred(Layer(12, 3)), torch.randn(2, 9, 12)
    theirs = nn.TransformerEncoderLayer(12, 3, 48, 0.0, "gelu", batch_first=True, norm_first=True)
    theirs.self_attn.in_proj_weight.data = torch.cat([ours.query.weight, ours.key_value.weight])
    theirs.self_attn.in_proj_bias.data = torch.cat([ours.query.bias, ours.key_value.bias])
    theirs.self_attn.out_proj, theirs.norm1 = ours.mix, ours.norm
    theirs.norm2, theirs.linear1, _, theirs.linear2 = ours.feed
    torch.testing.assert_close(ours(tokens), theirs(tokens))
    torch.testing.assert_close(ours(tokens, 4), theirs(tokens)[:, :4])
    torch.testing.assert_close(ours.attention(tokens), theirs.self_attn(*[ours.norm(tokens)] * 3)[1])


def test_tokens_go_row_by_row():
    cut, planes = Tokeniser((2, 4, 6), (2, 2), 5, balanced=False), torch.zeros(1, 2, 4, 6)
    before = cut(planes)
    planes[0, 1, 3, 2] = 1
    assert (cut(planes) != before).any(dim=2)[0].tolist() == [False, False, False, False, True, False]


@pytest.mark.parametrize("head", HEADS)
def test_one_context_serves_a_batch_and_attention_adds_up(head):
    shapes = {"local": (3, 8, 8), "global": (2, 4, 6), "indices": (2, 3, 10)}
    network = stirred(TeleViT(shapes, {"local": (4, 4), "global": (2, 2), "indices": (1, 1)}, 8, 2, 2, head))
    local, view, indices = torch.randn(5, 3, 8, 8), torch.randn(1, 2, 4, 6), torch.randn(1, 2, 3, 10)
    torch.testing.assert_close(
        network(local, view, indices), torch.cat([network(one[None], view, indices) for one in local])
    )
    cells = torch.rand(5, 8, 8)
    received = torch.cat(list(network.attention(local, view, indices, cells).values()), dim=1)
    torch.testing.assert_close(received.sum(dim=1), cells.sum(dim=(1, 2)))


def test_windows_cut_and_add_like_padding():
    rng = np.random.default_rng(0)
    maps = rng.random((2, 5, 7))
    for _ in range(200):
        window = Window(
            *rng.integers(-3, 4, 2).tolist(), *rng.integers(4, 20, 2).tolist(), bool(rng.integers(2))
        )
        padded = np.pad(
            np.pad(maps, [(0, 0), (0, 0), (30, 30)], "wrap" if window.wraps else "constant"),
            [(0, 0), (30, 30), (0, 0)],
        )
        np.testing.assert_array_equal(
            window.cut(maps),
            padded[:, 30 + window.row :, 30 + window.col :][:, : window.height, : window.width],
        )
        part, added = rng.random((2, window.height, window.width)), np.zeros_like(maps)
        window.add(added, part)
        assert (added * maps).sum() == pytest.approx((window.cut(maps) * part).sum())


@pytest.mark.parametrize(
    ("shape", "side", "overlap"), [((720, 1440), 80, 8), ((72, 144), 32, 12), ((9, 18), 32, 12)]
)
def test_patches_that_disagree_blend_without_a_step(shape, side, overlap):
    grid = GeoBox(shape, Affine(360 / shape[1], 0, -180, 0, -180 / shape[0], 90), "EPSG:4326")
    total, weights, rng = np.zeros(shape), np.zeros(shape), np.random.default_rng(0)
    for patch in patches(grid, side, overlap):
        patch.add(total, rng.integers(2) * taper(side, overlap))
        patch.add(weights, taper(side, overlap))
    blended = total / weights
    steps = np.diff(blended, axis=0), np.diff(blended, axis=1, append=blended[:, :1])
    assert max(np.abs(step).max() for step in steps) < 1.5 / overlap
