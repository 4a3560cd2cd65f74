"""Atomic writes: a reader sees the old file or the new one, never a part."""

import errno
import hashlib
import json
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wfcast.errors import WfcastError

SCRATCH = ".writing-"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic(path: Path, *failures: type[Exception]) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds. Its folder is scratch too.

    `failures` are what a library raises, in place of OSError, when it cannot write.
    """
    with _scratch_in(path.parent) as folder:
        draft = Path(folder, path.name)
        try:
            yield draft
        except Exception as error:
            if isinstance(error, failures) or getattr(error, "errno", None) in NO_ROOM:
                reason = error.__cause__ or error
                raise OSError(f"{path.name} could not be written. Is the disk full? ({reason})") from None
            raise
        draft.replace(path)


class Draft:
    """Files that belong together. They are written aside, and replace those in `folder` only once all are whole."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._scratch = folder, _scratch_in(folder)
        self.path = Path(self._scratch.name)

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def commit(self, written: Iterable[Path], outdated: Iterable[str] = ()) -> list[Path]:
        """Move the files into place, and return them. The `outdated` names go, unless they are replaced."""
        names = [path.name for path in written]
        for name in set(outdated).difference(names):
            (self.folder / name).unlink(missing_ok=True)
        return [(self.path / name).replace(self.folder / name) for name in names]


def refuse_overwriting(inputs: Iterable[Path], folder: Path, names: Iterable[str]) -> None:
    written = {(folder / name).resolve() for name in names}
    if clash := next((path for path in inputs if path.resolve() in written), None):
        raise WfcastError(f"The result would replace {clash}. Choose another folder with --out.")


def _scratch_in(folder: Path) -> TemporaryDirectory[str]:
    folder.mkdir(parents=True, exist_ok=True)
    _sweep(folder.absolute())
    return TemporaryDirectory(dir=folder, prefix=SCRATCH)


@lru_cache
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
