"""The files of an evaluation: its scores, and a plot of how often fire came, against how often it was forecast."""

import textwrap
from pathlib import Path
from typing import Any

from matplotlib.ticker import PercentFormatter

from wfcast.files import write_json
from wfcast.products.figures import figure


def write_evaluation(folder: Path, evaluation: dict[str, Any], *figures: Path) -> dict[str, Any]:
    """Add the plot to any other figures, and last of all evaluation.json, which names them."""
    files = [folder / "evaluation.json", *figures, _plot_reliability(folder / "reliability.png", evaluation)]
    evaluation = evaluation | {"files": list(map(str, files))}
    write_json(files[0], evaluation)
    return evaluation


def _plot_reliability(path: Path, evaluation: dict[str, Any]) -> Path:
    classes = evaluation["reliability"]
    forecast, observed, cells = (
        [entry[key] for entry in classes] for key in ("forecast", "observed", "cells")
    )
    with figure(path, "Reliability", (8.5, 4.6), evaluation["simulated"]) as page:
        curve, sizes = page.subplots(1, 2, width_ratios=(1.1, 1))
        curve.plot([0, 1], [0, 1], color="0.6", linestyle="--", label="perfect")
        curve.plot(forecast, observed, color="#d43d3d", marker="o", label="model")
        curve.set(xlabel="Forecast probability", ylabel="Share of cells with fire", aspect="equal")
        curve.legend()
        for axis in (curve.xaxis, curve.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        rows = [
            [
                f"{entry['from'] * 100:g}–{entry['to'] * 100:g}%",
                f"{count:,}",
                f"{mean * 100:.3g}%",
                f"{share * 100:.3g}%",
            ]
            for entry, count, mean, share in zip(classes, cells, forecast, observed, strict=True)
        ]
        sizes.table(
            rows, colLabels=["Class", "Cells", "Forecast", "Burned"], loc="center", edges="horizontal"
        ).scale(1, 1.5)
        sizes.set_axis_off()
        page.supxlabel(textwrap.fill(evaluation["title"], 120), fontsize=8)
    return path
