"""Running independent tasks with Dask, on this machine's threads or on a cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import call
from typing import Any, TypeVar

from wfcast.errors import WfcastError

Result = TypeVar("Result")

# Tasks in flight for each thread: enough to keep it busy, few enough to bound memory.
TASKS_PER_THREAD = 4
CONNECT_SECONDS = 10


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_tasks(
    tasks: Iterable[Callable[[], Result]], scheduler: str | None = None, threads: int | None = None
) -> Iterator[Result]:
    """Results in the tasks' order. Tasks are drawn lazily, so memory does not grow with their number.

    `scheduler` is a cluster's address. Without one, `threads` local threads do the work.
    """
    return _on_cluster(iter(tasks), scheduler) if scheduler else _on_threads(iter(tasks), threads or cores())


def _on_threads(tasks: Iterator[Callable[[], Result]], threads: int) -> Iterator[Result]:
    import dask.local
    import dask.threaded

    while batch := list(islice(tasks, threads * TASKS_PER_THREAD)):
        graph = {f"task-{number}": (task,) for number, task in enumerate(batch)}
        if threads == 1:
            yield from dask.local.get_sync(graph, list(graph))
        else:
            yield from dask.threaded.get(graph, list(graph), num_workers=threads)


def _on_cluster(tasks: Iterator[Callable[[], Result]], address: str) -> Iterator[Result]:
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise WfcastError(
            f"No Dask scheduler answers at {address}. Check it, or leave out --scheduler."
        ) from None
    with client:
        in_flight: deque[Any] = deque()
        room = max(sum(client.nthreads().values()), 1) * TASKS_PER_THREAD
        for task in tasks:
            in_flight.append(client.submit(call, task, pure=False))
            if len(in_flight) >= room:
                yield in_flight.popleft().result()
        while in_flight:
            yield in_flight.popleft().result()
