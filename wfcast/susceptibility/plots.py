"""The study's figures."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from wfcast.geo.distances import describe_distance
from wfcast.products.figures import LOWERS, RAISES, figure
from wfcast.susceptibility.findings import Findings
from wfcast.susceptibility.legends import short
from wfcast.susceptibility.predictors import encode, is_category, player_of
from wfcast.susceptibility.validation import SCORES, THRESHOLD

GREY = "#999999"
BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 1}
EFFECT = "SHAP value: effect on the balanced score"
MOST_PREDICTORS, MOST_LEVELS = 20, 12
DOTS, CURVE_ROWS, CURVE_POINTS = 2000, 400, 12
SCHEMES = {
    "spatial_cv": ("Spatial blocks", RAISES),
    "random_cv": ("Random folds", LOWERS),
    "out_of_bag": ("Out of bag", GREY),
}


def plot_validation(folder: Path, metrics: dict[str, Any], simulated: bool) -> Path:
    with figure(
        path := folder / "validation.png", "Skill by way of validating", (6.5, 3.8), simulated
    ) as page:
        axes = page.subplots()
        for offset, (scheme, (label, colour)) in enumerate(SCHEMES.items(), -1):
            found = pd.DataFrame([metrics[scheme][name] for name in SCORES], dtype=float)
            at = np.arange(len(SCORES)) + offset / 4
            axes.hlines(at, found["low"], found["high"], colour)
            axes.plot(found["median"], at, "o", color=colour, label=label)
        axes.set_yticks(range(len(SCORES)), SCORES)
        axes.set(xlim=(0, 1.01), xlabel="Median over folds, and the range of 95% of them")
        axes.invert_yaxis()
        page.legend(loc="outside lower center", ncols=3)
    return path


def plot_importance(folder: Path, importance: dict[str, Any], simulated: bool) -> Path:
    found = pd.DataFrame(importance, dtype=float).T[:MOST_PREDICTORS]
    labels = [
        short(str(name)) + (f" (p = {row['p']:.2g})" if "p" in row else "") for name, row in found.iterrows()
    ]
    size = (6.5, 1.4 + 0.27 * len(found))
    with figure(path := folder / "importance.png", "Importance on held-out blocks", size, simulated) as page:
        axes = page.subplots()
        axes.barh(range(len(found)), found["mean"], color=LOWERS, tick_label=labels)
        axes.hlines(range(len(found)), found["low"], found["high"], "black", linewidth=0.8)
        axes.set_xlabel("Fall in AUC when shuffled: mean, and 95% of folds")
        axes.invert_yaxis()
    return path


def plot_beeswarm(folder: Path, found: Findings) -> Path:
    order, rows = found.ranking[:MOST_PREDICTORS], _some_rows(found, DOTS)
    size = (7.5, 1.8 + 0.33 * len(order))
    with figure(path := folder / "beeswarm.png", "What moves the score", size, found.simulated) as page:
        axes = page.subplots()
        for line, number in enumerate(order):
            effects, values = found.shap[rows, number], found.fitted.predictors.iloc[rows, number]
            rank = np.full(len(rows), np.nan) if is_category(values) else _low_to_high(values)
            height = line + _swarm(effects)
            axes.scatter(effects[np.isnan(rank)], height[np.isnan(rank)], 4, GREY, linewidths=0)
            dots = axes.scatter(effects, height, 4, rank, cmap="coolwarm", vmin=0, vmax=1, linewidths=0)
        axes.axvline(0, color="black", linewidth=0.5)
        axes.set_yticks(range(len(order)), [short(found.names[number]) for number in order])
        axes.set(xlabel=f"{EFFECT}. Grey: a category, or missing", ylim=(len(order) - 0.4, -0.6))
        page.colorbar(dots, label="Value of the predictor", aspect=40).set_ticks(
            [0, 1], labels=["low", "high"]
        )
    return path


def plot_dependence(folder: Path, found: Findings) -> Path:
    order, rows = found.ranking[:MOST_PREDICTORS], _some_rows(found, DOTS)
    across = min(len(order), 4)
    down = math.ceil(len(order) / across)
    size = (max(2.9 * across, 7), 0.9 + 2.3 * down)
    with figure(
        path := folder / "partial_dependence.png", "Partial dependence", size, found.simulated
    ) as page:
        page.set_layout_engine("none")  # fitting twenty panels automatically takes seconds
        width, height = size
        margins = {
            "left": 0.8 / width,
            "right": 0.98,
            "top": 1 - 0.6 / height,
            "bottom": 0.9 / height,
            "hspace": 0.55,
            "wspace": 0.1,
        }
        panels = page.subplots(down, across, sharey=True, squeeze=False, gridspec_kw=margins).ravel()
        for axes, number in zip(panels, order, strict=False):
            _dependence(axes, found, number, rows)
        for axes in panels[len(order) :]:
            axes.remove()
        page.supylabel("Effect on the balanced score", fontsize=9)
        page.supxlabel(
            "Blue: SHAP values. Red: the mean score with the predictor set to this value, shifted to their level.",
            fontsize=9,
        )
    return path


def plot_waterfall(folder: Path, place: dict[str, Any], simulated: bool) -> Path:
    effects = pd.Series(place["shap"]).sort_values(key=abs, ascending=False, kind="stable")
    labels = [
        f"{short(str(name))} = {_shown(place['values'][name])}" for name in effects.index[:MOST_PREDICTORS]
    ]
    steps = effects.to_numpy()[:MOST_PREDICTORS]
    if len(rest := effects[MOST_PREDICTORS:]):
        labels, steps = [*labels, f"{len(rest)} others"], np.append(steps, rest.sum())
    starts = place["base_value"] + np.cumsum(steps) - steps
    where = f"{place['lon']:.7g},{place['lat']:.7g}"
    path = folder / f"waterfall_{where.replace(',', '_')}.png"
    title = f"At {where}: score {place['score']:.2f}, probability {place['probability']:.1%}"
    with figure(path, title, (7.5, 1.7 + 0.28 * len(steps)), simulated) as page:
        axes = page.subplots()
        axes.use_sticky_edges = False
        bars = axes.barh(range(len(steps)), steps, left=starts, color=np.where(steps > 0, RAISES, LOWERS))
        axes.bar_label(bars, [f"{step:+.3f}" for step in steps], padding=3, fontsize=8, bbox=BACKING)
        axes.axvline(place["base_value"], color=GREY, linestyle="--", zorder=0, label="base value")
        axes.axvline(place["score"], color="black", linewidth=0.6, zorder=0, label="score")
        axes.set_yticks(range(len(steps)), labels)
        axes.set(
            xlabel=f"Balanced score: from {THRESHOLD} up, fire is expected", ylim=(len(steps) - 0.4, -0.6)
        )
        axes.margins(x=0.15)
        if place["metres_away"]:
            axes.set_title(f"The nearest mapped cell, {describe_distance(place['metres_away'])} away")
        page.legend(loc="outside lower center", ncols=2)
    return path


def plot_confusion(folder: Path, counts: dict[str, int], simulated: bool) -> Path:
    matrix = np.array([[counts["tp"], counts["fn"]], [counts["fp"], counts["tn"]]])
    shares = matrix / max(matrix.sum(), 1)
    with figure(
        path := folder / "hotspot_confusion.png", "Places in hotspots", (4.6, 3.6), simulated
    ) as page:
        axes = page.subplots()
        axes.imshow(np.sqrt(shares) * [[1, -1], [-1, 1]], cmap="RdBu", vmin=-1.8, vmax=1.8, aspect="auto")
        for (row, col), count in np.ndenumerate(matrix):
            axes.text(col, row, f"{count:,}\n{shares[row, col]:.1%}", ha="center", va="center", fontsize=12)
        axes.set_xticks([0, 1], ["fire", "no fire"])
        axes.set_yticks([0, 1], ["fire", "no fire"])
        axes.set(xlabel="The forest expects", ylabel="Observed")
    return path


def _some_rows(found: Findings, count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(found.shown)[:count]


def _low_to_high(values: pd.Series) -> np.ndarray:
    """Ranks stretched over 0..1, so that a share that is mostly zero still has a low end."""
    ranks = values.rank(method="min") - 1
    return (ranks / max(ranks.max(), 1)).to_numpy()


def _swarm(effects: np.ndarray) -> np.ndarray:
    """Offsets that spread dots as wide as they are dense."""
    counts, edges = np.histogram(effects, 60)
    density = counts[np.digitize(effects, edges[1:-1])] / counts.max()
    return np.random.default_rng(0).uniform(-0.42, 0.42, len(effects)) * density**0.6


def _dependence(axes: Axes, found: Findings, number: int, rows: np.ndarray) -> None:
    values, effects = found.fitted.predictors.iloc[rows, number], found.shap[rows, number]
    axes.set_title(short(found.names[number]), fontsize=9)
    axes.axhline(0, color="black", linewidth=0.5)
    if values.isna().all():
        return
    if is_category(values):
        settings = values.value_counts().index[:MOST_LEVELS].sort_values()
        at, style, x = np.arange(len(settings)), "o", settings.get_indexer(values).astype(float)
        x = np.where(x < 0, np.nan, x + np.random.default_rng(0).uniform(-0.3, 0.3, len(x)))
        axes.set_xticks(
            at,
            [level[:10] for level in settings],
            fontsize=7,
            rotation=45,
            ha="right",
            rotation_mode="anchor",
        )
    else:
        at = values.quantile(np.linspace(0.005, 0.995, CURVE_POINTS)).to_numpy()
        at = np.union1d(at, np.linspace(at[0], at[-1] if at[-1] > at[0] else values.max(), CURVE_POINTS))
        settings, style, x = pd.Index(at), "-", values.where(values.between(at[0], at[-1])).to_numpy()
        axes.locator_params("x", nbins=4)
    axes.scatter(x, effects, 3, LOWERS, alpha=0.25, linewidths=0)
    curve = _partial_dependence(found, number, settings, rows[:CURVE_ROWS]) + effects.mean()
    axes.plot(at, curve, style, color=RAISES, markersize=4)


def _partial_dependence(found: Findings, number: int, settings: pd.Index, rows: np.ndarray) -> np.ndarray:
    """How the rows' mean score changes when the predictor is given each setting in turn."""
    model = found.fitted.model
    predictor = model.card.predictors[number]
    changed = np.tile(found.fitted.rows[rows], (len(settings), 1, 1))
    columns = player_of(model.card.predictors) == number
    changed[:, :, columns] = encode(settings.to_frame(name=predictor.name), [predictor])[:, None]
    scores = model.forest.predict(np.concatenate(changed)).reshape(len(settings), -1)
    return scores.mean(axis=1) - found.fitted.score[rows].mean()


def _shown(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return short(value or "missing")
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
