"""Operational wildfire forecasting. Every command is also a function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wfcast.errors import WfcastError

if TYPE_CHECKING:
    from wfcast.briefing.report import report as report
    from wfcast.clustering.analysis import hotspots as hotspots
    from wfcast.cube.summary import info as info
    from wfcast.cube.view import open_cube as open_cube
    from wfcast.demonstration import demo as demo
    from wfcast.jobs.evaluate import evaluate as evaluate
    from wfcast.jobs.explain import explain as explain
    from wfcast.jobs.models import list_models as list_models
    from wfcast.jobs.predict import predict as predict
    from wfcast.jobs.train import train as train
    from wfcast.products.publishing import publish as publish
    from wfcast.sources.doctor import doctor as doctor
    from wfcast.sources.fetch import fetch as fetch
    from wfcast.sources.ingest import ingest as ingest
    from wfcast.susceptibility.study import occurrence as occurrence
    from wfcast.susceptibility.tree_shap import tree_shap as tree_shap

__version__ = "0.2.0"

# Imported on first use: torch and xarray take seconds to load.
_HOMES = {
    "demo": "demonstration",
    "doctor": "sources.doctor",
    "evaluate": "jobs.evaluate",
    "explain": "jobs.explain",
    "fetch": "sources.fetch",
    "hotspots": "clustering.analysis",
    "info": "cube.summary",
    "ingest": "sources.ingest",
    "list_models": "jobs.models",
    "occurrence": "susceptibility.study",
    "open_cube": "cube.view",
    "predict": "jobs.predict",
    "publish": "products.publishing",
    "report": "briefing.report",
    "train": "jobs.train",
    "tree_shap": "susceptibility.tree_shap",
}
__all__ = ["WfcastError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wfcast' has no attribute {name!r}")
    return getattr(import_module(f"wfcast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
