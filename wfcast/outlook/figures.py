"""The plots of skill by lead, and of an outlook's explanation."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from odc.geo.geobox import GeoBox

from wfcast.periods import MONTHLY, Calendar
from wfcast.products.figures import LOWERS, RAISES, figure

BASELINES = {"smoothed_climatology": "--", "climatology": ":"}
COLOURS = ("#d43d3d", "#e69f00", "#009e73", "#0072b2", "#8a1a62")


def plot_skill(
    path: Path, models: Mapping[str, Sequence[dict[str, Any]]], calendar: Calendar, note: str, simulated: bool
) -> Path:
    """`models` holds each one's scores by lead, on the same cells and periods."""
    first = next(iter(models.values()))
    places = np.arange(len(first))
    with figure(path, "Skill by lead", (9, 4.2), simulated) as page:
        skill, gain = page.subplots(1, 2)
        for number, (name, by_lead) in enumerate(models.items()):
            precision, usual = (
                _precision(by_lead),
                _precision([of["baselines"]["smoothed_climatology"] for of in by_lead]),
            )
            ends = [
                of["intervals"].get("difference_from_smoothed_climatology", [None, None]) for of in by_lead
            ]
            dodged, colour = places + 0.1 * (number - (len(models) - 1) / 2), COLOURS[number % len(COLOURS)]
            skill.plot(places, precision, marker="o", color=colour, label=name)
            gain.plot(dodged, precision - usual, "o", color=colour)
            gain.vlines(dodged, *np.array(ends, float).T, color=colour)
        for name, style in BASELINES.items():
            precision = _precision([of["baselines"][name] for of in first])
            skill.plot(
                places,
                precision,
                style,
                marker="_",
                markersize=12,
                color="0.35",
                label=name.replace("_", " "),
            )
        gain.axhline(0, linestyle="--", color="0.35")
        skill.set_ylabel("Average precision")
        gain.set_ylabel("Gain in AP, with its 95% interval")
        for axes in (skill, gain):
            unit = "months" if calendar.kind == MONTHLY else "8-day periods"
            axes.set_xticks(places, [of["lead"] for of in first])
            axes.set(xlabel=f"Lead, in {unit}", xlim=(-0.5, len(places) - 0.5))
        page.legend(loc="outside right upper")
        page.supxlabel(textwrap.fill(note, 140), fontsize=8)
    return path


def _precision(scores: Sequence[dict[str, Any]]) -> np.ndarray:
    return np.array([of["average_precision"] for of in scores], float)


@dataclass(frozen=True)
class Backdrop:
    """The attention on each global token, and outlines to find one's way by."""

    shares: np.ndarray
    grid: GeoBox
    # Where the view has values, over the same extent, and where the model's own grid burns.
    known: np.ndarray
    burned: np.ndarray
    burned_grid: GeoBox


def plot_explanation(path: Path, explanation: dict[str, Any], backdrop: Backdrop | None) -> Path:
    attention = explanation.get("attention", {})
    top = ["contributions", *(panel for panel in ("shares", "by_index") if panel in attention)]
    layout = [top, ["map"] * len(top)] if backdrop else [top]
    with figure(path, explanation["title"], (10, 7.6 if backdrop else 3.4), explanation["simulated"]) as page:
        panels = page.subplot_mosaic(layout, height_ratios=[1, 1.7][: len(layout)])  # type: ignore[arg-type]
        values = explanation["contributions"]
        _bars(
            panels["contributions"],
            values,
            "{:+.3g}",
            [RAISES if value > 0 else LOWERS for value in values.values()],
        )
        change = f"from {explanation['baseline']:.4g} as usual to {explanation['prediction']:.4g}"
        panels["contributions"].set(
            title="What moves the outlook", xlabel=f"{explanation['explained']}:\n{change}"
        )
        if attention:
            count = sum(attention["tokens"].values())
            _bars(panels["shares"], attention["shares"], "{:.0%}", "0.6")
            even = [tokens / count for tokens in attention["tokens"].values()]
            panels["shares"].plot(even, range(len(even)), "k|", markersize=30)
            panels["shares"].set(title="Attention by kind of token", xlabel="The mark is an even spread")
        if "by_index" in attention:
            _bars(panels["by_index"], attention["by_index"], "{:.2%}", "0.6")
            panels["by_index"].set_title("Attention by index")
        if backdrop:
            _attention_map(panels["map"], backdrop)
        if attention:
            page.supxlabel(
                "Attention shows where the model looks; only the first panel shows what changed its answer.",
                fontsize=8,
            )
    return path


def _bars(axes: Axes, values: Mapping[str, float], style: str, colour: str | list[str]) -> None:
    axes.barh(
        [f"{name}  {style.format(value)}" for name, value in values.items()],
        list(values.values()),
        0.6,
        color=colour,
    )
    axes.invert_yaxis()
    axes.set_xticks([])
    axes.spines[["bottom", "left"]].set_visible(False)
    axes.tick_params(left=False)
    axes.axvline(0, color="black", linewidth=0.8)


def _attention_map(axes: Axes, backdrop: Backdrop) -> None:
    def extent(grid: GeoBox) -> tuple[float, float, float, float]:
        left, bottom, right, top = grid.boundingbox
        return left, right, bottom, top

    edges = extent(backdrop.grid)
    image = axes.imshow(backdrop.shares, extent=edges, cmap="YlOrRd", vmin=0)
    outlines = [(backdrop.known, backdrop.grid, "0.3"), (backdrop.burned, backdrop.burned_grid, "#0b3c8a")]
    for mask, grid, colour in outlines:
        if mask.any() and not mask.all() and grid.crs == backdrop.grid.crs:
            axes.contour(mask, [0.5], extent=extent(grid), origin="upper", colors=colour, linewidths=0.7)
    axes.set(
        xlim=edges[:2],
        ylim=edges[2:],
        title="Attention on the global view; blue outlines the cells that burn",
    )
    axes.figure.colorbar(
        image, ax=axes, format=PercentFormatter(1), label="Share of all attention", shrink=0.8
    )
