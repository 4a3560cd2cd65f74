"""Choosing a new model's inputs, and measuring them on the training years alone."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wfcast.cube.catalogue import LAYER_SETS
from wfcast.errors import WfcastError
from wfcast.outlook.card import Variable
from wfcast.outlook.planes import rescaled
from wfcast.periods import month_of
from wfcast.sources import indices
from wfcast.sources.seasonal import Cube

log = logging.getLogger(__name__)

PAPER_DRIVERS = LAYER_SETS["seasonal"]
PAPER_INDICES = ("censo", "ea", "epo", "gmsst", "nao", "nina34_anom", "pdo", "pna", "soi", "wp")
USUAL_TARGETS = ("fire_count", "gwis_ba", "burned_area")
# Known within a day, so they stand for recent fire where the target is burned area.
ACTIVE_FIRE = ("fire_count", "cams_frpfire")
SKEWED = ("tp", "pop_dens", "precip", "precipitation", "population")
MOST_INPUTS = 32


def choose_fire(cube: Cube, target: str | None) -> list[Variable]:
    """The target, then the variable for recent fire if that is another."""
    changing = [name for name in cube.variables if not cube.is_static(name)]
    likely = [name for name in USUAL_TARGETS if name in changing][:1] or changing
    if target is None and len(likely) != 1:
        raise WfcastError(
            f"{cube.name} holds {', '.join(changing)[:600] or 'no maps'}. Name the fire with --target."
        )
    names = [target or likely[0]]
    if cube.is_static(names[0]):
        raise WfcastError(
            f"{names[0]} in {cube.name} does not change with time. Name the fire with --target."
        )
    if cube.latency(names[0]):
        names += [
            name for name in ACTIVE_FIRE if name in changing and cube.latency(name) < cube.latency(names[0])
        ][:1]
    return [Variable(name, cube.unit(name), cube.latency(name)) for name in names]


def choose_drivers(cube: Cube, asked: Sequence[str], besides: Sequence[str], days: range) -> list[Variable]:
    """Those asked for; otherwise the paper's ten if the cube has them, or else all of its maps."""
    if [name.lower() for name in asked] == ["none"]:
        return []
    present = [name for name in cube.variables if name not in besides]
    names = list(dict.fromkeys(asked)) or _papers_or_all(
        PAPER_DRIVERS, present, cube.name, "Choose with --layers."
    )
    drivers = [
        measured(cube, name, days, name in SKEWED or name in ACTIVE_FIRE or cube.is_burned_area(name))
        for name in names
    ]
    if empty := ", ".join(name for name, driver in zip(names, drivers, strict=True) if driver is None):
        if asked:
            raise WfcastError(f"{cube.name} has no values of {empty} in the training years. Change --layers.")
        log.warning("Left out, for want of values in the training years: %s of %s.", empty, cube.name)
    return [driver for driver in drivers if driver]


def _papers_or_all(papers: Sequence[str], present: list[str], source: str, remedy: str) -> list[str]:
    if set(papers) <= set(present):
        return list(papers)
    if len(present) > MOST_INPUTS:
        raise WfcastError(
            f"{source} holds {len(present)} inputs, and a model takes at most {MOST_INPUTS}. {remedy}"
        )
    return present


def measured(cube: Cube, name: str, days: range, logarithmic: bool) -> Variable | None:
    """The variable with its mean and spread during `days`, if it has values then."""
    count, total, squares, origin = 0, 0.0, 0.0, None
    for *_, block in cube.blocks(name, np.array(cube.calendar.within(days))):
        if len(values := rescaled(block[np.isfinite(block)], logarithmic)):
            origin = (
                float(values[0]) if origin is None else origin
            )  # squares of large values would lose the spread
            apart = values.astype(float) - origin
            count, total, squares = count + len(apart), total + apart.sum(), squares + apart @ apart
    if origin is None:
        return None
    spread = float(np.sqrt(max(squares / count - (total / count) ** 2, 0))) or 1.0
    return Variable(
        name, cube.unit(name), cube.latency(name), logarithmic, origin + float(total) / count, spread
    )


def choose_indices(found: dict[str, indices.Series], days: range) -> list[Variable]:
    months = range(int(month_of(days.start - 1)) + 1, int(month_of(days.stop)))
    chosen = []
    for name in _papers_or_all(PAPER_INDICES, sorted(found), "The folder of indices", "Move some away."):
        if values := [found[name][month] for month in months if month in found[name]]:
            variable = Variable(name, latency=indices.LATENCY_DAYS)
            chosen.append(replace(variable, mean=float(np.mean(values)), spread=float(np.std(values)) or 1.0))
        else:
            log.warning("The index %s is left out: it has no values in the training years.", name)
    return chosen
