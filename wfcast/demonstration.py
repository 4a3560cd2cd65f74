"""`demo`: the real code, end to end, on a simulated island. It needs no network and no account."""

import logging
from pathlib import Path

from wfcast.cube.workspace import MANIFEST, Workspace
from wfcast.errors import WfcastError
from wfcast.files import PathLike, atomic
from wfcast.jobs.predict import predict
from wfcast.sources.simulation import simulate

log = logging.getLogger(__name__)


def demo(out: PathLike = "wfcast-demo", seed: int = 0) -> list[Path]:
    """Write a forecast under `out`, and return the files. The last is a picture."""
    folder = Path(out).expanduser()
    workspace = folder / f"simulated-island-{seed}"
    if not (workspace / MANIFEST).exists():
        log.info("Simulating a fire season.")
        with atomic(workspace) as draft:
            simulate(draft, seed)
    elif not Workspace.open(workspace).simulated:
        raise WfcastError(f"{workspace} holds real data. Give the demo another --out.")
    (forecast,) = predict(workspace=workspace, out=folder)
    return sorted(forecast.files, key=lambda file: file.suffix == ".png")
