"""Scoring on a public benchmark: on whole tiles, and on the centre crops that some papers report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from affine import Affine
from odc.geo.geobox import GeoBox

from wfcast.cube.coverage import Coverage, Span, Status
from wfcast.cube.detections import Detections, FireHistory
from wfcast.cube.sensors import MODIS, SATELLITES
from wfcast.errors import WfcastError
from wfcast.features.fire import fire_planes
from wfcast.features.published import BENCHMARKS, PublishedRecipe
from wfcast.files import write_json
from wfcast.forecast import scores
from wfcast.forecast.baselines import baselines
from wfcast.forecast.calibration import probabilities, tallies_of
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.inference import Model, arithmetic
from wfcast.forecast.map_sample import Outcomes, run_network
from wfcast.forecast.tallies import MODEL, Tallies
from wfcast.geo.grids import cell_centres, footprint
from wfcast.models.forecaster import EXTRA_SATELLITES, RECENT_FIRE, Forecaster, within_reach
from wfcast.models.windows import STEP, WINDOW
from wfcast.sources.spread_benchmarks import NDWS, BenchmarkFolder, Sample

BATCH_CELLS = 2**16


def padded(
    planes: np.ndarray, label: np.ndarray, step: int, centred: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Both with sides that are multiples of `step`; if `centred`, odd multiples. The padding has no label."""
    counts = [-(-max(side, WINDOW) // step) for side in label.shape]
    extra = [(count | centred) * step - side for count, side in zip(counts, label.shape, strict=True)]
    margins = [(more // 2, more - more // 2) for more in extra]
    if not any(extra):
        return planes, label
    return np.pad(planes, [(0, 0), *margins]), np.pad(label, margins, constant_values=np.nan)


def tile_outcomes(
    forecaster: Forecaster, planes: np.ndarray, labels: np.ndarray, groups: np.ndarray, cell_metres: float
) -> Outcomes:
    """Of a batch of tiles, whose recent fire is yesterday's. A benchmark's own model is scored on every cell."""
    fire = planes[:, RECENT_FIRE] > 0
    return Outcomes.where_known(
        logit=run_network(forecaster, planes)[:, 0],
        extra_satellites=planes[:, EXTRA_SATELLITES],
        in_reach=within_reach(torch.from_numpy(fire), forecaster.reach).numpy() | bool(forecaster.withheld),
        **baselines(fire, cell_metres),
        fire=labels,
        weight=np.ones(1, np.float32),
        block=groups[:, None, None],
    )


def score_benchmark(
    models: Sequence[Model], folder: BenchmarkFolder, test: str | None, out: Path
) -> dict[str, Any]:
    from wfcast.products.reliability import plot_reliability

    benchmark, cards = BENCHMARKS[folder.benchmark], [model.card for model in models]
    for card in cards:
        check_fit(card, folder.benchmark)
    seen = {part for card in cards for part in card.training.get("parts", [])}
    unseen = (
        "test" if folder.benchmark == NDWS else ",".join(part for part in folder.parts if part not in seen)
    )
    parts = folder.named(test or unseen or ",".join(folder.parts))

    totals: dict[str, Tallies] = {}
    uncalibrated: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, scores.BINS)))
    samples = 0
    for batch in _batches(folder.samples(parts)):
        samples += len(batch)
        for view, shown in (("whole", batch), ("centre", list(map(_centre, batch)))):
            forecast, cells = _forecast(models, shown, benchmark.sensor)
            if len(forecast):
                found = tallies_of({MODEL: forecast}, cells)
                uncalibrated[view] += scores.tally(cells.raw_probability, cells.fire)
                totals[view] = totals[view].add(found) if view in totals else found
    if len(totals) < 2:
        raise WfcastError(
            f"The {', '.join(parts)} files of {folder.path} hold no labelled sample. Check --test."
        )

    chosen = [card.thresholds[benchmark.sensor] for card in cards]
    thresholds = {name: float(np.mean([of[name][0] for of in chosen])) for name in (MODEL, "blur")}
    whole, centre = (totals[view].summary(thresholds | {"persistence": 0.5}) for view in ("whole", "centre"))
    label = " + ".join(model.bundle.label for model in models)
    title = f"{label} on {folder.benchmark}, {', '.join(parts)}: {samples:,} whole tiles"
    if reused := sorted(seen.intersection(parts)):
        title += f". NOT AN INDEPENDENT TEST: {', '.join(reused)} trained or tuned the model"
    simulated = any(card.simulated for card in cards)
    result = {
        "title": f"SIMULATED DATA: {title}" if simulated else title,
        "model": label,
        "benchmark": folder.benchmark,
        "parts": parts,
        "parts_seen_in_training": reused,
        "samples": samples,
        "simulated": simulated,
        **whole,
        "centre_crops": centre,
    }
    if len(models) == 1 and cards[0].benchmark:
        for view, summary in (("whole", result), ("centre", centre)):
            summary["at_even_odds"] = _at_even_odds(uncalibrated[view])
    files = [out / "evaluation.json", plot_reliability(out / "reliability.png", result)]
    result["files"] = list(map(str, files))
    write_json(files[0], result)
    return result


def check_fit(card: SpreadCard, benchmark: str) -> None:
    needs_fire_alone = not (card.benchmark or card.layers) and MODIS in card.sensors
    on_a_mask = needs_fire_alone and benchmark == NDWS and card.cell_metres == BENCHMARKS[NDWS].cell_metres
    if card.benchmark != benchmark and not on_a_mask:
        raise WfcastError(
            f"{benchmark} does not hold the inputs of the model {card.name}. Train one with this --data."
        )


def _batches(samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    for (height, width), alike in groupby(samples, lambda sample: sample.label.shape):
        while batch := list(islice(alike, max(BATCH_CELLS // (height * width), 1))):
            yield batch


def _centre(sample: Sample) -> Sample:
    starts = [max(side - WINDOW, 0) // 2 for side in sample.label.shape]
    middle = tuple(slice(start, start + WINDOW) for start in starts)
    return replace(
        sample, raw={key: plane[middle] for key, plane in sample.raw.items()}, label=sample.label[middle]
    )


def _forecast(models: Sequence[Model], batch: list[Sample], sensor: str) -> tuple[np.ndarray, Outcomes]:
    """The models' mean probability in the labelled cells, and the last one's outcomes there."""
    groups, forecasts = np.array([sample.group for sample in batch]), []
    for model in models:
        recipe, forecaster = model.card.recipe, model.forecaster
        encode = recipe.encode if isinstance(recipe, PublishedRecipe) else one_day_of_history
        planes, labels = map(
            np.stack, zip(*(padded(encode(of.raw), of.label, STEP) for of in batch), strict=True)
        )
        with arithmetic(forecaster.background.device, model.precision):
            cells = tile_outcomes(forecaster, planes, labels, groups, model.card.cell_metres)
        forecasts.append(probabilities(forecaster, sensor, 0, cells))
    return np.mean(forecasts, axis=0), cells


def one_day_of_history(raw: dict[str, np.ndarray]) -> np.ndarray:
    """A fire-history model's inputs, from a tile's mask of what Terra saw."""
    mask, cell = raw[BENCHMARKS[NDWS].fire] > 0, BENCHMARKS[NDWS].cell_metres
    grid = GeoBox(mask.shape, Affine.scale(cell, -cell), None)
    x, y = (axis[mask] for axis in cell_centres(grid))
    blank, terra = np.full(len(x), np.nan, np.float32), np.full(len(x), SATELLITES.index("Terra"))
    detections = Detections(np.zeros(len(x), np.int32), x, y, blank, blank, blank, blank, terra)
    looked = Coverage([Span(MODIS, "Terra", range(1), footprint(grid), Status.COMPLETE, NDWS)])
    return fire_planes(FireHistory(MODIS, detections, looked), 1, grid)


def _at_even_odds(uncalibrated: np.ndarray) -> dict[str, float | None]:
    """The papers call fire where the network's own output, before any calibration, passes one half."""
    called = scores.threshold_scores(**scores.confusion(uncalibrated, 0.5))
    return {name: scores.reported(value) for name, value in called.items()}
