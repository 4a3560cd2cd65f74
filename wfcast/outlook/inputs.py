"""A network's inputs for one outlook. Training and prediction both build them here, from the card's recipe."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wfcast.days import describe, to_date
from wfcast.errors import WfcastError
from wfcast.geo.cells import cell_centres, to_lonlat
from wfcast.outlook.card import MONTHS, OutlookCard, Variable
from wfcast.outlook.channels import channel_names
from wfcast.outlook.climatology import NEVER_SEEN, Climatology, small_fire
from wfcast.outlook.features import Record, describe_history, describe_season, spans
from wfcast.outlook.planes import (
    TELLING,
    UNKNOWN,
    Planes,
    coarsened,
    stage_fire,
    stage_standardised,
    unlike_training,
)
from wfcast.outlook.sources import Sources
from wfcast.outlook.windows import Window
from wfcast.periods import Calendar, month_of
from wfcast.sources.seasonal import Cube

# A driver or the view may be this many periods later than usual. The latest fire may not be late at all.
MOST_OVERDUE = 2
# Small fires that are this many times larger or smaller than in training are in another unit.
OTHER_UNIT = 30
# The share of a year, up to its answer, that a training sample leaves out of its climatology.
LEFT_OUT_BEFORE = 0.62


@dataclass(frozen=True)
class Outlook:
    """The period to forecast, and from how far. At lead 1 it is issued as that period begins."""

    calendar: Calendar
    target: int
    lead: int

    @property
    def days(self) -> range:
        return self.calendar.days(self.target)

    @property
    def issued(self) -> int:
        return int(self.calendar.starts(self.target - self.lead + 1))

    def due(self, variable: Variable, calendar: Calendar) -> int:
        """The last period of the variable that had ended and been published when the outlook was issued."""
        return calendar.last_ended(self.issued - variable.latency)


@dataclass(frozen=True)
class Field:
    """A driver, or a plane of the global view."""

    variable: Variable
    cube: Cube
    planes: Planes
    static: bool

    def period(self, outlook: Outlook) -> int | None:
        due = 0 if self.static else outlook.due(self.variable, self.cube.calendar)
        return next(
            (period for period in range(due, due - MOST_OVERDUE - 1, -1) if period in self.planes.held), None
        )

    def read(self, outlook: Outlook, window: Window | None = None) -> np.ndarray:
        period = self.period(outlook)
        assert period is not None, "only an outlook that lacks nothing is made"
        return self.planes.read(period, window)[0]


@dataclass(frozen=True)
class Local:
    """What is known of a window's cells."""

    channels: np.ndarray
    plain: np.ndarray
    smoothed: np.ndarray
    # Cells with a forecast, and those of them where it is the network's.
    covered: np.ndarray
    in_reach: np.ndarray

    def baselines(self, cells: np.ndarray) -> dict[str, np.ndarray]:
        return {"climatology": self.plain[cells], "smoothed_climatology": self.smoothed[cells]}


