"""The figure that sets inputs, forecast and attributions side by side."""

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm, BoundaryNorm, ListedColormap
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from wfcast.attribution.subject import Blaze
from wfcast.attribution.table import amount, ranked_rows
from wfcast.attribution.views import LONGEST_LABEL, View
from wfcast.products.figures import LOWERS, RAISES, figure
from wfcast.products.legends import PROBABILITY

COLUMNS, MOST_BARS = 5, 12
ARROWS_ACROSS = 6


@dataclass(frozen=True)
class CloseUp:
    """Planes on one window of the grid."""

    corner: tuple[int, int]
    caption: str
    forecast: np.ndarray
    counted: np.ndarray
    # By the name of a contribution: its map, and the name and picture of the input beside it.
    maps: dict[str, np.ndarray]
    inputs: dict[str, tuple[str, View]]
    combined: np.ndarray


@dataclass(frozen=True)
class Overview:
    # The region's outlines, each as (point, column or row).
    rings: list[np.ndarray]
    blazes: list[Blaze]


def draw_explanation(
    path: Path, explanation: dict[str, Any], close_up: CloseUp, beside: Overview | np.ndarray
) -> Path:
    """`beside` the forecast goes a map of where it lies, or a benchmark sample's label."""
    is_heat = explanation["method"] == "gradcam"
    shown = [
        name for name, value in explanation["contributions"].items() if value and name in close_up.inputs
    ]
    shown = shown[:COLUMNS]
    with figure(path, explanation["title"], (14, 10 if shown else 4.6), explanation["simulated"]) as page:
        page.set_layout_engine("none")  # twenty panels would take the solver longer than the explanation
        height = page.get_figheight()

        def panel(left: float, top: float, width: float, tall: float) -> Axes:
            """Placed in inches from the top left corner."""
            return page.add_axes((left / 14, 1 - (top + tall) / height, width / 14, tall / height))

        if isinstance(beside, Overview):
            _draw_overview(panel(0.15, 0.95, 2.0, 2.5), beside, close_up)
        else:
            _draw_label(panel(0.15, 0.95, 2.0, 2.5), beside)
        _draw_forecast(panel(2.3, 0.95, 2.5, 2.5), close_up)
        together = "Heat of all channels" if is_heat else "All contributions together"
        _draw_attribution(panel(5.5, 0.95, 2.5, 2.5), close_up, close_up.combined, together, is_heat)
        _draw_bars(panel(11.6, 0.95, 2.1, 2.5), explanation)
        hottest = max((close_up.maps[name].max() for name in shown), default=0)
        for column, name in enumerate(shown):
            left, values = 0.15 + column * 2.77, close_up.maps[name]
            _draw_input(panel(left, 4.45, 2.15, 2.15), close_up, *close_up.inputs[name])
            below, total = (
                panel(left, 7.05, 2.15, 2.15),
                amount(explanation["contributions"][name], signed=True),
            )
            if is_heat:
                _draw_attribution(below, close_up, values, name.partition(":")[0], is_heat, hottest)
            else:
                _draw_attribution(below, close_up, values, f"Its contribution ({total} in all)", is_heat)
        notes = "\n".join(textwrap.fill(note, 240) for note in explanation["notes"])
        page.text(0.01, 0.1 / height, notes, fontsize=8, va="bottom")
    return path


def draw_ranking(path: Path, explanation: dict[str, Any]) -> Path:
    with figure(path, explanation["title"], (9, 5), explanation["simulated"]) as page:
        _draw_bars(page.subplots(), explanation)
        page.supxlabel("\n".join(textwrap.fill(note, 140) for note in explanation["notes"]), fontsize=8)
    return path


def _draw_bars(axes: Axes, explanation: dict[str, Any]) -> None:
    rows = ranked_rows(explanation)[:MOST_BARS][::-1]
    averaged = "mean_absolute" in explanation
    values = [row["mean_absolute" if averaged else "contribution"] for row in rows]
    errors = (
        None if averaged or "standard_errors" not in explanation else [row["standard_error"] for row in rows]
    )
    colours = ["0.45" if averaged else RAISES if value > 0 else LOWERS for value in values]
    names = [textwrap.shorten(row["input"], 48, placeholder="…") for row in rows]
    bars = axes.barh(range(len(rows)), values, xerr=errors, color=colours, tick_label=names)
    axes.bar_label(bars, [amount(value) for value in values], padding=3, fontsize=8)
    axes.axvline(0, color="0.3", linewidth=0.8)
    axes.use_sticky_edges = min(values, default=0) >= 0 < max(values, default=0)
    axes.margins(x=0.45)
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.spines["left"].set_visible(False)
    axes.set_xlabel(("mean absolute contribution, " if averaged else "") + explanation["unit"], fontsize=8)
    axes.set_title(
        f"In all: forecast {amount(explanation['prediction'])}, baseline {amount(explanation['baseline'])}",
        fontsize=9,
    )


