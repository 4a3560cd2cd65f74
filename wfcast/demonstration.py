"""`demo`: the real code, end to end, on a simulated island. It needs no network and no account."""

import logging
from pathlib import Path

from wfcast.arguments import PathLike, as_path, check_seed
from wfcast.briefing.report import report
from wfcast.clustering.analysis import hotspots
from wfcast.cube.workspace import MANIFEST, Workspace
from wfcast.errors import WfcastError
from wfcast.files import atomic
from wfcast.sources.simulation import simulate

log = logging.getLogger(__name__)


def demo(out: PathLike = "wfcast-demo", seed: int = 0) -> list[Path]:
    """Write hotspots, a forecast and a report under `out`. Return the main files; the last is a picture."""
    folder = as_path(out)
    workspace = folder / f"simulated-island-{check_seed(seed)}"
    if not (workspace / MANIFEST).exists():
        log.info("Simulating a fire season.")
        with atomic(workspace) as draft:
            simulate(draft, seed)
    elif not Workspace.open(workspace).simulated:
        raise WfcastError(f"{workspace} holds real data. Give the demo another --out.")
    log.info("Finding hotspots, forecasting, and writing the briefing.")
    found = hotspots(workspace=workspace, grid="2km")
    briefing = report(workspace=workspace, out=folder)
    cog, picture = briefing.forecasts[0].files[:2]
    return [found.paths[0], cog, briefing.path, picture]
