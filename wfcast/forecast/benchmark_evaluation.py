"""Scoring on a public benchmark: on whole tiles, and on the centre crops that some papers report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from wfcast.errors import WfcastError
from wfcast.features.published import BENCHMARKS
from wfcast.forecast import scores
from wfcast.forecast.benchmark_tiles import check_fit, inputs_of, padded, tile_outcomes
from wfcast.forecast.calibration import probabilities, tallies_of
from wfcast.forecast.inference import Model, arithmetic
from wfcast.forecast.map_sample import Outcomes
from wfcast.forecast.tallies import MODEL, Tallies
from wfcast.marks import marked
from wfcast.models.windows import STEP, WINDOW
from wfcast.sources.spread_benchmarks import NDWS, BenchmarkFolder, Sample

BATCH_CELLS = 2**16


def score_benchmark(
    models: Sequence[Model], folder: BenchmarkFolder, test: str | None, out: Path
) -> dict[str, Any]:
    from wfcast.products.reliability import write_evaluation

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
        "title": marked(title, simulated),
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
    return write_evaluation(out, result)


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
        forecaster = model.forecaster
        planes, labels = map(
            np.stack, zip(*(padded(inputs_of(model.card, of), of.label, STEP) for of in batch), strict=True)
        )
        with arithmetic(forecaster.background.device, model.precision):
            cells = tile_outcomes(forecaster, planes, labels, groups, model.card.cell_metres)
        forecasts.append(probabilities(forecaster, sensor, 0, cells))
    return np.mean(forecasts, axis=0), cells


def _at_even_odds(uncalibrated: np.ndarray) -> dict[str, float | None]:
    """The papers call fire where the network's own output, before any calibration, passes one half."""
    called = scores.threshold_scores(**scores.confusion(uncalibrated, 0.5))
    return {name: scores.reported(value) for name, value in called.items()}
