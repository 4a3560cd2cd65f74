"""Which workspaces and days a next-day model learns from, is validated on and is tested on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from wfcast.arguments import check_choice
from wfcast.cube.sensors import SENSORS
from wfcast.cube.workspace import Workspace
from wfcast.errors import WfcastError
from wfcast.features.fire import HISTORY_DAYS
from wfcast.forecast.splits import VALIDATION_SHARE, Dataset, halve, open_datasets, split_by_time, with_fire
from wfcast.geo.grids import cell_size
from wfcast.sources import supply

VALIDATION_AND_TEST_SHARE = 0.35


@dataclass(frozen=True)
class Selection:
    """Which fires to use: split by time, or by place if some workspaces are `held_out` whole."""

    workspaces: Sequence[Workspace]
    held_out: Sequence[Workspace] = ()
    sensor: str | None = None
    train: range | None = None
    val: range | None = None
    test: range | None = None
    offline: bool = False

    def open(self, layers: Sequence[str]) -> tuple[list[Dataset], list[Dataset]]:
        """The data sets of both kinds of workspace, with any named period fetched first."""
        if len({cell_size(workspace.grid) for workspace in (*self.workspaces, *self.held_out)}) > 1:
            raise WfcastError("The workspaces have different cell sizes. Train on those of one --grid.")
        sensors, judged = (
            [check_choice("sensor", self.sensor, SENSORS)] if self.sensor else [],
            self.held_out or self.workspaces,
        )
        for group, days in ((self.workspaces, self.train), (judged, self.val), (judged, self.test)):
            for workspace in group if days else ():
                assert days is not None
                with_history = range(days.start - HISTORY_DAYS, days.stop)
                supply.ensure(workspace, with_history, sensors=sensors, layers=layers, offline=self.offline)
        own, apart = (
            [dataset for workspace in group for dataset in open_datasets(workspace, *sensors)]
            for group in (self.workspaces, self.held_out)
        )
        return own, apart

    def split(
        self, own: list[Dataset], apart: list[Dataset], tested: bool = False
    ) -> tuple[list[Dataset], list[Dataset], list[Dataset]]:
        """Sets to train on and to validate on, and if the model is to be `tested`, those that choose nothing."""
        testing: list[Dataset] = []
        if set(self.test or ()).intersection(
            [*(self.val or ()), *(() if self.held_out else self.train or ())]
        ):
            raise WfcastError("--test overlaps --train or --val. A test needs days that chose nothing.")
        if self.test and self.held_out:
            apart, testing = split_by_time(apart, None, self.test)
        elif self.test:
            own, testing = split_by_time(own, None, self.test)
        if self.held_out:
            training, validation = _during(own, self.train), _during(apart, self.val)
            if any(one.overlaps(other) for one in training for other in validation + testing):
                raise WfcastError(
                    "A validation workspace shares ground and days with a training one. Keep them apart."
                )
        else:
            share = VALIDATION_AND_TEST_SHARE if tested and not self.test else VALIDATION_SHARE
            training, validation = split_by_time(own, self.train, self.val, share)
        if tested and not self.test:
            validation, testing = halve(validation)
        validation = [
            dataset for dataset in validation if dataset.sensor in {other.sensor for other in training}
        ]
        testing = [dataset for dataset in testing if dataset.sensor in {other.sensor for other in validation}]
        for purpose, datasets in [
            ("train", training),
            ("validate", validation),
            *[("test", testing)] * tested,
        ]:
            if not datasets:
                raise WfcastError(
                    f"There is no fire to {purpose} on. That needs MODIS or VIIRS detections on complete days that "
                    "follow a complete day and have every layer. Check --train and --val against `wfcast info`."
                )
        return training, validation, testing


def _during(datasets: list[Dataset], days: range | None) -> list[Dataset]:
    return with_fire(replace(data, days=data.days.intersection(days or data.days)) for data in datasets)
