"""Explaining a model on a public benchmark: one sample, or the mean over many."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from affine import Affine
from odc.geo.geobox import GeoBox

from wfcast.attribution.canvas import scratch_canvas
from wfcast.attribution.groups import group_names, recipe_grouping
from wfcast.attribution.methods import Method
from wfcast.attribution.outputs import close_up, describe, write_maps, write_summary
from wfcast.attribution.picture import draw_explanation, draw_ranking
from wfcast.attribution.scene import Scene
from wfcast.attribution.staging import stage
from wfcast.attribution.subject import Subject, ranked
from wfcast.attribution.views import View, recipe_views
from wfcast.errors import WfcastError
from wfcast.features.published import BENCHMARKS, PublishedRecipe
from wfcast.forecast.benchmark_tiles import check_fit, inputs_of, padded
from wfcast.forecast.inference import Model
from wfcast.geo.cells import cells_inside
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import footprint
from wfcast.models.forecaster import RECENT_FIRE, within_reach
from wfcast.models.windows import STEP
from wfcast.progress import track
from wfcast.sources.spread_benchmarks import BenchmarkFolder, Sample

DEFAULT_LIMIT = 100
# Samples come without a place on the Earth.
NOWHERE = 'LOCAL_CS["Benchmark sample",UNIT["metre",1]]'


@dataclass(frozen=True)
class Staged:
    """A whole sample, as `evaluate` runs it."""

    member: int
    corner: tuple[int, int]
    staged: Scene

    @property
    def baseline(self) -> float:
        return float(np.broadcast_to(self.staged.at_baseline, int(self.staged.counted.sum())).sum())

    def ready(self) -> "Staged":
        return self

    def scene(self) -> Scene:
        return self.staged


@dataclass(frozen=True)
class Study:
    models: Sequence[Model]
    method: Method
    folder: BenchmarkFolder
    parts: list[str]
    # Raw values at one random cell of each of many samples, as a row of cells.
    pool: dict[str, np.ndarray]

    def seeded(self, number: int) -> Method:
        """Each sample has draws of its own, so that their errors cancel in a mean."""
        return replace(self.method, seed=self.method.seed + number)

    def _elsewhere(self, model: Model, number: int) -> np.ndarray | None:
        if not self.pool or not isinstance(recipe := model.card.recipe, PublishedRecipe):
            return None
        cells, method = recipe.encode(self.pool)[:, 0].T, self.seeded(number)
        return cells[np.resize(np.random.default_rng(method.seed).permutation(len(cells)), method.draws)]

    def subject(self, number: int, sample: Sample) -> tuple[Subject, np.ndarray]:
        """With its forecast. A benchmark's own model is scored on every cell, so no reach mask applies to it."""
        benchmark, shape = BENCHMARKS[self.folder.benchmark], sample.label.shape
        grid = GeoBox(shape, Affine.scale(benchmark.cell_metres, -benchmark.cell_metres), NOWHERE)
        groupings = [recipe_grouping(model.card.recipe) for model in self.models]
        networks, everywhere = (
            [of.forecaster.network for of in self.models],
            partial(cells_inside, footprint(grid)),
        )
        subject = Subject(
            grid, group_names(groupings), groupings, networks, everywhere, cells=sample.label.size
        )
        subject.has_reach = not all(model.card.benchmark for model in self.models)
        forecast = np.zeros(shape)
        for member, model in enumerate(self.models):
            planes, marks = padded(inputs_of(model.card, sample), np.zeros(shape), STEP)
            inside = np.isfinite(marks)
            counted, background = inside, None
            if not model.card.benchmark:
                near = within_reach(torch.from_numpy(planes[RECENT_FIRE] > 0), model.card.reach).numpy()
                counted, background = inside & near, model.background(benchmark.sensor, 1)
                subject.beyond += subject.share * background * int(np.count_nonzero(inside & ~near))
            scene = stage(
                model, planes, 1, subject.groups, counted, counted, background, self._elsewhere(model, number)
            )
            values = np.where(counted, scene.spread(scene.forecast_one(scene.inputs)), background or 0)
            forecast += subject.share * values[inside].reshape(shape)
            if counted.any():
                row, col = np.argwhere(inside)[0].tolist()
                subject.pieces.append(Staged(member, (-row, -col), scene))
        return subject, forecast

    def described(self, what: str, summary: dict[str, Any]) -> dict[str, Any]:
        cards = [model.card for model in self.models]
        label = " + ".join(model.bundle.label for model in self.models)
        baseline = "No fire was seen yesterday, and what was unknown stays so."
        if any(card.benchmark for card in cards):
            drawn = self.method.name == "gradient-shap"
            baseline += f" Layers are {'as at random cells of random samples' if drawn else 'at their training mean'}."
        return describe(
            self.method.name,
            f"{what} of {self.folder.benchmark}, {', '.join(self.parts)}",
            {"benchmark": self.folder.benchmark, "parts": self.parts, "model": label, **summary},
            baseline,
            f"Model: {label}.",
            any(card.simulated for card in cards),
        )

    def pictured(self, number: int, sample: Sample, out: Path) -> tuple[dict[str, Any], list[Path]]:
        (subject, forecast), (height, width) = self.subject(number, sample), sample.label.shape
        stem = out / f"{self.method.name}_sample_{number}"
        views: dict[str, View] = {}
        for model in self.models:
            views |= recipe_views(model.card.recipe, inputs_of(model.card, sample))
        with scratch_canvas() as canvas:
            findings = self.seeded(number)(subject, canvas)
            explanation = self.described(f"sample {number}", {"sample": number, **findings.summary})
            maps = write_maps(stem.with_suffix(".tif"), subject, findings, explanation, {"sample": number})
            caption = f"{describe_distance(width * subject.grid.affine.a)} across"
            cells = np.s_[0:height, 0:width]
            detail = close_up(subject, findings, cells, caption, forecast, views)
        picture = draw_explanation(stem.with_suffix(".png"), explanation, detail, sample.label)
        return explanation, [maps, picture]


