"""Growing a forest in which every tree sees as many rows with fire as without."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from wfcast.susceptibility.forest import Forest, nodes_of

# Bounds a tree's size, so that the time for SHAP grows with the cells and not with their square.
MOST_ROWS_PER_CLASS = 50_000


@dataclass(frozen=True)
class Growth:
    """The defaults are those of Cilli et al. (2022)."""

    trees: int = 50
    depth: int = 20
    seed: int = 0


def grow_tree(
    rows: np.ndarray, fire: np.ndarray, growth: Growth, number: int
) -> tuple[np.ndarray, np.ndarray]:
    """The forest's tree of this number, and the rows that it saw.

    Each tree draws a balanced sample of its own, so the forest as a whole wastes none of the commoner class.
    """
    random = np.random.default_rng([growth.seed, number])
    classes = np.flatnonzero(fire), np.flatnonzero(~fire)
    size = min(*map(len, classes), MOST_ROWS_PER_CLASS)
    seen, times = np.unique([random.choice(members, size) for members in classes], return_counts=True)
    tree = DecisionTreeClassifier(
        max_depth=growth.depth, max_features="sqrt", random_state=random.integers(2**32)
    )
    return nodes_of(tree.fit(rows[seen], fire[seen], times)), seen


def grow_forest(rows: np.ndarray, fire: np.ndarray, growth: Growth) -> tuple[Forest, np.ndarray]:
    """The forest, and each row's score from the trees that did not see it: NaN if all of them did."""
    trees, totals, votes = [], np.zeros(len(rows)), np.zeros(len(rows))
    for number in range(growth.trees):
        tree, seen = grow_tree(rows, fire, growth, number)
        unseen = np.ones(len(rows), bool)
        unseen[seen] = False
        totals[unseen] += Forest([tree]).predict(rows[unseen])
        votes += unseen
        trees.append(tree)
    return Forest(trees), totals / np.where(votes > 0, votes, np.nan)
