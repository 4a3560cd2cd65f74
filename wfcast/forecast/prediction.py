"""Next-day forecasts, written as COGs with a STAC item, a QGIS style and a map."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import rasterio

from wfcast.days import to_date
from wfcast.files import Draft
from wfcast.forecast.planning import Plan, warn_of_lacking
from wfcast.forecast.provenance import NEARLY_ALL, caption, provenance
from wfcast.forecast.result import Forecast
from wfcast.parallel import run_tasks
from wfcast.products.cog import Band, Block, write_cog
from wfcast.products.contours import write_contours
from wfcast.products.legends import PROBABILITY, write_qgis_style
from wfcast.products.maps import first_apart, write_map
from wfcast.products.names import cog_name, ranking_names
from wfcast.products.stac import write_stac_item
from wfcast.progress import track

if TYPE_CHECKING:
    from wfcast.forecast.assets import Assets

log = logging.getLogger(__name__)

BANDS = (Band("fire_probability"), Band("ensemble_standard_deviation"))
CLOSE_UPS = 3
# Chunks and tiles change no value by more.
SAME_WITHIN = 1e-5
# The side of the squares whose expected fire decides the close-ups, and the least that earns one.
SQUARE, LEAST_FOR_CLOSE_UP = 16, 0.2


@dataclass
class Totals:
    """What is learned of a forecast while its blocks pass on their way to disk."""

    expected: float = 0.0
    peak: float = 0.0
    # Expected burning cells, and the row and column of a square's middle.
    squares: list[tuple[float, int, int]] = field(default_factory=list)

    def watch(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for (rows, cols), values in blocks:
            probability = np.fmax(values[0], 0)
            self.peak = max(self.peak, float(probability.max()))
            by_square = probability.reshape(-1, SQUARE, probability.shape[1]).sum(axis=1)
            by_square = by_square.reshape(len(by_square), -1, SQUARE).sum(axis=2)
            self.expected += float(by_square.sum(dtype=float))
            self.squares += [
                (
                    by_square[row, col],
                    rows.start + row * SQUARE + SQUARE // 2,
                    cols.start + col * SQUARE + SQUARE // 2,
                )
                for row, col in np.argwhere(by_square >= LEAST_FOR_CLOSE_UP).tolist()
            ]
            yield (rows, cols), values

    def close_ups(self) -> list[tuple[int, int]]:
        return first_apart(((row, col) for _, row, col in sorted(self.squares, reverse=True)), CLOSE_UPS)


def write_forecasts(
    plan: Plan, out: Path | None = None, scheduler: str | None = None, assets: "Assets | None" = None
) -> list[Forecast]:
    warn_of_lacking(plan)
    folder, workspace = out or plan.folder("forecasts"), plan.workspace
    tasks = (task for date in plan.dates for task in plan.tasks(date, workspace.forecast_area))
    chunks = run_tasks(tasks, scheduler, plan.threads)
    finishing = []
    # One day's map is drawn while the next day's COG is written.
    with Draft(folder) as draft, ThreadPoolExecutor(1) as finisher:
        for date in track(plan.dates, "Forecasting"):
            tags, totals = provenance(plan, date), Totals()
            blocks = totals.watch(zip(plan.chunks, islice(chunks, len(plan.chunks)), strict=True))
            cog = write_cog(
                draft.path / cog_name(date), workspace.grid, BANDS[: len(plan.models)], blocks, tags
            )
            finishing.append(finisher.submit(_finish, draft, plan, date, cog, tags, totals, assets))
    forecasts = [forecast.result() for forecast in finishing]
    if (covered := min(forecast.provenance["share_covered"] for forecast in forecasts)) < NEARLY_ALL:
        log.warning("Detections cover only %.0f%% of the region; the rest is nodata.", 100 * covered)
    return forecasts


def _finish(
    draft: Draft,
    plan: Plan,
    date: int,
    cog: Path,
    tags: dict[str, Any],
    totals: Totals,
    assets: "Assets | None",
) -> Forecast:
    workspace = plan.workspace
    picture = write_map(cog, PROBABILITY, caption(tags), workspace.outline, close_ups=totals.close_ups())
    files = [cog, picture, write_qgis_style(cog, PROBABILITY), *write_contours(cog, PROBABILITY, tags)]
    item = write_stac_item(f"{plan.name}-{to_date(date)}", files, workspace.grid, range(date, date + 1), tags)
    at_risk = assets.write_ranking(cog, plan, date, tags) if assets else []
    files = draft.commit(
        [*files, item, *at_risk], () if assets else _outdated_rankings(draft.folder, cog, date)
    )
    return Forecast(to_date(date), files, totals.expected, totals.peak, tags)


def _outdated_rankings(folder: Path, cog: Path, date: int) -> list[str]:
    """A ranking of assets belongs to the forecast that it was made from."""
    rankings = [name for name in ranking_names(date) if (folder / name).exists()]
    if not (rankings and (folder / cog.name).exists()):
        return []
    with rasterio.open(folder / cog.name) as old, rasterio.open(cog) as new:
        if old.shape == new.shape and np.allclose(old.read(1), new.read(1), 0, SAME_WITHIN, equal_nan=True):
            return []
    log.warning("The forecast has changed, so %s is removed. Give --assets to rank them anew.", rankings[0])
    return rankings
