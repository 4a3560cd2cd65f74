"""Timing whole processes and single calls, and the rows that benchmarks report."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile

DATA = Path(os.environ.get("WFCAST_TEST_DATA", Path(__file__).parents[2] / "shared/data")).resolve()
WFCAST = Path(sys.executable).with_name("wfcast")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float | None = None

    def __str__(self) -> str:
        memory = f", {self.megabytes:,.0f} MB" if self.megabytes else ""
        return f"{self.seconds:{',.0f' if self.seconds >= 100 else '.3g'}} s{memory}"


@dataclass(frozen=True)
class Row:
    job: str
    ours: Cost
    peer: str = ""
    theirs: Cost | None = None

    def __str__(self) -> str:
        gain = f"{self.theirs.seconds / self.ours.seconds:.1f}×" if self.theirs else ""
        return f"| {self.job} | {self.ours} | {self.peer} | {self.theirs or ''} | {gain} |"


def process(*command: object, repeats: int = 3, env: dict[str, str] | None = None) -> Cost:
    """The median wall time and the highest peak memory of a command, start-up included."""
    runs = [_run_once([str(part) for part in command], env or {}) for _ in range(repeats)]
    return Cost(median(seconds for seconds, _ in runs), max(megabytes for _, megabytes in runs))


def _run_once(command: list[str], env: dict[str, str]) -> tuple[float, float]:
    with TemporaryFile() as output:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | env)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            output.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{output.read().decode()[-2000:]}")
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def call(function: Callable[[], object], repeats: int = 3, warm_up: bool = True) -> Cost:
    """The median wall time of a call in this process."""
    times = []
    for _ in range(repeats + warm_up):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return Cost(median(times[warm_up:]))
