"""Atomic writes: a reader sees the old file or the new one, never a part."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

PathLike = str | Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds. Its folder is scratch too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)


def write_text(path: Path, text: str) -> Path:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return path


def to_json(value: Any) -> str:
    return json.dumps(value, indent=2, allow_nan=False, default=str)


def write_json(path: Path, value: Any) -> Path:
    return write_text(path, to_json(value) + "\n")
