"""Exact SHAP values for a scikit-learn forest that the user brings."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import validate_data

from wfcast.errors import WfcastError
from wfcast.susceptibility.forest import Forest, nodes_of


def tree_shap(forest: Any, X: Any, *, positive: Any = None, scheduler: str | None = None) -> np.ndarray:
    """The exact path-dependent SHAP values of the positive class's probability, as (row, feature).

    `forest` is a fitted RandomForestClassifier, ExtraTreesClassifier or DecisionTreeClassifier. `positive`
    names the class to explain; by default it is the second of two. A row's values add up to its
    `predict_proba` less the forest's mean over its training weight.
    """
    trees = _trees(forest, positive)
    try:
        rows = validate_data(
            forest,
            X,
            reset=False,
            dtype=np.float32,
            accept_sparse=True,
            ensure_all_finite="allow-nan",
            ensure_min_samples=0,
        )
    except (ValueError, TypeError) as error:
        raise WfcastError(f"X is not what the forest was fitted on. {error}") from None
    return trees.shap(rows.toarray() if issparse(rows) else rows, np.arange(rows.shape[1]), scheduler)


def _trees(forest: Any, positive: Any) -> Forest:
    if not isinstance(forest, RandomForestClassifier | ExtraTreesClassifier | DecisionTreeClassifier):
        raise WfcastError(
            f"tree_shap cannot explain a {type(forest).__name__}. Give a RandomForestClassifier, "
            "ExtraTreesClassifier or DecisionTreeClassifier; of a pipeline, its last step and the transformed X."
        )
    if not hasattr(forest, "classes_"):
        raise WfcastError("The forest is not fitted. Call its fit method first.")
    if forest.n_outputs_ > 1:
        raise WfcastError("The forest has several outputs. Fit one forest for each.")
    if getattr(forest, "is_categorical_", None) is not None:
        raise WfcastError("The forest splits on sets of categories. Fit it on one-hot columns instead.")
    classes = forest.classes_.tolist()
    if positive is None and len(classes) == 2:
        positive = classes[1]
    if positive not in classes:
        raise WfcastError(f"The forest's classes are {classes}. Say which to explain with positive=.")
    trees = [nodes_of(tree, classes.index(positive)) for tree in getattr(forest, "estimators_", [forest])]
    if not all((tree["weight"] > 0).all() for tree in trees):
        raise WfcastError(
            "A node of the forest has no positive weight. Fit it without negative sample weights."
        )
    return Forest(trees)
