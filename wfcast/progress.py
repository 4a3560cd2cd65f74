"""Progress bars, on stderr and only at a terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the finished share, from 0 to 1."""
    if not sys.stderr.isatty():
        yield lambda _share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=1)
        yield lambda share: bar.update(task, completed=share)


def track(items: Sequence[Item], description: str) -> Iterable[Item]:
    with progress_bar(description) as show:
        for done, item in enumerate(items):
            show(done / len(items))
            yield item
