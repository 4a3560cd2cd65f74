"""Running a command in a process of its own, under a fault."""

import multiprocessing
import os
import resource
import signal
import sys
from itertools import count
from pathlib import Path

from wfcast.cli import main

# A server that has done the imports forks each victim in milliseconds.
CONTEXT = multiprocessing.get_context("forkserver")
PRELOADED = """
    briefing.report clustering.analysis jobs.evaluate jobs.explain jobs.predict jobs.train products.reliability
    sources.axes sources.ingest sources.layer_files susceptibility.study
"""
CONTEXT.set_forkserver_preload(["tests.faults", "zarr", *(f"wfcast.{name}" for name in PRELOADED.split())])
CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir"}


def start(*arguments, kill_at=None, largest_file=None, memory=None):
    """`kill_at` counts changes to the file system. The output is the process's `output` file."""
    output = Path(f"output-{len(list(Path().glob('output-*')))}.txt").absolute()
    output.touch()
    process = CONTEXT.Process(
        target=_victim, args=([*map(str, arguments)], output, kill_at, largest_file, memory)
    )
    process.start()
    process.output = output
    return process


def run(*arguments, **fault):
    """The exit status and the output."""
    process = start(*arguments, **fault)
    process.join()
    return process.exitcode, process.output.read_text()


def _victim(arguments, output, kill_at, largest_file, memory):
    os.chdir(output.parent)
    sys.stdout = sys.stderr = output.open("w", buffering=1)
    changes = count()

    def watch(event, details):
        if event in CHANGES and "pycache" not in str(details[0]) and next(changes) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    if memory:
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + memory, mapped + memory))
    main(arguments)
