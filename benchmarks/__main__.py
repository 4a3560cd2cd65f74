"""Run every benchmark, or those named, and print a Markdown table of each: python -m benchmarks [NAME...]

A benchmark is a module `bench_NAME` whose `rows(scratch)` yields measured rows, under its own `HEADER` if it has one.
"""

import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

names = sys.argv[1:] or sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)
if len(names) > 1:
    # A process each: a child's peak memory starts from its parent's.
    sys.exit(max(subprocess.call([sys.executable, "-m", "benchmarks", name]) for name in names))
benchmark = import_module(f"benchmarks.bench_{names[0]}")
header = getattr(benchmark, "HEADER", ("Job", "wfcast", "Peer", "Peer's cost", "Gain"))
print(f"\n## {names[0]}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
with TemporaryDirectory() as scratch:
    for row in benchmark.rows(Path(scratch)):
        print(row, flush=True)