def _draw_overview(axes: Axes, overview: Overview, close_up: CloseUp) -> None:
    for ring in overview.rings:
        axes.plot(*ring.T, color="0.55", linewidth=0.7)
    if overview.blazes:
        expected, rows, cols = np.array(overview.blazes).T
        axes.scatter(cols, rows, 60 * expected / (expected.max() or 1), RAISES, linewidths=0)
    (row, col), (height, width) = close_up.corner, close_up.forecast.shape
    axes.add_patch(Rectangle((col, row), width, height, fill=False))
    axes.set_aspect("equal")
    axes.set_title("Where the close-up lies", fontsize=9)
    axes.invert_yaxis()
    axes.set_axis_off()


def _draw_label(axes: Axes, label: np.ndarray) -> None:
    axes.imshow(
        label, cmap=ListedColormap([PROBABILITY.colours[0], RAISES]), vmin=0, vmax=1, interpolation="nearest"
    )
    axes.set_title("What then burned\n(white: unknown)", fontsize=9)
    axes.set_axis_off()


def _draw_forecast(axes: Axes, close_up: CloseUp) -> None:
    classes = BoundaryNorm([0, *PROBABILITY.breaks, 1], len(PROBABILITY.colours))
    colours = ListedColormap(PROBABILITY.colours)
    bar = _draw_plane(axes, close_up, close_up.forecast, "Forecast", cmap=colours, norm=classes)
    bar.set_ticks(PROBABILITY.breaks, labels=[f"{edge * 100:g}%" for edge in PROBABILITY.breaks])
    axes.set_xlabel(close_up.caption, fontsize=8)


def _draw_input(axes: Axes, close_up: CloseUp, name: str, view: View) -> None:
    known = view.values[np.isfinite(view.values)]
    scale = {"cmap": "YlOrRd", "vmin": 0, "vmax": known.max(initial=0) or 1} if view.is_fire else {}
    name, unit = (textwrap.shorten(text, LONGEST_LABEL, placeholder="…") for text in (name, view.unit))
    axes.set_facecolor("0.9")
    _draw_plane(axes, close_up, view.values, f"{name}\n({unit})", **scale)
    if view.arrows is not None:
        step = max(len(view.values) // ARROWS_ACROSS, 1)
        rows, cols = np.indices(view.values.shape)[:, step // 2 :: step, step // 2 :: step]
        axes.quiver(cols, rows, *view.arrows[:, rows, cols], color="white", edgecolor="black", linewidth=0.4)


def _draw_attribution(
    axes: Axes, close_up: CloseUp, values: np.ndarray, title: str, is_heat: bool, limit: float | None = None
) -> None:
    limit = float(limit or np.abs(values).max() or 1)
    if is_heat:
        _draw_plane(axes, close_up, values / limit, title, cmap="RdPu", vmin=0, vmax=1)
    else:
        scale = AsinhNorm(limit / 6, -limit, limit)  # one strong cell must not bleach the others
        _draw_plane(axes, close_up, values, title, cmap="RdBu_r", norm=scale)


def _draw_plane(axes: Axes, close_up: CloseUp, values: np.ndarray, title: str, **scale: Any) -> Any:
    image = axes.imshow(values, interpolation="nearest", **scale)
    if close_up.counted.any() and not close_up.counted.all():
        axes.contour(close_up.counted, [0.5], colors="0.25", linewidths=0.6)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=9)
    axes.spines[:].set(visible=True, color="0.6")
    bar = axes.figure.colorbar(
        image, cax=axes.inset_axes((1.02, 0, 0.04, 1)), ticks=MaxNLocator(4), format="%g"
    )
    bar.minorticks_off()
    bar.ax.tick_params(labelsize=7, length=2)
    bar.outline.set_visible(False)
    return bar
