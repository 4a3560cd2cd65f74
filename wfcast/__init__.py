"""Operational wildfire forecasting. Every command is also a function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wfcast.errors import WfcastError

if TYPE_CHECKING:
    from wfcast.cube.summary import info
    from wfcast.cube.view import open_cube
    from wfcast.demonstration import demo
    from wfcast.forecast.evaluation import evaluate
    from wfcast.forecast.prediction import predict
    from wfcast.forecast.training import train
    from wfcast.sources.ingest import ingest

__version__ = "0.1.0"
__all__ = ["WfcastError", "demo", "evaluate", "info", "ingest", "open_cube", "predict", "train"]

# Imported on first use: torch and xarray take seconds to load.
_HOMES = {
    "demo": "demonstration",
    "doctor": "sources.doctor",
    "explain": "attribution.explanation",
    "fetch": "sources.fetch",
    "hotspots": "clustering.analysis",
    "occurrence": "susceptibility.study",
    "report": "briefing.report",
    "tree_shap": "susceptibility.tree_shap",
    "evaluate": "forecast.evaluation",
    "info": "cube.summary",
    "ingest": "sources.ingest",
    "open_cube": "cube.view",
    "predict": "forecast.prediction",
    "train": "forecast.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wfcast' has no attribute {name!r}")
    return getattr(import_module(f"wfcast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
