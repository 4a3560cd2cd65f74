from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier

import wfcast
from wfcast import WfcastError
from wfcast.susceptibility.forest import Forest, nodes_of


def sample(rows=300, features=5, seed=0, missing=0.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features))
    y = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=rows) > 0.5
    return np.where(random.random(X.shape) < missing, np.nan, X), y


def expectation(tree, row, known, node=0):
    """The tree's mean when only the `known` features follow the row."""
    left, right = tree.children_left[node], tree.children_right[node]
    if left < 0:
        return tree.value[node, 0, 1]
    if tree.feature[node] in known:
        x = float(np.float32(row[tree.feature[node]]))
        goes_left = tree.missing_go_to_left[node] if np.isnan(x) else x <= tree.threshold[node]
        return expectation(tree, row, known, left if goes_left else right)
    weights = tree.weighted_n_node_samples
    return (
        sum(weights[child] * expectation(tree, row, known, child) for child in (left, right)) / weights[node]
    )


def brute_force(forest, row, players):
    """Shapley's definition, over every coalition of players, each a set of features."""
    count, values = len(players), np.zeros(len(players))
    for size in range(count + 1):
        for coalition in combinations(range(count), size):
            known = set().union(*(players[player] for player in coalition))
            worth = np.mean([expectation(tree.tree_, row, known) for tree in forest.estimators_])
            for player in range(count):
                others = size - (player in coalition)
                share = factorial(others) * factorial(count - others - 1) / factorial(count)
                values[player] += share * worth * (1 if player in coalition else -1)
    return values


def assert_adds_up(forest, X):
    roots = [tree.tree_.value[0, 0, 1] for tree in getattr(forest, "estimators_", [forest])]
    total = wfcast.tree_shap(forest, X).sum(axis=1) + np.mean(roots)
    np.testing.assert_allclose(total, forest.predict_proba(X)[:, 1], atol=1e-5, rtol=0)


FORESTS = {
    "bootstrap": lambda: RandomForestClassifier(),
    "whole": lambda: RandomForestClassifier(bootstrap=False, min_samples_leaf=4),
    "class weights": lambda: RandomForestClassifier(class_weight="balanced_subsample", max_samples=0.5),
    "extra": lambda: ExtraTreesClassifier(class_weight={False: 1, True: 7}),
    "best first": lambda: RandomForestClassifier(max_leaf_nodes=20, ccp_alpha=0.002),
}


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("missing", [0, 0.2])
def test_matches_brute_force(kind, missing):
    X, y = sample(missing=missing, seed=len(kind))
    weights = np.random.default_rng(1).choice([0, 0.5, 3], len(y))
    forest = FORESTS[kind]().set_params(n_estimators=3, max_depth=6, random_state=0).fit(X, y, weights)
    rows = sample(4, seed=9, missing=0.25)[0]  # also missing where training never was
    expected = [brute_force(forest, row, [{feature} for feature in range(5)]) for row in rows]
    np.testing.assert_allclose(wfcast.tree_shap(forest, rows), expected, atol=1e-6, rtol=0)


def test_columns_of_one_predictor_play_as_one():
    X, y = sample(features=6)
    forest = RandomForestClassifier(3, max_depth=7, random_state=0).fit(X, y)
    arrays = Forest([nodes_of(tree) for tree in forest.estimators_])
    values = arrays.shap(X[:4].astype(np.float32), np.array([0, 1, 1, 1, 2, 3]))
    expected = [brute_force(forest, row, [{0}, {1, 2, 3}, {4}, {5}]) for row in X[:4]]
    np.testing.assert_allclose(values, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("features", [16, 60])
def test_matches_shap_on_deep_trees(features):
    import shap

    X, y = sample(3000, features, missing=0.02)
    forest = RandomForestClassifier(6, max_depth=20, random_state=0).fit(X, y)
    expected = shap.TreeExplainer(forest).shap_values(X[::60])[..., 1]
    np.testing.assert_allclose(wfcast.tree_shap(forest, X)[::60], expected, atol=1e-5, rtol=0)


def test_adds_up_on_sparse_data_and_very_deep_trees():
    X = sparse.random(1500, 400, density=0.006, format="csr", random_state=0)
    y = np.random.default_rng(0).random(1500) < 0.3
    forest = RandomForestClassifier(2, random_state=0).fit(X, y)
    assert max(tree.get_depth() for tree in forest.estimators_) > 166
    assert_adds_up(forest, X[:500])


def test_values_on_a_threshold_go_where_scikit_learn_sends_them():
    X, y = sample()
    X[:, :2] = X[:, :2].round(1)
    forest = RandomForestClassifier(4, random_state=0).fit(X, y)
    tree = forest.estimators_[0].tree_
    thresholds = [tree.threshold[tree.feature == feature] for feature in range(5)]
    on = np.column_stack([np.random.default_rng(0).choice(values, 300) for values in thresholds])
    single = on.astype(np.float32)
    assert_adds_up(forest, np.vstack([on, np.nextafter(single, np.inf), np.nextafter(single, -np.inf)]))


def test_rows_do_not_depend_on_their_neighbours():
    X, y = sample(9000)
    forest = RandomForestClassifier(7, max_depth=4, random_state=0).fit(X, y)
    whole = wfcast.tree_shap(forest, X)
    assert np.array_equal(whole[8190:8195], wfcast.tree_shap(forest, X[8190:8195]))
    assert wfcast.tree_shap(forest, X[:0]).shape == (0, 5)


def test_trees_of_one_leaf_and_single_trees():
    X, y = sample(40)
    rare = RandomForestClassifier(10, random_state=0).fit(X, np.arange(40) == 3)
    assert min(tree.tree_.node_count for tree in rare.estimators_) == 1
    assert_adds_up(rare, X)
    assert_adds_up(DecisionTreeClassifier(random_state=0).fit(X, y), X)
    assert not wfcast.tree_shap(RandomForestClassifier(2, min_samples_split=99).fit(X, y), X).any()


def test_data_frames_and_named_classes():
    X, _ = sample()
    frame, y = (
        pd.DataFrame(X, columns=list("abcde")),
        np.array(["low", "mid", "top"])[np.digitize(X[:, 0], [0, 1])],
    )
    forest = RandomForestClassifier(3, random_state=0).fit(frame, y)
    gap = forest.predict_proba(frame)[:, 1] - wfcast.tree_shap(forest, frame, positive="mid").sum(axis=1)
    assert np.ptp(gap) < 1e-6
    with pytest.raises(WfcastError, match="positive="):
        wfcast.tree_shap(forest, frame)
    with pytest.raises(WfcastError, match="same order"):
        wfcast.tree_shap(forest, frame[list("bacde")], positive="mid")


def test_refuses_what_it_cannot_explain():
    X, y = sample(50)
    fitted = RandomForestClassifier(2).fit(X, y)
    for forest, rows, message in [
        (RandomForestClassifier(), X, "not fitted"),
        (RandomForestRegressor(2).fit(X, y), X, "RandomForestRegressor"),
        (GradientBoostingClassifier(n_estimators=2).fit(X, y), X, "GradientBoosting"),
        (RandomForestClassifier(2).fit(X, np.c_[y, ~y]), X, "several outputs"),
        (RandomForestClassifier(2).fit(X, y & False), X, "classes are"),
        (fitted, X[:, :4], "4 features"),
        (fitted, X * np.inf, "infinity"),
    ]:
        with pytest.raises(WfcastError, match=message):
            wfcast.tree_shap(forest, rows)
