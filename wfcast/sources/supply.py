"""How a command gets the days and layers that it needs from the workspace's source."""

from collections.abc import Sequence

from wfcast.cube.workspace import Workspace
from wfcast.days import describe


def ensure(
    workspace: Workspace,
    days: range | None,
    *,
    sensors: Sequence[str] = (),
    layers: Sequence[str] = (),
    offline: bool = False,
) -> None:
    """Fetch what is missing of these sensors' fires and these layers. The user's own files have no more.

    Without `days`, the latest ones are meant.
    """


def default_period(workspace: Workspace) -> range | None:
    """The whole recent years that an analysis of a remote source covers; None means all that is stored."""
    return None


def how_to_get(workspace: Workspace, days: range) -> str:
    return f"Ingest a file that covers all of {describe(days)}."