def explain_benchmark(
    models: Sequence[Model],
    folder: BenchmarkFolder,
    test: str | None,
    method: Method,
    number: int | None,
    limit: int,
    out: Path,
) -> dict[str, Any]:
    """Sample `number`, counted from 0, or else the mean over `limit` samples spread evenly over the files."""
    for model in models:
        check_fit(model.card, folder.benchmark)
    if limit < 1 or (number or 0) < 0:
        raise WfcastError("--limit must be 1 or more, and --sample counts from 0.")
    parts = folder.named(test or ("test" if "test" in folder.parts else max(folder.parts)))
    references = folder.samples(parts, DEFAULT_LIMIT) if method.name == "gradient-shap" else ()
    study = Study(models, method, folder, parts, _one_cell_of_each(references, method.seed))
    if number is None:
        return _averaged(study, limit, out)
    if (sample := next(islice(folder.samples(parts), number, None), None)) is None:
        raise WfcastError(f"The {', '.join(parts)} files have no sample {number}. --sample counts from 0.")
    return write_summary(out / f"{method.name}_sample_{number}", *study.pictured(number, sample, out))


def _averaged(study: Study, limit: int, out: Path) -> dict[str, Any]:
    """The sample with the most fire expected is pictured too, as an example."""
    if not (count := sum(1 for _ in study.folder.samples(study.parts))):
        raise WfcastError(
            f"The {', '.join(study.parts)} files of {study.folder.path} hold no sample. Check --test."
        )
    numbers = np.linspace(0, count, min(limit, count), endpoint=False).astype(int).tolist()
    summaries: list[dict[str, Any]] = []
    for number, sample in zip(track(numbers, "Explaining"), _picked(study, set(numbers)), strict=True):
        with scratch_canvas() as canvas:
            summaries.append(study.seeded(number)(study.subject(number, sample)[0], canvas).summary)
        if summaries[-1]["prediction"] >= max(summary["prediction"] for summary in summaries):
            example = number, sample
    mean = {"samples_explained": len(numbers), "example_sample": example[0], **_mean_of(summaries)}
    explanation = study.described(f"{len(numbers):,} of the {count:,} samples", mean)
    explanation["notes"][0] = (
        f"Each figure is a mean over the samples. Baseline: {explanation['baseline_meaning']}"
    )
    stem = out / f"{study.method.name}_mean"
    files = [draw_ranking(stem.with_suffix(".png"), explanation), *study.pictured(*example, out)[1]]
    return write_summary(stem, explanation, files)


def _picked(study: Study, numbers: set[int]) -> Iterator[Sample]:
    samples = islice(study.folder.samples(study.parts), max(numbers) + 1)
    return (sample for number, sample in enumerate(samples) if number in numbers)


def _mean_of(summaries: list[dict[str, Any]]) -> dict[str, Any]:
    def mean(key: str, of: Callable[[float], float] = float) -> dict[str, float]:
        total: dict[str, float] = defaultdict(float)
        for name, value in (item for summary in summaries for item in summary.get(key, {}).items()):
            # What a Grad-CAM channel depends on most, after the colon, differs from sample to sample.
            total[name.partition(": mostly")[0].removesuffix(": constant")] += of(value) / len(summaries)
        return ranked(total)

    first = summaries[0]
    amounts = [key for key in ("prediction", "baseline", "completeness_error") if key in first]
    result: dict[str, Any] = {key: float(np.mean([summary[key] for summary in summaries])) for key in amounts}
    result |= {key: first[key] for key in ("unit", "exact", "draws", "seed", "layer") if key in first}
    result |= {"contributions": mean("contributions"), "mean_absolute": mean("contributions", abs)}
    if variances := mean("standard_errors", lambda error: error**2):
        result["standard_errors"] = {
            name: (value / len(summaries)) ** 0.5 for name, value in variances.items()
        }
    if inputs := mean("inputs"):
        result |= {"inputs": inputs, "input_mean_absolute": mean("inputs", abs)}
    return result


def _one_cell_of_each(samples: Iterable[Sample], seed: int) -> dict[str, np.ndarray]:
    rng, cells = np.random.default_rng(seed), defaultdict(list)
    for sample in samples:
        row, col = rng.integers(sample.label.shape)
        for key, plane in sample.raw.items():
            cells[key].append(plane[row, col])
    return {key: np.array([values]) for key, values in cells.items()}
