"""`publish`: a folder of outputs, with its STAC catalogue, to object storage or anywhere else fsspec reaches."""

import json
import mimetypes
import re
from pathlib import Path
from typing import Any

import fsspec

from wfcast.arguments import PathLike, as_path
from wfcast.errors import WfcastError
from wfcast.files import atomic, is_scratch, sha256_of
from wfcast.products.stac import write_catalogue

# Kept at the destination: the hash of each file that is there.
RECORD = ".published.json"


def publish(folder: PathLike, destination: PathLike) -> list[str]:
    """Catalogue the forecasts under `folder`, copy what has changed, and return those files' names.

    Nothing at the destination is deleted. Credentials come from the environment, as fsspec's back end reads them.
    """
    source = as_path(folder)
    if not source.is_dir():
        raise WfcastError(f"There is no folder {source} to publish.")
    if "://" not in str(destination) and source.resolve() in as_path(destination).resolve().parents:
        raise WfcastError(
            f"{destination} lies in {source}, and would be published into itself. Choose another."
        )
    catalogue = write_catalogue(source, "Forecasts of fire probability")
    files = [
        path for path in sorted(source.rglob("*")) if path.is_file() and _is_output(path.relative_to(source))
    ]
    # What points to other files goes after them, so a reader never follows a link to nothing.
    files.sort(key=lambda path: (path == catalogue, path.suffix == ".json"))
    hashes = {path.relative_to(source).as_posix(): sha256_of(path) for path in files}
    try:
        store, root = fsspec.url_to_fs(str(destination), skip_instance_cache=True, use_listings_cache=False)
        root = root.rstrip("/")
        record = f"{root}/{RECORD}"
        before = json.loads(store.cat_file(record)) if store.exists(record) else {}
        there = set(store.find(root)) if before else set()
        changed = [
            name
            for name, digest in hashes.items()
            if before.get(name) != digest or f"{root}/{name}" not in there
        ]
        for name in changed:
            _put(store, f"{root}/{name}", (source / name).read_bytes())
        _put(store, record, json.dumps(before | hashes).encode())
    except Exception as error:  # each back end has errors of its own
        reason = f"Nothing more was published to {destination}: {error}"
        raise WfcastError(
            re.sub(r"(?<=://)[^/\s]*@|\?[^\s:]*=\S*", "", reason)
        ) from None  # URLs may hold secrets
    return changed


def _is_output(path: Path) -> bool:
    return not is_scratch(path) and not path.name.startswith(".")


def _put(store: Any, path: str, content: bytes) -> None:
    if "file" in store.protocol:
        with atomic(Path(path)) as draft:
            draft.write_bytes(content)
    elif "s3" in store.protocol:
        # Without its type, a browser would download the report and not show it.
        store.pipe_file(
            path, content, ContentType=mimetypes.guess_type(path)[0] or "application/octet-stream"
        )
    else:
        store.makedirs(path.rpartition("/")[0], exist_ok=True)
        store.pipe_file(path, content)
