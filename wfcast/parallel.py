"""Running independent tasks, on this machine's threads or on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from operator import call
from typing import Any, TypeVar

from wfcast.errors import WfcastError

Result = TypeVar("Result")

# Tasks in flight for each thread: enough to keep it busy, few enough to bound memory.
TASKS_PER_THREAD = 2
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
    if threads == 1:
        yield from map(call, tasks)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from _in_order(map(pool.submit, tasks), threads)
    finally:
        pool.shutdown(cancel_futures=True)


def _on_cluster(tasks: Iterator[Callable[[], Result]], address: str) -> Iterator[Result]:
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise WfcastError(
            f"No Dask scheduler answers at {address}. Check it, or leave out --scheduler."
        ) from None
    with client:
        futures = (client.submit(call, task, pure=False) for task in tasks)
        yield from _in_order(futures, max(sum(client.nthreads().values()), 1))


def _in_order(futures: Iterator[Any], threads: int) -> Iterator[Any]:
    """Drawing a future starts it, so the next ones run while a result is being used."""
    in_flight = deque(islice(futures, threads * TASKS_PER_THREAD))
    while in_flight:
        result = in_flight.popleft().result()
        in_flight.extend(islice(futures, 1))
        yield result
