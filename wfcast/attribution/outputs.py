"""The files of an explanation."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wfcast.attribution.methods import Findings
from wfcast.attribution.picture import CloseUp
from wfcast.attribution.subject import Subject
from wfcast.attribution.table import TITLES, positive_ratios, ranked_rows
from wfcast.attribution.views import View
from wfcast.files import write_json
from wfcast.geo.grids import Cells, chunk_slices, window
from wfcast.products.cog import TILE, Band, Block, write_cog

HOW_TO_READ = {
    "shapley": "Each map shows how much an input adds to the probability of each cell.",
    "gradient-shap": "Each map shows how much the input at each cell adds to the expected burning cells.",
    "ig": "Each map shows how much the input at each cell adds to the expected burning cells.",
    "gradcam": "The maps show where the network's channels speak for fire. They do not add up to the forecast.",
}


def write_maps(
    path: Path, subject: Subject, findings: Findings, explanation: dict[str, Any], tags: dict[str, Any]
) -> Path:
    """Cells that are neither explained nor bear on the explained ones are nodata."""

    def blocks() -> Iterator[Block]:
        for cells in chunk_slices(subject.grid.shape.yx, TILE):
            values = findings.read(cells)
            if (defined := subject.counted(subject.grid[cells]) | values.any(axis=0)).any():
                yield cells, np.where(defined, values, np.float32("nan"))

    tags = tags | {key: explanation[key] for key in ("title", "method", "baseline_meaning", "simulated")}
    tags["meaning"] = HOW_TO_READ[explanation["method"]]
    return write_cog(path, subject.grid, [Band(name, "strongest") for name in findings.bands], blocks(), tags)


def close_up(
    subject: Subject,
    findings: Findings,
    cells: Cells,
    caption: str,
    forecast: np.ndarray,
    views: dict[str, View],
) -> CloseUp:
    values, corner = findings.read(cells), (cells[0].start, cells[1].start)
    groups = {name: findings.beside.get(name, name) for name in findings.bands}
    return CloseUp(
        corner,
        caption,
        forecast,
        subject.counted(window(subject.grid, *corner, *forecast.shape)),
        dict(zip(findings.bands, values, strict=True)),
        {name: (group, views[group]) for name, group in groups.items() if group in views},
        values[0] if findings.beside else values.sum(axis=0),
    )


def describe(
    method: str, what: str, summary: dict[str, Any], baseline: str, model: str, simulated: bool
) -> dict[str, Any]:
    """The numbers of an explanation with what they mean."""
    if method == "ig":
        summary = summary | {
            "positive_contribution_ratio": positive_ratios(summary["contributions"]),
            "input_positive_contribution_ratio": positive_ratios(summary.get("inputs", {})),
        }
    return {
        "title": f"{TITLES[method]} for {what}",
        "method": method,
        **summary,
        "baseline_meaning": baseline,
        "notes": [
            f"{HOW_TO_READ[method]} Baseline: {baseline}",
            f"{model} This is what moves the model, which is not proof of what moves the fire.",
        ],
        "simulated": simulated,
    }


def write_summary(stem: Path, explanation: dict[str, Any], files: list[Path]) -> dict[str, Any]:
    """Add the table, and last of all explanation.json, which names the other files."""
    import pandas as pd

    from wfcast.products.tables import write_csv

    table = write_csv(stem.with_name(f"{stem.name}.csv"), pd.DataFrame(ranked_rows(explanation)))
    summary = stem.with_name("explanation.json")
    explanation = explanation | {"files": [str(path) for path in (summary, *files, table)]}
    write_json(summary, explanation)
    return explanation
