"""What a model learns from and what it is judged on: split by time and by fire, never by pixel."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from wfcast.cube.detections import Detections, FireHistory
from wfcast.cube.layers import LayerStore
from wfcast.cube.sensors import SENSORS
from wfcast.cube.workspace import Workspace
from wfcast.errors import WfcastError
from wfcast.features.fire import NOTHING, RECENT_DAYS, Hidden, fire_labels
from wfcast.features.recipe import Evidence
from wfcast.geo.cells import cells_inside
from wfcast.geo.grids import cell_size

VALIDATION_SHARE = 0.2
# Fires that burn at the split belong to training: for this long, validation ignores cells this near them.
QUARANTINE_DAYS, QUARANTINE_CELLS = 45, 10


@dataclass(frozen=True)
class Dataset:
    """One sensor in one workspace, with the days whose fire may serve as a label."""

    workspace: Workspace
    evidence: Evidence
    days: frozenset[int]
    # Areas to ignore, each with the days on which it is ignored.
    quarantines: tuple[tuple[range, shapely.Geometry], ...] = field(default=())

    @property
    def sensor(self) -> str:
        return self.evidence.fires.sensor

    @property
    def name(self) -> str:
        return f"{self.workspace.region.name}, {self.sensor}"

    @cached_property
    def fires(self) -> Detections:
        """One detection for each cell and day with fire, in the region and on this data set's days."""
        found = self.evidence.fires.detections.on(self.workspace.grid)
        found = found[
            np.isin(found.day, list(self.days))
            & shapely.contains_xy(self.workspace.outline, found.x, found.y)
        ]
        return found[np.unique([found.day, *found.cells(self.workspace.grid)], axis=1, return_index=True)[1]]

    def overlaps(self, other: "Dataset") -> bool:
        shared_ground = (self.workspace.region.outline & other.workspace.region.outline).area > 0
        return shared_ground and not self.days.isdisjoint(other.days)

    def labels(self, issue: int, leads: int, grid: GeoBox, hidden: Hidden = NOTHING) -> np.ndarray:
        """As `fire_labels`, and unknown wherever the cell or the day is not this data set's to use."""
        labels = fire_labels(self.evidence.fires, issue, leads, grid, hidden)
        labels[[issue + lead not in self.days for lead in range(leads)]] = np.nan
        labels[:, ~cells_inside(self.workspace.outline, grid)] = np.nan
        for days, area in self.quarantines:
            if issue in days:
                labels[:, cells_inside(area, grid)] = np.nan
        return labels


def open_datasets(workspace: Workspace, sensor: str | None = None) -> list[Dataset]:
    """A data set for each sensor that has two complete days in a row, with all such days."""
    store, layers = workspace.fires(), LayerStore.of(workspace)
    shapely.prepare(workspace.outline)
    datasets = []
    for name in [sensor] if sensor else SENSORS:
        complete = store.coverage.of(name).complete_days(workspace.outline)
        days = frozenset(day for day in complete if day - 1 in complete)
        dataset = Dataset(workspace, Evidence(FireHistory.read(store, name, workspace.grid), layers), days)
        datasets += [dataset] if len(dataset.fires) else []
    return datasets


def split_by_time(
    datasets: list[Dataset], train: range | None, validate: range | None, share: float = VALIDATION_SHARE
) -> tuple[list[Dataset], list[Dataset]]:
    """Training and validation sets. Without a validation period, the last `share` of the fire is held out."""
    if train and validate and max(train.start, validate.start) < min(train.stop, validate.stop):
        raise WfcastError(
            "--train and --val overlap. A model must be judged on days that it did not learn from."
        )
    training, validation = [], []
    for dataset in datasets:
        held_out = validate or _last_share(dataset, datasets, train, share)
        learned = {day for day in dataset.days if day not in held_out and (train is None or day in train)}
        training.append(replace(dataset, days=frozenset(learned)))
        validation.append(
            replace(
                dataset,
                days=frozenset(day for day in dataset.days if day in held_out),
                quarantines=dataset.quarantines + _quarantines(dataset, held_out, learned),
            )
        )
    return with_fire(training), with_fire(validation)


def halve(datasets: list[Dataset]) -> tuple[list[Dataset], list[Dataset]]:
    """The days with the earlier half of the fire, and those with the later."""
    later = [(dataset, _last_share(dataset, datasets, None, 0.5)) for dataset in datasets]
    return (
        with_fire(replace(dataset, days=dataset.days.difference(days)) for dataset, days in later),
        with_fire(replace(dataset, days=dataset.days.intersection(days)) for dataset, days in later),
    )


def with_fire(datasets: Iterable[Dataset]) -> list[Dataset]:
    return [dataset for dataset in datasets if len(dataset.fires)]


def _last_share(one: Dataset, among: list[Dataset], train: range | None, share: float) -> range:
    # Sensors, and workspaces that overlap, see the same fires. So they share one split.
    datasets = [other for other in among if one.overlaps(other)]
    days = np.concatenate([dataset.fires.day for dataset in datasets])
    days = days if train is None else days[(days >= train.start) & (days < train.stop)]
    if not len(days):
        return range(0)
    first = int(np.quantile(days, 1 - share, method="higher"))
    first = max(first, min(int(days.min()) + 1, int(days.max())))  # a day of fire stays on each side
    return range(first, train.stop if train else max(max(dataset.days) for dataset in datasets) + 1)


def _quarantines(
    dataset: Dataset, held_out: range, learned: set[int]
) -> tuple[tuple[range, shapely.Geometry], ...]:
    """The surroundings of the fires that training sees just before or just after the held-out period."""
    start, stop = held_out.start, held_out.stop
    sides = (
        (range(start - RECENT_DAYS, start), range(start, start + QUARANTINE_DAYS)),
        (range(stop, stop + RECENT_DAYS), range(stop - QUARANTINE_DAYS, stop)),
    )
    radius = QUARANTINE_CELLS * cell_size(dataset.workspace.grid)
    quarantines = []
    for seen, ignored in sides:
        fires = dataset.fires.during(seen)
        if len(fires) and not learned.isdisjoint(seen):
            discs = shapely.buffer(shapely.points(fires.x, fires.y), radius, quad_segs=4)
            quarantines.append((ignored, shapely.union_all(discs)))
    return tuple(quarantines)
