"""What is analysed: one value for each unit, the units' weights, and where the units lie."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox
from shapely import Geometry

from wfcast.clustering.significance import DEFAULT_BAND_CELLS
from wfcast.clustering.weights import BAND, QUEEN, REACH_TOLERANCE, Neighbourhood, Weights
from wfcast.days import Limits
from wfcast.errors import WfcastError
from wfcast.geo.distances import describe_distance
from wfcast.geo.regions import Region

FREQUENCIES = {"year": "Y", "quarter": "Q", "month": "M", "week": "W"}
# A period takes part in a trend if this share of its days is covered.
WHOLE_PERIOD = 0.9
FEWEST_PERIODS, MOST_PERIODS = 5, 600
MAX_CELL_PERIODS = 60_000_000
# A projection's metres are taken at their word if they are within this share of the ground's.
TRUE_SCALE = 0.1


@dataclass(frozen=True)
class Scope:
    """What the user asked for, whatever the input. None leaves the choice to the data."""

    neighbourhood: Neighbourhood
    cell_metres: float | None = None
    region: Region | None = None
    limits: Limits = field(default_factory=Limits)
    # One of FREQUENCIES, for emerging hotspots.
    step: str | None = None

    def around_cells(self, cell_metres: float) -> Neighbourhood:
        wanted = self.neighbourhood
        if wanted.kind == QUEEN:
            raise WfcastError(
                "--weights queen is for polygons with a --value. On a grid, use band or inverse."
            )
        if wanted.metres * REACH_TOLERANCE < cell_metres:
            raise WfcastError(
                f"Cells of {describe_distance(cell_metres)} have no neighbours within "
                f"{describe_distance(wanted.metres)}. Give a longer --distance."
            )
        open_band = wanted.kind == BAND and np.isinf(wanted.metres)
        return replace(wanted, metres=DEFAULT_BAND_CELLS * cell_metres) if open_band else wanted

    def refuse_time(self, name: str) -> None:
        if self.step or self.limits:
            raise WfcastError(
                f"The values of {name} have no dates, so --start, --end and --emerging do not apply."
            )


@dataclass(frozen=True)
class Field:
    values: np.ndarray
    weights: Weights
    grid: GeoBox
    # The unit that each cell shows, or -1.
    units: np.ndarray
    # What the values are and where they came from, for the summary.
    facts: dict[str, Any]
    outline: Geometry | None = None
    days: range | None = None
    # The values of each period, by its name.
    series: dict[str, np.ndarray] = field(default_factory=dict)
    # Where the units are features and not cells: a GeoDataFrame in the grid's CRS.
    features: Any = None

    def paint(self, *columns: np.ndarray) -> np.ndarray:
        """Values of the units as (band, row, column), with NaN where there is no unit."""
        table = np.full((len(columns), len(self.values) + 1), np.nan, np.float32)
        table[:, :-1] = columns
        return table.take(self.units, axis=1)


def number_cells(mask: np.ndarray) -> np.ndarray:
    units = np.full(mask.shape, -1, np.int32)
    units[mask] = np.arange(np.count_nonzero(mask))
    return units


def periods_of(days: np.ndarray, step: str) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The number of each day's calendar period, and each period's name and length in days."""
    number, periods = pd.DatetimeIndex(days.astype("datetime64[D]")).to_period(FREQUENCIES[step]).factorize()
    return number, list(map(str, periods)), ((periods + 1).start_time - periods.start_time).days.to_numpy()


def check_series(periods: int, cells: int, step: str) -> None:
    if periods < FEWEST_PERIODS:
        raise WfcastError(
            f"Emerging hotspots need {FEWEST_PERIODS} whole {step}s, and the data covers {periods}. "
            "Give a longer record, or a shorter period to --emerging."
        )
    if periods > MOST_PERIODS or periods * cells > MAX_CELL_PERIODS:
        raise WfcastError(
            f"{periods:,} {step}s of {cells:,} cells exceed the limit of {MOST_PERIODS} periods or "
            f"{MAX_CELL_PERIODS:,} values. Choose a longer period for --emerging, or a coarser --grid."
        )
