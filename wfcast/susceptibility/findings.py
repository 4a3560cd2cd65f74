"""What a study found at every place, which its maps and figures show."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wfcast.errors import WfcastError
from wfcast.geo.cells import centres_of, to_grid_crs
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import cell_size
from wfcast.geo.places import Place
from wfcast.susceptibility.fitting import Fitted
from wfcast.susceptibility.predictors import is_category
from wfcast.susceptibility.subject import Subject

SHAP_SCALE = "the forest's balanced score, from 0 to 1, before it is corrected to a probability"
# Among scattered rows, a place is explained by the nearest within this distance.
NEAR_METRES = 25_000


@dataclass(frozen=True)
class Findings:
    subject: Subject
    fitted: Fitted
    shap: np.ndarray  # (row, predictor)

    @property
    def names(self) -> list[str]:
        return list(self.fitted.predictors.columns)

    @property
    def simulated(self) -> bool:
        return self.subject.simulated or self.fitted.model.card.simulated

    @property
    def base_value(self) -> float:
        return self.fitted.model.forest.base_value

    @cached_property
    def probability(self) -> np.ndarray:
        return self.fitted.model.card.calibration(self.fitted.score)

    @cached_property
    def shown(self) -> np.ndarray:
        """The rows that are on the map."""
        return np.unique(self.subject.rows)

    @cached_property
    def strength(self) -> np.ndarray:
        return np.abs(self.shap[self.shown]).mean(axis=0)

    @property
    def ranking(self) -> list[int]:
        """The predictors' numbers, the strongest first."""
        return np.argsort(-self.strength, kind="stable").tolist()

    def at(self, place: Place) -> dict[str, Any]:
        """The explanation of the mapped cell at a longitude and latitude."""
        rows, metres = rows_at(self.subject, place)
        values = {
            name: column.mode().get(0) if is_category(column) else column.astype(float).mean()
            for name, column in self.fitted.predictors.iloc[rows].items()
        }
        return {
            "lon": place[0],
            "lat": place[1],
            "metres_away": round(metres),
            "probability": float(self.probability[rows].mean()),
            "score": float(self.fitted.score[rows].mean()),
            "base_value": self.base_value,
            "shap": dict(zip(self.names, self.shap[rows].mean(axis=0).tolist(), strict=True)),
            "values": {name: value if value == value else None for name, value in values.items()},
        }


def rows_at(subject: Subject, place: Place) -> tuple[np.ndarray, float]:
    """The rows that the place's cell shows or, for scattered rows, the nearest cell's; and how far off that is."""
    lon, lat = np.array(place)
    offsets = np.column_stack(centres_of(subject.cells, subject.grid)) - to_grid_crs(lon, lat, subject.grid)
    gaps = np.hypot(*np.maximum(np.abs(offsets) - cell_size(subject.grid) / 2, 0).T)
    nearest = gaps.argmin()
    if not gaps[nearest] <= (NEAR_METRES if subject.scattered else 0):
        away = (
            f", {describe_distance(round(gaps[nearest], -2) or 100)} from it"
            if np.isfinite(gaps[nearest])
            else ""
        )
        raise WfcastError(
            f"{place[0]:g},{place[1]:g} is off the map{away}. Check --at: longitude comes first."
        )
    return subject.rows[subject.cells == subject.cells[nearest]], float(gaps[nearest])
