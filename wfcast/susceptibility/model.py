"""The fitted model, and the one safetensors file that holds it. Loading it runs no code."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from wfcast.errors import WfcastError
from wfcast.files import atomic
from wfcast.susceptibility.forest import Forest
from wfcast.susceptibility.predictors import Predictor, player_of
from wfcast.susceptibility.tree_kernels import NODE

FORMAT_VERSION = 1
MODEL_FILE = "forest.safetensors"
# Fifty trees that all agree are not certain: scores are drawn this far in from 0 and 1.
DOUBT = 0.01


@dataclass(frozen=True)
class Calibration:
    """From the balanced score to a probability, along a straight line in log-odds."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, held_out: np.ndarray, fitted: np.ndarray, fire: np.ndarray) -> "Calibration":
        """Held-out scores say how far to trust the forest; the intercept restores the observed share of fire."""
        slope = max(float(LogisticRegression().fit(_log_odds(held_out)[:, None], fire).coef_.item()), 0.0)
        return cls(slope, brentq(lambda shift: cls(slope, shift)(fitted).mean() - fire.mean(), -500, 500))

    def __call__(self, score: np.ndarray) -> np.ndarray:
        return expit(self.slope * _log_odds(score) + self.intercept)


def _log_odds(score: np.ndarray) -> np.ndarray:
    return logit(DOUBT + (1 - 2 * DOUBT) * score)


@dataclass(frozen=True)
class Card:
    predictors: list[Predictor]
    calibration: Calibration
    # What the probability is of, in words.
    event: str
    cell_metres: float
    # Whether rasters were read at points, and not over cells of that size. None if none was read.
    points: bool | None
    season: str | None
    simulated: bool
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Model:
    forest: Forest
    card: Card

    @cached_property
    def label(self) -> str:
        digest = hashlib.sha256(np.concatenate([tree["threshold"] for tree in self.forest.trees]).tobytes())
        return f"random forest of {len(self.forest.trees)} trees ({digest.hexdigest()[:12]})"

    def save(self, folder: Path) -> Path:
        nodes = np.concatenate(self.forest.trees)
        arrays = {name: np.ascontiguousarray(nodes[name]) for name in NODE.names or ()}
        arrays["sizes"] = np.array([len(tree) for tree in self.forest.trees])
        with atomic(folder / MODEL_FILE) as draft:
            draft.write_bytes(save(arrays, {"card": json.dumps(asdict(self.card))}))
        return folder / MODEL_FILE

    @classmethod
    def load(cls, path: Path) -> "Model":
        """`path` is the file, or the folder of the study that wrote it."""
        path = path / MODEL_FILE if path.is_dir() else path
        if not path.is_file():
            raise WfcastError(
                f"There is no forest at {path}. Give the folder that `wfcast occurrence` wrote."
            )
        try:
            with safe_open(path, "numpy") as file:
                card = _card(json.loads(file.metadata()["card"]), path)
                sizes = file.get_tensor("sizes")
                nodes = np.zeros(len(file.get_tensor("value")), NODE)
                for name in NODE.names or ():
                    nodes[name] = file.get_tensor(name)
            trees = np.split(nodes, np.cumsum(sizes)[:-1])
            for tree in trees:
                _check_tree(tree, len(player_of(card.predictors)))
        except (SafetensorError, ValueError, KeyError, TypeError) as error:
            raise WfcastError(f"{path} is damaged or no forest ({error}). Copy or fit it again.") from None
        return cls(Forest(trees), card)


def _card(stored: dict, path: Path) -> Card:
    if stored["format_version"] > FORMAT_VERSION:
        raise WfcastError(f"The forest {path} was written by a newer wfcast. Upgrade to use it.")
    stored["predictors"] = [Predictor(**predictor) for predictor in stored["predictors"]]
    stored["calibration"] = Calibration(**stored["calibration"])
    return Card(**stored)


def _check_tree(tree: np.ndarray, columns: int) -> None:
    """Compiled code checks no index, so each must be in range and each node have one parent."""
    splits = tree[tree["left"] >= 0]
    children = np.sort(np.concatenate([[0], splits["left"], splits["right"]]))
    known = (splits["column"] >= 0) & (splits["column"] < columns)
    if not (np.array_equal(children, np.arange(len(tree))) and known.all() and (tree["weight"] > 0).all()):
        raise ValueError("its nodes do not form trees")
