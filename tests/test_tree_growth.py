"""Trees against scikit-learn's, and against the rows that they were grown on."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from tests.test_tree_shap import sample
from wfcast.susceptibility.forest import Forest
from wfcast.susceptibility.growing import Ranked


def grown(X, y, times, depth, tried=None, seed=0):
    return Ranked.of(X).tree(np.arange(len(y)), y, times, depth, tried or X.shape[1], seed)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("seed", range(4))
def test_with_every_column_tried_the_tree_is_scikit_learns(seed, missing):
    """Nodes stay large, since in small ones equally good splits are chosen by chance."""
    (X, y), (new, _) = sample(5000, seed=seed, missing=missing), sample(2000, seed=9, missing=0.1)
    X, times = X.astype(np.float32), np.random.default_rng(seed).integers(1, 50, len(y))
    X[:, 3] = X[:, 3].round()
    oracle = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, y, times)
    tree = grown(X, y, times, 4)
    assert sorted(tree["weight"]) == sorted(oracle.tree_.weighted_n_node_samples)
    complete = new[np.isfinite(new).all(axis=1) | bool(missing)]
    np.testing.assert_allclose(Forest([tree]).predict(complete), oracle.predict_proba(complete)[:, 1])


@pytest.mark.parametrize(("rows", "missing"), [(300, 0), (300, 0.3), (70_000, 0.01)])
def test_each_leaf_holds_the_rows_that_its_thresholds_send_to_it(rows, missing):
    """The largest table has more values in a column than there are ranks."""
    X, y = sample(rows, missing=missing)
    X = np.column_stack([X, np.ones(rows), np.full(rows, np.nan)]).astype(np.float32)
    tree = grown(X, y, np.ones(rows), 60, tried=1)
    numbered = tree.copy()
    numbered["value"] = np.arange(len(tree))
    leaf, leaves = Forest([numbered]).predict(X).astype(int), tree["left"] < 0
    np.testing.assert_array_equal(np.bincount(leaf, minlength=len(tree)), tree["weight"] * leaves)
    np.testing.assert_allclose(np.bincount(leaf, y, len(tree)), tree["weight"] * tree["value"] * leaves)
    assert np.mean(tree["value"][leaf] == y) > 0.97  # a column that cannot split ends no branch


def test_the_seed_decides_the_tree():
    X, y = sample()
    first, again, other = (grown(X.astype(np.float32), y, np.ones(len(y)), 9, 2, seed) for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()
