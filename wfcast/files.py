"""Atomic writes: a reader sees the old file or the new one, never a part."""

import hashlib
import json
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wfcast.errors import WfcastError

SCRATCH = ".writing-"


@contextmanager
def atomic(path: Path, *failures: type[Exception]) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds. Its folder is scratch too.

    `failures` are what a library raises, in place of OSError, when it cannot write.
    """
    if re.fullmatch(r"\w\w+:", path.parts[0]):  # what is left of s3:// in a Path
        raise WfcastError(
            f"{path.parts[0]}// is no folder. Write to a local one, and copy it with `wfcast publish`."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep(path.parent.absolute())
    with TemporaryDirectory(dir=path.parent, prefix=SCRATCH) as folder:
        draft = Path(folder, path.name)
        try:
            yield draft
        except failures as error:
            raise OSError(
                f"{path} could not be written. Is the disk full? ({error.__cause__ or error})"
            ) from None
        draft.replace(path)


@cache
def _sweep(folder: Path) -> None:
    """Remove what killed processes left. No write takes a day."""
    for scratch in folder.glob(f"{SCRATCH}*"):
        with suppress(OSError):
            if time.time() - scratch.stat().st_mtime > 86_400:
                shutil.rmtree(scratch)


def is_scratch(path: Path) -> bool:
    """Whether the path lies in a write that is under way, or that a killed process left."""
    return any(part.startswith(SCRATCH) for part in path.parts)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: Path, text: str) -> Path:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return path


def to_json(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False, default=str)


def write_json(path: Path, value: Any) -> Path:
    return write_text(path, to_json(value) + "\n")
