"""Fitting a forecaster's calibrator, background rate and thresholds to whole maps."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from wfcast.cube.sensors import VIIRS
from wfcast.forecast import scores
from wfcast.forecast.map_sample import Outcomes
from wfcast.forecast.tallies import ScoredCells, Tallies
from wfcast.models.forecaster import Forecaster, calibrate

# Pulls the calibrator towards no change, as strongly as about this many fire cells would.
PRIOR_FIRE_CELLS = 20


def fit_calibration(
    forecaster: Forecaster, sensor: str, outcomes: list[list[Outcomes]]
) -> dict[str, list[float]]:
    """Set the sensor's calibration from outcomes by data set and lead. Return thresholds by forecast."""
    thresholds: dict[str, list[float]] = {"model": [], "blur": []}
    for lead, of_lead in enumerate(zip(*outcomes, strict=True)):
        pooled = Outcomes.join([_evened(part) for part in of_lead])
        forecaster.calibration[int(sensor == VIIRS), lead] = _fit_curve(pooled)
        # The median, since a region of field burns has many times the rate of any other.
        forecaster.background[int(sensor == VIIRS), lead] = float(
            np.median([_background(part) for part in of_lead])
        )
        for name, forecast in (
            ("model", probabilities(forecaster, sensor, lead, pooled)),
            ("blur", pooled.blur),
        ):
            thresholds[name].append(scores.best_threshold(scores.tally(forecast, pooled.fire, pooled.weight)))
    return thresholds


def probabilities(forecaster: Forecaster, sensor: str, lead: int, outcomes: Outcomes) -> np.ndarray:
    """What the forecaster's own forward pass gives for these cells."""
    at = int(sensor == VIIRS), lead
    logits, extra = torch.from_numpy(outcomes.logit), torch.from_numpy(outcomes.extra_satellites)
    near_fire = calibrate(logits, extra, forecaster.calibration[at].cpu()).sigmoid().numpy()
    return np.where(outcomes.in_reach, near_fire, np.float32(forecaster.background[at].item()))


def tallies_of(forecasts: dict[str, np.ndarray], cells: Outcomes) -> Tallies:
    """These forecasts of the cells, beside the rules of thumb."""
    rules = {"persistence": cells.persistence, "blur": cells.blur}
    return Tallies.of(
        ScoredCells(forecasts | rules, cells.fire, cells.persistence == 0, cells.weight, cells.block)
    )


def summarise(forecaster: Forecaster, sensor: str, outcomes: list[Outcomes]) -> list[dict[str, Any]]:
    """A data set's scores beside its baselines, by lead."""
    summary = []
    for lead, cells in enumerate(outcomes):
        forecast = probabilities(forecaster, sensor, lead, cells)
        model, persistence, blur = (
            scores.reported(scores.average_precision(scores.tally(values, cells.fire, cells.weight)))
            for values in (forecast, cells.persistence, cells.blur)
        )
        expected, observed = (np.sum(values * cells.weight, dtype=float) for values in (forecast, cells.fire))
        summary.append(
            {
                "lead": lead + 1,
                "average_precision": model,
                "baselines": {"persistence": persistence, "blur": blur},
                "expected_over_observed": scores.reported(scores.ratio(expected, observed)),
                "fire_cells_sampled": int(cells.fire.sum()),
            }
        )
    return summary


def _evened(outcomes: Outcomes) -> Outcomes:
    """Scale weights so that a data set counts by the fire cells that were sampled from it."""
    scale = (outcomes.fire.sum() + 1) / ((outcomes.fire * outcomes.weight).sum() + 1)
    return replace(outcomes, weight=outcomes.weight * scale)


def _background(outcomes: Outcomes) -> float:
    weight = outcomes.weight * ~outcomes.in_reach
    # A tenth of a fire in ten thousand cells is the prior, so the rate is never exactly 0.
    return float(((weight * outcomes.fire).sum(dtype=float) + 0.1) / (weight.sum(dtype=float) + 1e4))


def _fit_curve(outcomes: Outcomes) -> torch.Tensor:
    columns = (outcomes.logit, outcomes.extra_satellites, outcomes.fire, outcomes.weight)
    logits, extra, fire, weight = (torch.from_numpy(column[outcomes.in_reach]).double() for column in columns)
    parameters = torch.zeros(4, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([parameters], max_iter=30, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        misfit = binary_cross_entropy_with_logits(
            calibrate(logits, extra, parameters), fire, weight, reduction="sum"
        )
        total = (misfit + PRIOR_FIRE_CELLS * parameters.square().sum()) / (1 + (fire * weight).sum())
        total.backward()
        return total

    optimiser.step(loss)
    return parameters.detach().float()
