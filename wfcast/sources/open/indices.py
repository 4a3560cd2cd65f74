"""NOAA's monthly climate indices, kept as the files that its Physical Sciences Laboratory publishes."""

import re
from functools import partial

from wfcast.cube.ledger import Ledger
from wfcast.cube.workspace import Workspace
from wfcast.days import today
from wfcast.errors import WfcastError
from wfcast.files import atomic
from wfcast.sources.open.services import address, download, excerpt
from wfcast.sources.plans import Delivery, Job

INDICES = ("censo", "ea", "epo", "gmsst", "nao", "nina34.anom", "pdo", "pna", "soi", "wp")
FILE_BYTES = 8000


def index_jobs(workspace: Workspace, ledger: Ledger) -> list[Job]:
    """Their history gets revised, so a file is good for the day on which it was fetched."""
    return [
        Job(
            "NOAA climate indices",
            1,
            FILE_BYTES,
            partial(download, index_url(name)),
            partial(_store, workspace, name),
        )
        for name in INDICES
        if ledger.stamp(f"index {name}", None) != str(today())
    ]


def index_url(name: str) -> str:
    return address(f"https://psl.noaa.gov/data/correlation/{name}.data")


def last_year(name: str, content: bytes) -> int:
    """The year in which the file ends, once it is seen to be an index and to reach that year."""
    years = re.match(rb"\s*\d{4}\s+(\d{4})\s", content)
    if not years or not re.search(rb"\n\s*" + years[1] + rb"\s", content):
        raise WfcastError(f"The answer for {name} is no whole index, but {excerpt(content)}.")
    return int(years[1])


def _store(workspace: Workspace, name: str, content: bytes) -> Delivery:
    last_year(name, content)
    with atomic(workspace.path / "indices" / f"{name}.data") as draft:
        draft.write_bytes(content)
    return Delivery({(f"index {name}", None): str(today())})
