"""Explaining all of California on 2020-09-30 from MODIS, beside Captum on the whole raster.

Both sides use the built-in model on the same workspace. Captum's time is scaled from a few passes to as
many as wfcast's method stands for: 64 coalitions (its exact call would take 4,321), the steps that reach
1%, 32 draws, or Grad-CAM's one. "Call" rows time building the inputs and attributing. "Command" rows are whole
processes, in which wfcast also writes a COG, a figure and a table, and Captum nothing. Memory is always a
whole process's peak. The last row takes a box around the lower 48 states, with 34 times the cells.
"""

import json
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measure import DATA, WFCAST, Cost, Row, process

FILES = sorted(DATA.glob("fires/test/us-2020/MODIS*"))
DATE, CREEK_FIRE = "2020-09-30", "-119.2,37.5"
PASSES = {"shapley": 64, "ig": None, "gradient-shap": 32, "gradcam": 1}


def rows(scratch: Path) -> Iterator[Row]:
    california, states, timing = scratch / "california", scratch / "states", scratch / "timing.json"
    for workspace, region in ((california, "CA"), (states, "-125,24,-66,50")):
        process(WFCAST, "ingest", *FILES, f"--region={region}", "--workspace", workspace, repeats=1)

    def command(workspace: Path, *options: str) -> Cost:
        where = "--workspace", workspace, "--out", scratch / "out"
        return process(WFCAST, "explain", "--date", DATE, *where, *options, repeats=1)

    def timed(module: str, method: str) -> tuple[Cost, list[float]]:
        cost = process(sys.executable, "-m", module, california, DATE, method, timing, repeats=1)
        return cost, json.loads(timing.read_text())

    if not find_spec("captum"):
        print("Captum is skipped: pip install captum", file=sys.stderr)
    for method, passes in PASSES.items():
        whole, (alone, (seconds, steps)) = command(california, "--method", method), timed(__name__, method)
        peer, their_call, their_process = "", None, None
        if find_spec("captum"):
            cost, (building, sampled, done) = timed("benchmarks.peers.captum_explain", method)
            scaled, peer = sampled * (passes or steps) / done, "Captum"
            their_call = Cost(building + scaled, cost.megabytes)
            their_process = Cost(cost.seconds - sampled + scaled, cost.megabytes)
        yield Row(f"`{method}`, California, call", Cost(seconds, alone.megabytes), peer, their_call)
        yield Row(f"`{method}`, California, command", whole, peer, their_process)
    yield Row("`shapley`, the Creek Fire, command", command(california, f"--at={CREEK_FIRE}"))
    yield Row("`ig`, lower 48 states, command", command(states, "--method", "ig"))


def _call(folder: str, date: str, name: str, result: str) -> None:
    from wfcast.attribution.areas import whole_region
    from wfcast.attribution.canvas import scratch_canvas
    from wfcast.attribution.explanation import area_subject
    from wfcast.attribution.methods import Method
    from wfcast.cube.workspace import Workspace
    from wfcast.days import day_number
    from wfcast.forecast.inference import Model
    from wfcast.forecast.planning import make_plan
    from wfcast.models.bundle import Bundle

    day, model, method = day_number(date), Model(Bundle.open(), "cpu"), Method(name)
    plan = make_plan(Workspace.open(folder), [model], range(day, day + 1), 1, None, True)
    model.background(plan.sensor, 1)  # loads the weights, as the peer does before its clock starts
    started = time.perf_counter()
    with scratch_canvas() as canvas:
        summary = method(area_subject(plan, day, whole_region(plan), method), canvas).summary
    Path(result).write_text(json.dumps([time.perf_counter() - started, summary.get("steps")]))


if __name__ == "__main__":
    _call(*sys.argv[1:])
