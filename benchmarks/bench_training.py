"""Training and prediction with every architecture, beside the plain PyTorch of peers/stock_training.py.

Training: the same network, the same TFRecord file of 256 made-up tiles, and the same batches of random
32×32 crops: 128, or 64 for networks of over a million parameters. The time is that of a step, loading
included, as the median of those after the first. wfcast parses the file once and not in every epoch,
which has a row of its own. Prediction: 128×128 cells with their surroundings, in float32, from
detections to probabilities. With fire everywhere the tiler can skip nothing, which is its worst case.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch
from affine import Affine
from odc.geo.geobox import GeoBox

from benchmarks.measure import WFCAST, Cost, Row, call, process
from benchmarks.peers import stock_training
from tests.benchmark_files import made_up_tiles, write_ndws
from wfcast.cube.coverage import Coverage, Span, Status
from wfcast.cube.detections import Detections, FireHistory
from wfcast.cube.layers import LayerStore
from wfcast.features.published import BENCHMARKS, PublishedRecipe
from wfcast.features.recipe import Evidence, Recipe, build_inputs
from wfcast.forecast.benchmark_tiles import Tiles
from wfcast.forecast.benchmark_training import published_loss
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.fitting import Fitting, Lesson, Schedule
from wfcast.forecast.inference import Model
from wfcast.geo.grids import footprint
from wfcast.models.architectures import ARCHITECTURES
from wfcast.models.bundle import save_bundle
from wfcast.models.devices import place
from wfcast.models.forecaster import Forecaster
from wfcast.sources.spread_benchmarks import NDWS, BenchmarkFolder

GRID = GeoBox((128, 128), Affine(1000, 0, 0, 0, -1000, 0), "EPSG:5070")


class EnoughSteps(Exception):
    pass


def step_time(train: Callable[[Callable[[], None]], object], steps: int) -> Cost:
    starts = []

    def on_step() -> None:
        starts.append(time.perf_counter())
        if len(starts) > steps + 1:
            raise EnoughSteps

    with suppress(EnoughSteps):
        train(on_step)
    return Cost(float(np.median(np.diff(starts)[1:])))


def training_row(name: str, tiles: Tiles, file: Path) -> Row:
    plain = Forecaster(name, 12, 1, 16)
    size, steps = (64, 1) if sum(weight.numel() for weight in plain.parameters()) > 1e6 else (128, 5)

    def ours(on_step: Callable[[], None]) -> None:
        lesson = Lesson(tiles.crops, lambda *batch: on_step() or published_loss(*batch, 3), {})
        forecaster = place(Forecaster(name, 15, 1, 16, withheld=3), torch.device("cpu"))
        Fitting(forecaster, lesson, Schedule(batch_size=size), file.with_name("unused")).run(None)

    theirs = partial(stock_training.train, plain, file, size)
    return Row(
        f"Train {name}, {size} samples",
        step_time(ours, steps),
        "DataLoader, float32",
        step_time(theirs, steps),
    )


def evidence(fires: int, scratch: Path) -> Evidence:
    x, y = np.random.default_rng(0).uniform(0, 128_000, (2, fires))
    ones = np.ones(fires, np.float32)
    detections = Detections(np.zeros(fires, np.int32), x, -y, ones, ones, ones, ones, np.zeros(fires, int))
    looked = Span("modis", "Terra", range(1), footprint(GRID.pad(64)), Status.COMPLETE, "made up")
    return Evidence(FireHistory("modis", detections, Coverage([looked])), LayerStore(scratch))


def prediction_rows(name: str, scratch: Path) -> Iterator[Row]:
    card = SpreadCard.for_recipe(
        Recipe(), name=name, architecture=name, leads=1, cell_metres=1000.0, sensors=["modis"]
    )
    plain = card.build().eval()
    model = Model(save_bundle(scratch / "model", plain, card), "cpu")
    one, many = evidence(1, scratch), evidence(500, scratch)
    model.forecast(one, 1, 1, GRID)  # loads the weights
    theirs = call(
        lambda: stock_training.slide(plain, build_inputs(Recipe(), many, 1, GRID.pad(16))), repeats=1
    )
    for fires, label in ((one, "one fire"), (many, "fire everywhere")):
        ours = call(partial(model.forecast, fires, 1, 1, GRID), repeats=1)
        yield Row(f"Predict with {name}, {label}", ours, "sliding windows", theirs)


def rows(scratch: Path) -> Iterator[Row]:
    made_up = made_up_tiles(32)
    folder = BenchmarkFolder.open(write_ndws(scratch / "ndws", {"train": made_up * 8, "eval": made_up[:8]}))
    (file,), recipe = folder.parts["train"], PublishedRecipe.of(NDWS, list(BENCHMARKS[NDWS].features))

    def read() -> Tiles:
        return Tiles.of(folder.samples(["train"]), recipe, "training")

    # First, since a child's peak memory starts from its parent's.
    command = WFCAST, "train", "--data", folder.path, "--epochs", 1, "--out", scratch / "trained"
    yield Row("`wfcast train --data`, 1,280 samples", process(*command, repeats=1))
    records = stock_training.Records(file)
    one_epoch = call(lambda: [records[index] for index in range(len(records))], repeats=1)
    yield Row("Read 256 TFRecords, once", call(read, repeats=1), "protobuf, in every epoch", one_epoch)
    for name in ARCHITECTURES:
        if name != "boosted-trees":
            yield training_row(name, read(), file)
    for name in ARCHITECTURES:
        yield from prediction_rows(name, scratch)
