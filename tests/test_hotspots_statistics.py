"""The statistic and its p against published values, esda, and the formulas written out."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from wfcast.clustering.events import link_events
from wfcast.clustering.getis_ord import getis_ord
from wfcast.clustering.significance import Inference, assess, grid_hotspots, significant
from wfcast.clustering.trends import PATTERNS, emergence, mann_kendall, patterns
from wfcast.clustering.weights import EARTH_RADIUS, GridWeights, MatrixWeights, Neighbourhood, SphereWeights


def direct(values, matrix, star):
    """Equations 6 and 7 of Ord and Getis (1995), a unit at a time."""
    z = []
    for unit, row in enumerate(matrix):
        x, w = (values, row) if star else (np.delete(values, unit), np.delete(row, unit))
        n = len(x)
        with np.errstate(invalid="ignore"):
            z.append((w @ x - w.sum() * x.mean()) / (x.std() * np.sqrt((n * w @ w - w.sum() ** 2) / (n - 1))))
    return np.array(z)


def dense(distances, nearest, kind, metres, self_weight):
    with np.errstate(divide="ignore"):
        matrix = np.where(distances <= metres, nearest / distances if kind == "inverse" else 1.0, 0)
    np.fill_diagonal(matrix, self_weight)
    return matrix


def band(mask, cells, self_weight=1):
    return GridWeights(mask, (1, 1), Neighbourhood("band", cells, self_weight))


def test_spdep_values(data):
    folder = data / "reference/getis_ord"
    expected = json.loads((folder / "expected.json").read_text())["spdep_localG"]
    values, mask = pd.read_csv(folder / expected["file"]).val.to_numpy(float), np.ones((16, 16), bool)
    for name, self_weight in (("Gi_z", 0), ("Gi_star_z", 1)):
        for metres, printed in expected[name].items():
            weights = GridWeights(mask, (30, 30), Neighbourhood("band", float(metres), self_weight))
            z = getis_ord(values, weights)[expected["row_1based"] - 1]
            assert round(z, len(str(printed).split(".")[1])) == printed


@pytest.mark.parametrize("star", [True, False])
def test_esda_on_binary_weights(star):
    esda, libpysal = pytest.importorskip("esda"), pytest.importorskip("libpysal")
    rng = np.random.default_rng(0)
    mask = rng.random((14, 23)) < 0.8
    values = rng.poisson(2, mask.sum()).astype(float)
    with warnings.catch_warnings(action="ignore"):
        neighbours = libpysal.weights.DistanceBand(np.argwhere(mask).astype(float), 3)
        expected = esda.G_Local(values, neighbours, transform="B", permutations=0, star=star).Zs
    np.testing.assert_allclose(getis_ord(values, band(mask, 3, int(star))), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_formula_on_random_masks_and_weights(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(6, 22, 2)) < rng.uniform(0.4, 1)
    cell = rng.uniform(1, 1.5, 2)
    kind, self_weight = ("band", "inverse")[seed % 2], (1, 0, 2.5)[seed % 3]
    metres = np.inf if seed % 4 == 1 else rng.uniform(1.5, 4)
    values = rng.normal(-50, 3, mask.sum())  # negative values once swapped hot and cold in a peer
    points = np.argwhere(mask) * cell
    matrix = dense(cdist(points, points), cell.min(), kind, metres, self_weight)
    near = Neighbourhood(kind, metres, self_weight)
    for weights in (GridWeights(mask, tuple(cell), near), MatrixWeights(sparse.csr_array(matrix), near)):
        np.testing.assert_allclose(
            getis_ord(values, weights), direct(values, matrix, self_weight), rtol=0, atol=1e-9
        )
        row = weights.row(3)
        np.testing.assert_allclose(np.sort(row[row > 0]), np.sort(matrix[3][matrix[3] > 0]))


@pytest.mark.parametrize(
    ("kind", "metres", "step"), [("band", 4e5, 1), ("inverse", np.inf, 1), ("band", 2e6, 20)]
)
def test_great_circles_on_a_longitude_latitude_grid(kind, metres, step):
    rng = np.random.default_rng(1)
    mask, lat = rng.random((12, 18)) < 0.8, 70 - 2.0 * np.arange(12)  # 18 steps of 20° go round the globe
    rows, cols = np.nonzero(mask)
    sphere = Geod(a=EARTH_RADIUS, f=0)
    ends = np.broadcast_arrays(cols[:, None] * step, lat[rows][:, None], cols * step, lat[rows])
    distances = sphere.inv(*ends)[2]
    nearest = sphere.inv(0 * rows, lat[rows], step + 0 * rows, lat[rows])[2][:, None]
    values = rng.gamma(1, size=len(rows))
    z = getis_ord(values, SphereWeights(mask, lat, step, Neighbourhood(kind, metres)))
    np.testing.assert_allclose(
        z, direct(values, dense(distances, nearest, kind, metres, 1), True), rtol=0, atol=1e-9
    )


def test_undefined_z_is_nodata_and_one_infinite_cell_spoils_nothing():
    mask = np.ones((30, 40), bool)
    assert np.isnan(grid_hotspots(np.full(mask.shape, 0.1), mask, 1000).classes).all()
    assert np.isnan(getis_ord(np.arange(1200.0), band(mask, 99))).all()
    counts = np.random.default_rng(2).poisson(0.2, mask.shape).astype(float)
    counts[5:10, 5:10] += 2
    counts[20, 30] = np.inf
    found = grid_hotspots(counts, mask, 1000)
    assert found.classes[7, 7] == 3
    assert np.argwhere(np.isnan(found.z)).tolist() == [[20, 30]]


def test_p_of_a_presence_map_is_the_binomial_tail():
    rng = np.random.default_rng(3)
    mask = rng.random((60, 60)) < 0.9
    values = (rng.random(mask.sum()) < 0.1).astype(float)
    weights = band(mask, 5)
    found, sums, sizes = assess(values, weights, Inference()), weights.lag(values).round(), weights.sums[0]
    tail = np.where(
        found.z > 0,
        stats.binom.sf(sums - 1, sizes, values.mean()),
        stats.binom.cdf(sums, sizes, values.mean()),
    )
    np.testing.assert_allclose(found.p, np.minimum(2 * tail, 1), rtol=1e-7)


DRAWS = {
    "very sparse": lambda rng, n: rng.multinomial(6, np.full(n, 1 / n)),
    "sparse": lambda rng, n: rng.poisson(0.015, n),
    "dense": lambda rng, n: rng.poisson(4, n),
    "few large fires": lambda rng, n: (rng.random(n) < 0.03) * rng.zipf(1.7, n).clip(max=3000),
    "skewed amounts": lambda rng, n: rng.lognormal(0, 2.5, n),
    "skewed downwards": lambda rng, n: -rng.lognormal(0, 2, n),
}


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize(
    "near", [Neighbourhood("band", 4), Neighbourhood("band", 3, 0), Neighbourhood("inverse")], ids=str
)
def test_level_holds_on_scattered_values(draw, near):
    rng = np.random.default_rng(4)
    mask = np.hypot(*(np.indices((44, 44)) - 22)) < 22
    weights, maps = GridWeights(mask, (1, 1), near), 30
    found = [assess(DRAWS[draw](rng, mask.sum()), weights, Inference()) for _ in range(maps)]
    assert sum((np.abs(each.classes) >= 2).any() for each in found) <= stats.binom.ppf(0.99, maps, 0.05)
    assert np.mean([each.p <= 0.05 for each in found]) < 0.07


def test_the_normal_curve_would_not_hold_the_level():
    mask = np.ones((60, 60), bool)
    values = np.random.default_rng(5).poisson(0.002, mask.size)
    assert (assess(values, band(mask, 2), Inference("normal")).classes == 3).any()
    assert not assess(values, band(mask, 2), Inference()).classes.any()


@pytest.mark.parametrize(
    "near",
    [Neighbourhood("band", 0.25), Neighbourhood("band", 0.25, 0), Neighbourhood("inverse", 0.3)],
    ids=str,
)
def test_one_huge_value_among_few_features_makes_no_spot(near):
    rng = np.random.default_rng(6)
    points, values = rng.random((40, 2)), np.r_[1e6, rng.gamma(2, size=39)]
    distances = cdist(points, points)
    matrix = dense(distances, np.sort(distances)[:, 1:2], near.kind, near.metres, near.self_weight)
    assert not np.nansum(
        np.abs(assess(values, MatrixWeights(sparse.csr_array(matrix), near), Inference()).classes)
    )


@pytest.mark.parametrize("near", [Neighbourhood("band", 3), Neighbourhood("inverse")], ids=str)
def test_shuffling_is_seeded_and_agrees_with_the_worked_out_p(near):
    mask = np.ones((40, 40), bool)
    values = np.random.default_rng(7).poisson(0.3, mask.shape).astype(float)
    values[10:13, 10:13] += 4
    weights = GridWeights(mask, (1, 1), near)
    first, again, other = (
        assess(values.ravel(), weights, Inference("permutation", permutations=299, seed=seed))
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first.p, again.p) and not np.array_equal(first.p, other.p)
    assert first.classes.reshape(mask.shape)[11, 11] >= 2
    middling = (first.p > 0.005) & (first.p < 0.5)
    assert (
        0.95 < np.median(assess(values.ravel(), weights, Inference()).p[middling] / first.p[middling]) < 1.3
    )


def test_an_extreme_cell_is_judged_like_its_neighbours():
    mask = np.ones((31, 31), bool)
    values = np.random.default_rng(8).normal(size=mask.shape)
    values[15, 15] = 500
    found = assess(values.ravel(), band(mask, 2), Inference("permutation", permutations=199))
    assert found.p.reshape(mask.shape)[15, 14:16].max() < 0.05


def test_false_discovery_control_is_benjamini_hochberg():
    p = np.random.default_rng(9).random(500) ** 3
    for level in (0.1, 0.05, 0.01):
        passed = significant(np.r_[p, np.nan], level, "fdr")
        assert passed.tolist() == [*(stats.false_discovery_control(p) <= level), False]


def test_events_are_the_connected_detections():
    rng = np.random.default_rng(10)
    x, y, day = *rng.uniform(-20_000, 20_000, (2, 700)), rng.integers(-30, 40, 700)
    squares = np.floor(np.c_[x, y] / 1000)
    linked = (cdist(squares, squares, "chebyshev") <= 2) & (np.abs(day[:, None] - day) <= 5)
    count, expected = connected_components(linked)
    found = link_events(x, y, day)
    assert 50 < count == len(set(found)) == len(set(zip(found, expected, strict=True))) < 600


def test_mann_kendall_against_kendalls_tau():
    series = np.random.default_rng(11).integers(0, 6, (14, 20)).astype(float)
    series[3, 0] = np.nan
    for column, z in zip(series.T, mann_kendall(series), strict=True):
        column = column[np.isfinite(column)]
        score = np.triu(np.sign(column - column[:, None])).sum()
        p = stats.kendalltau(np.arange(len(column)), column, method="asymptotic").pvalue
        # SciPy makes no continuity correction.
        assert z == pytest.approx(stats.norm.isf(p / 2) * (score - np.sign(score)) / max(abs(score), 1))


@pytest.mark.parametrize(
    ("history", "trend", "name"),
    [
        (".........H", 0, "new"),
        (".......HHH", 0, "consecutive"),
        (".HHHHHHHHH", 4, "intensifying"),
        ("HHHH.HHHHH", 1, "persistent"),
        ("HHHHHHHHHH", -4, "diminishing"),
        (".H..H....H", 0, "sporadic"),
        (".C..H....H", 0, "oscillating"),
        ("HHHHHHHHH.", 0, "historical"),
        ("..HHH.....", 0, None),
    ],
)
def test_patterns(history, trend, name):
    classes = np.array([{"H": 2, ".": 1, "C": -3}[step] for step in history])
    code = PATTERNS.index(name) + 1 if name else 0
    assert patterns(np.c_[classes, -classes], np.array([trend, -trend]), "fdr").tolist() == [code, -code]


def test_the_reference_period_decides_what_a_general_rise_means():
    mask = np.ones((20, 20), bool)
    series = np.random.default_rng(12).poisson(np.linspace(1, 6, 10)[:, None], (10, 400))
    own, whole = (emergence(series, band(mask, 2), Inference(), reference) for reference in ("period", "all"))
    np.testing.assert_allclose(own.z[4], getis_ord(series[4], band(mask, 2)))
    assert not own.pattern.any()
    assert (whole.pattern > 0).mean() > 0.5 and (whole.trend_z > 2).mean() > 0.9