class Inputs:
    """Reading a period that a forecast could not have known is left to `truth` alone."""

    def __init__(
        self,
        card: OutlookCard,
        sources: Sources,
        climatologies: Sequence[Climatology],
        fires: Sequence[Planes],
        outlooks: Sequence[Outlook],
        scratch: Path,
    ) -> None:
        self.card, self.sources, self.grid = card, sources, sources.cube.grid
        if card.channels != channel_names([driver.name for driver in card.variables("drivers")]):
            raise WfcastError(
                f"The model {card.name} lists inputs that its recipe does not give. Train it again."
            )
        records = [
            Record(fire, climatology, sources.cube.calendar, variable.spread)
            for variable, fire, climatology in zip(card.variables("fire"), fires, climatologies, strict=True)
        ]
        self.target, self.recent, self.recent_variable = records[0], records[-1], card.variables("fire")[-1]
        self.index_variables = card.variables("indices")

        self.drivers = [
            _field(sources.cube, driver, outlooks, scratch) for driver in card.variables("drivers")
        ]
        self.view_fields = [
            self._view_field(variable, outlooks, scratch) for variable in card.variables("global")
        ]
        lon, lat = np.radians(to_lonlat(*cell_centres(self.grid), self.grid), dtype="f4")
        place = np.array([np.cos(lat), np.sin(lat), np.cos(lon), np.sin(lon)])
        self._place = place - place.mean(
            axis=(1, 2), keepdims=True
        )  # half precision then tells a small region's cells apart

    @classmethod
    def stage(
        cls,
        card: OutlookCard,
        sources: Sources,
        climatologies: Sequence[Climatology],
        outlooks: Sequence[Outlook],
        scratch: Path,
        with_truth: bool = False,
    ) -> "Inputs":
        """Copy from the sources what these outlooks read, and nothing else."""
        cube, variables = sources.cube, card.variables("fire")
        wanted: list[list[Iterable[int]]] = [[[]] for _ in variables]
        wanted[0].append([outlook.target for outlook in outlooks if with_truth])
        wanted[-1] += [
            spans(cube.calendar, of.target, of.due(variables[-1], cube.calendar))[0] for of in outlooks
        ]
        scratch.mkdir(parents=True, exist_ok=True)
        fires = [
            stage_fire(
                cube,
                variable.name,
                np.array([period for part in parts for period in part], int),
                scratch,
                variable is variables[0],
            )
            for variable, parts in zip(variables, wanted, strict=True)
        ]
        usual = small_fire(fires[-1], sorted(fires[-1].held), TELLING) / variables[-1].spread
        if usual and not 1 / OTHER_UNIT < usual < OTHER_UNIT:
            raise unlike_training(variables[-1], cube.name)
        return cls(card, sources, climatologies, fires, outlooks, scratch)

    def _view_field(self, variable: Variable, outlooks: Sequence[Outlook], scratch: Path) -> Field:
        cube = self.sources.view
        staged = (field for field in self.drivers if field.cube is cube and field.variable == variable)
        fine = next(staged, None) or _field(cube, variable, outlooks, scratch)
        return Field(
            variable, cube, coarsened(fine.planes, tuple(self.card.sizes["view"]), scratch), fine.static
        )

    def last_fire(self, outlook: Outlook) -> int:
        return outlook.due(self.recent_variable, outlook.calendar)

    def lacking(self, outlook: Outlook) -> str | None:
        """The first input without which there can be no such outlook."""
        absent = [
            (field.variable, field.cube)
            for field in self.drivers + self.view_fields
            if field.period(outlook) is None
        ]
        if self.last_fire(outlook) not in self.recent.fire.held:
            absent.insert(0, (self.recent_variable, self.sources.cube))
        for variable, cube in absent:
            days = cube.calendar.days(outlook.due(variable, cube.calendar))
            return f"{variable.name} for {describe(days)} in {cube.name}"
        if self.index_variables and not self.indices(outlook)[1].any():
            return f"climate indices for any of the {MONTHS} months before {to_date(outlook.issued)}"
        return None

    def local(
        self, outlook: Outlook, window: Window, trained_on: range = range(0), as_usual: bool = False
    ) -> Local:
        """Give `trained_on` for a training sample, so that its climatology is that of the other years."""
        calendar, last = outlook.calendar, self.last_fire(outlook)
        first = outlook.target - round(LEFT_OUT_BEFORE * calendar.seasons)
        left_out = np.arange(max(first, trained_on.start), min(first + calendar.seasons, trained_on.stop))
        season = describe_season(self.target, outlook.target, window, left_out)
        history, burning = describe_history(self.recent, outlook.target, last, window, left_out, as_usual)
        place_in_year = calendar.season(outlook.target)
        angle = 2 * np.pi * place_in_year / calendar.seasons
        time = np.array(
            [np.cos(angle), np.sin(angle), calendar.lengths[place_in_year], np.log(outlook.lead)], "f4"
        )
        parts = [
            season.channels,
            history,
            window.cut(self._place),
            np.broadcast_to(time[:, None, None], (4, *burning.shape)),
        ]
        if self.drivers:
            drivers = np.array([field.read(outlook, window) for field in self.drivers], np.float32)
            known = np.isfinite(drivers)
            parts += [np.where(known, drivers, 0), known.mean(axis=0, keepdims=True, dtype=np.float32)]
        covered = window.cut(self.target.climatology.rows.numpy(), NEVER_SEEN) != NEVER_SEEN
        covered &= self.recent.fire.read(last, window)[0] != UNKNOWN
        in_reach = covered & (season.burns | burning)
        return Local(np.concatenate(parts), season.plain, season.smoothed, covered, in_reach)

    def view(self, outlook: Outlook) -> np.ndarray:
        planes = np.array([field.read(outlook) for field in self.view_fields], np.float32)
        return np.nan_to_num(planes).reshape(-1, *self.card.sizes["view"])

    def index_months(self, outlook: Outlook) -> range:
        last = int(month_of(outlook.issued - max((of.latency for of in self.index_variables), default=0))) - 1
        return range(last + 1 - MONTHS, last + 1)

    def indices(self, outlook: Outlook) -> np.ndarray:
        """(standardised value or whether known, index, month)"""
        months, series = self.index_months(outlook), self.sources.indices
        rows = [
            [(series[of.name].get(month, np.nan) - of.mean) / of.spread for month in months]
            for of in self.index_variables
        ]
        values = np.array(rows).reshape(-1, MONTHS)
        return np.array([np.nan_to_num(values).clip(-4, 4), np.isfinite(values)], np.float32)

    def truth(self, period: int, window: Window) -> np.ndarray:
        """1 for fire, 0 for none, NaN for unknown."""
        codes = self.target.fire.read(period, window)[0]
        return np.where(codes == UNKNOWN, np.float32("nan"), codes > 0)


def _field(cube: Cube, variable: Variable, outlooks: Sequence[Outlook], scratch: Path) -> Field:
    issued = np.array([outlook.issued for outlook in outlooks])
    periods = np.subtract.outer(
        cube.calendar.numbers(issued - variable.latency) - 1, np.arange(MOST_OVERDUE + 1)
    )
    return Field(
        variable, cube, stage_standardised(cube, variable, periods, scratch), cube.is_static(variable.name)
    )
