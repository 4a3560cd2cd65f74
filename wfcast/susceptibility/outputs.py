"""The files of a study, which replace an earlier study's all together."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from wfcast.files import Draft, write_json
from wfcast.products.names import OCCURRENCE_RASTER
from wfcast.susceptibility import maps, plots
from wfcast.susceptibility.against_hotspots import compare_with_hotspots
from wfcast.susceptibility.findings import Findings

METRICS_FILE = "metrics.json"
# Those that could be mistaken for an input.
OUTPUTS = (
    METRICS_FILE,
    OCCURRENCE_RASTER,
    "shap.tif",
    "dominant_driver.tif",
    "missed_hotspots.tif",
    "places.csv",
)


def write_study(folder: Path, found: Findings, metrics: dict[str, Any]) -> list[Path]:
    """`metrics` gains the comparison with hotspots, and the names of the files."""
    with Draft(folder) as draft:
        paths = _write(draft.path, found, metrics)
        earlier, same_study = _earlier_files(folder, metrics)
        # A study that is run again for one more --at keeps the waterfalls that it has.
        metrics["files"] = list(
            dict.fromkeys([*(path.name for path in paths), *(earlier if same_study else ())])
        )
        paths.append(write_json(draft.path / METRICS_FILE, metrics))
        return draft.commit(paths, () if same_study else earlier)


def _earlier_files(folder: Path, metrics: dict[str, Any]) -> tuple[list[str], bool]:
    """What remains of the study that was written here before, and whether it was this one."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        earlier = json.loads((folder / METRICS_FILE).read_text(encoding="utf-8"))
        names = sorted(path.name for path in folder.iterdir() if path.name in earlier["files"])
        return names, all(earlier[key] == metrics[key] for key in ("model", "region", "period", "shap"))
    return [], False


def _write(folder: Path, found: Findings, metrics: dict[str, Any]) -> list[Path]:
    subject, fitted, simulated = found.subject, found.fitted, found.simulated
    paths = maps.write_probability(folder, found) + maps.write_shap(folder, found)
    paths += [plots.plot_beeswarm(folder, found), plots.plot_dependence(folder, found)]
    paths += [plots.plot_waterfall(folder, place, simulated) for place in metrics["at"]]
    if subject.labelled.any():
        score = fitted.score[subject.labelled] if fitted.held_out is None else fitted.held_out
        comparison = compare_with_hotspots(subject, score)
        metrics["hotspots"] = comparison.metrics
        paths += maps.write_missed_hotspots(folder, found, comparison)
        paths.append(plots.plot_confusion(folder, comparison.metrics["confusion"], simulated))
    if fitted.held_out is not None:
        paths.append(plots.plot_importance(folder, metrics["importance"], simulated))
        paths += [plots.plot_validation(folder, metrics, simulated), fitted.model.save(folder)]
    return paths + maps.write_places(folder, found)
