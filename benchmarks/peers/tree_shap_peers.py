"""The forest that the TreeSHAP benchmark explains, and the seconds that a peer takes on a part of the job.

    python benchmarks/peers/tree_shap_peers.py shapiq|woodelf TREES ROWS

It prints the seconds and the nodes of the trees explained. Importing, fitting and setting up are not timed.
"""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

ROWS, FEATURES, TREES, DEPTH = 75_298, 16, 50, 20


def simulated(rows: int = ROWS) -> tuple[pd.DataFrame, np.ndarray]:
    """Predictors and labels, with about the paper's share of fire."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, FEATURES)).astype(np.float32)
    drive = X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * X[:, 3] + 1.1 * random.normal(size=rows)
    return pd.DataFrame(X).add_prefix("predictor_"), drive > 0.9


def fitted(X: pd.DataFrame, fire: np.ndarray, trees: int = TREES) -> RandomForestClassifier:
    forest = RandomForestClassifier(trees, max_depth=DEPTH, random_state=0, n_jobs=-1)
    return forest.fit(X, fire)


def nodes(forest: RandomForestClassifier) -> int:
    return sum(tree.tree_.node_count for tree in forest.estimators_)


def main(peer: str, trees: int, rows: int) -> None:
    X, fire = simulated()
    forest = fitted(X, fire, trees)
    if peer == "shapiq":
        import shapiq

        explain, X = (
            shapiq.TreeExplainer(forest, index="SV", max_order=1, class_index=1).explain_X,
            X.to_numpy(),
        )
        explain(X[:2])
    else:
        from woodelf import WoodelfExplainer

        explain = WoodelfExplainer(forest).shap_values
    started = time.perf_counter()
    explain(X[:rows])
    print(time.perf_counter() - started, nodes(forest))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
