"""`doctor`: can this machine reach its source, and does the source still hold what wfcast expects?"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from wfcast.arguments import PathLike
from wfcast.cube.workspace import MANIFEST, OPEN, Workspace, workspace_path
from wfcast.errors import WfcastError
from wfcast.parallel import run_tasks
from wfcast.sources.fetch import account_settings, chosen_source
from wfcast.sources.plans import CONCURRENCY


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    finding: str


def doctor(
    *,
    workspace: PathLike | None = None,
    source: str | None = None,
    project: str | None = None,
    key_file: PathLike | None = None,
) -> list[Check]:
    """Check the credentials, then the bands and value range of one small patch of every asset.

    The source and account are the workspace's, if there is one. Nothing in it changes.
    """
    opened = Workspace.open(workspace) if (workspace_path(workspace) / MANIFEST).exists() else None
    if chosen_source(source, opened) == OPEN:
        from wfcast.sources.open.checks import service_checks

        return [_run(*check) for check in service_checks()]  # in turn: the NetCDF library is not thread-safe

    from wfcast.sources.earthengine.checks import asset_checks
    from wfcast.sources.earthengine.client import Account, connect

    account = Account(**account_settings(opened, project, key_file))
    try:
        connect(account)
    except WfcastError as error:
        return [Check("Credentials", False, str(error))]
    checks = run_tasks((partial(_run, *check) for check in asset_checks(account)), threads=CONCURRENCY)
    return [Check("Credentials", True, "signed in"), *checks]


def _run(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, True, check())
    except WfcastError as error:
        return Check(name, False, str(error))
