"""Operational wildfire forecasting. Every command is also a function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wfcast.errors import WfcastError

if TYPE_CHECKING:
    from wfcast.cube.summary import info
    from wfcast.cube.view import open_cube
    from wfcast.demonstration import demo
    from wfcast.jobs.evaluate import evaluate
    from wfcast.jobs.predict import predict
    from wfcast.jobs.train import train
    from wfcast.sources.ingest import ingest

__version__ = "0.1.0"
__all__ = ["WfcastError", "demo", "evaluate", "info", "ingest", "open_cube", "predict", "train"]

# Imported on first use: torch and xarray take seconds to load.
_HOMES = {
    "demo": "demonstration",
    "doctor": "sources.doctor",
    "explain": "jobs.explain",
    "fetch": "sources.fetch",
    "hotspots": "clustering.analysis",
    "list_models": "jobs.models",
    "occurrence": "susceptibility.study",
    "report": "briefing.report",
    "tree_shap": "susceptibility.tree_shap",
    "evaluate": "jobs.evaluate",
    "info": "cube.summary",
    "ingest": "sources.ingest",
    "open_cube": "cube.view",
    "predict": "jobs.predict",
    "train": "jobs.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wfcast' has no attribute {name!r}")
    return getattr(import_module(f"wfcast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
