"""Exact TreeSHAP, and a whole default study, at the paper's size: 75,298 rows, 16 features, 50 trees of depth 20.

The data is simulated, and the forest is scikit-learn's. wfcast explains every row, on all cores. Each peer is
called as its documentation shows, on a part of the job, and scaled by rows and nodes: shap on 60 rows, shapiq
on 2 trees and 1,000 rows, and woodelf, whose cost a row falls with their number, on one tree and every row.
Compilation is cached beforehand.

shapiq needs Python 3.12. Name an interpreter that has it and woodelf-explainer in WFCAST_SHAP_PEERS_PYTHON.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import WFCAST, Cost, Row, call, process
from benchmarks.peers import tree_shap_peers
from benchmarks.peers.tree_shap_peers import ROWS, fitted, nodes, simulated

PYTHON = os.environ.get("WFCAST_SHAP_PEERS_PYTHON", sys.executable)
SHAP_ROWS, SMALL_ROWS = 60, 2000
# By module: the package, and the trees and rows that it is given.
PEERS = {"shapiq": ("shapiq", 2, 1000), "woodelf": ("woodelf-explainer", 1, ROWS)}


def rows(scratch: Path) -> Iterator[Row]:
    # Processes first: a child's peak memory starts from its parent's. The first also fills the cache.
    small, whole = _study(scratch, SMALL_ROWS, 12_000), _study(scratch, ROWS, 2000)
    import shap

    import wfcast

    X, fire = simulated()
    forest = fitted(X, fire)
    explainer, few = shap.TreeExplainer(forest), X[:SHAP_ROWS]
    expected = []
    theirs = call(lambda: expected.append(explainer.shap_values(few)[..., 1]), repeats=1, warm_up=False)
    np.testing.assert_allclose(wfcast.tree_shap(forest, few), expected[0], atol=1e-5, rtol=0)
    yield Row(f"TreeSHAP, {SHAP_ROWS} rows", call(lambda: wfcast.tree_shap(forest, few)), "shap", theirs)

    job = f"TreeSHAP, {ROWS:,} rows, {nodes(forest):,} nodes"
    ours, every_row = (
        call(lambda: wfcast.tree_shap(forest, X), 1, warm_up=False),
        theirs.seconds * ROWS / SHAP_ROWS,
    )
    yield Row(job, ours, "shap (scaled)", Cost(every_row))
    for module, (package, trees, count) in PEERS.items():
        if subprocess.call([PYTHON, "-c", f"import importlib.util as u; exit(not u.find_spec({module!r}))"]):
            print(f"Skipped {package}: {PYTHON} -m pip install {package}", file=sys.stderr)
            continue
        command = [PYTHON, tree_shap_peers.__file__, module, str(trees), str(count)]
        seconds, part = map(float, subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-2:])
        yield Row(job, ours, f"{package} (scaled)", Cost(seconds * ROWS / count * nodes(forest) / part))

    yield Row(f"Default study of {SMALL_ROWS:,} cells, whole process", small)
    yield Row(
        f"Default study of {ROWS:,} cells, whole process", whole, "shap on 5% of them", Cost(every_row / 20)
    )


def _study(scratch: Path, cells: int, spacing: int) -> Cost:
    X, fire = simulated(cells)
    row, col = np.divmod(np.arange(cells), round(cells**0.5))
    X.assign(x=4_001_000 + spacing * col, y=2_601_000 - spacing * row, fire=fire).to_csv(
        scratch / "cells.csv", index=False
    )
    options = ("--label", "fire", "--crs", "EPSG:3035", "--grid", f"{spacing}m", "--out", scratch / "study")
    return process(WFCAST, "occurrence", scratch / "cells.csv", *options, repeats=1)
