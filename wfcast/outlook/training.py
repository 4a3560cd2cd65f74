"""Training an outlook model on a seasonal cube."""

import logging
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wfcast.days import describe
from wfcast.errors import WfcastError
from wfcast.forecast import scores
from wfcast.forecast.fitting import Fitting, Lesson, Schedule
from wfcast.forecast.run import Run
from wfcast.models.bundle import Bundle
from wfcast.models.departure import Departure
from wfcast.models.devices import place, seeded
from wfcast.outlook import recipe, samples
from wfcast.outlook.card import OutlookCard
from wfcast.outlook.climatology import Climatology, small_fire
from wfcast.outlook.design import Design, choose_context, new_card, open_sources
from wfcast.outlook.features import Record, on_one_blas_thread
from wfcast.outlook.inference import stored_parts
from wfcast.outlook.inputs import Inputs, Outlook
from wfcast.outlook.planes import stage_fire
from wfcast.outlook.sources import CARRIED_INDICES, Locations
from wfcast.sources.indices import write_index
from wfcast.sources.seasonal import Cube

log = logging.getLogger(__name__)

FEWEST_YEARS, MOST_YEARS = 2, 120
SCHEDULES = {
    "small": Schedule(epochs=8, steps_per_epoch=100, batch_size=8, learning_rate=6e-3, weight_decay=0.3),
    "paper": Schedule(epochs=50, steps_per_epoch=900, batch_size=64, learning_rate=1e-4, weight_decay=1e-6),
}
# Cells in the patches that choose the epoch, and that are scored at each lead.
SELECTION_CELLS, JUDGING_CELLS = 2**18, 2**19
# With only a time budget, training may see the data this many times. More teaches it the years by heart.
MOST_PASSES = 2
# Validation Brier scores within this share of the best are as good as it.
TOLERANCE = 0.005


@on_one_blas_thread
def train_outlook(
    design: Design, locations: Locations, train: range | None, val: range | None, run: Run
) -> Bundle:
    """The validation years choose the model's epoch, trust and thresholds."""
    sources, leads, out = open_sources(design.architecture, locations), design.leads, run.out
    cube, fire = sources.cube, recipe.choose_fire(sources.cube, design.target)
    training, validation = _split(cube, fire[0].name, train, val)
    days = cube.calendar.days(training[0], training[-1])
    roles = choose_context(design.architecture, sources, fire, design.drivers, days)

    # Years before these may be of another quality, so they are not even history.
    periods = np.arange(min(training.start, validation.start), max(training.stop, validation.stop))
    out.mkdir(parents=True, exist_ok=True)
    records = [_record(cube, variable.name, variable is fire[0], periods, training, out) for variable in fire]
    roles["fire"] = [replace(of, spread=record.small_fire) for of, record in zip(fire, records, strict=True)]
    fires, climatologies = [of.fire for of in records], [of.climatology for of in records]

    card = new_card(run.name, design, sources, roles)
    card.climatology_rows = [len(climatology.table) for climatology in climatologies]
    card.background = climatologies[0].background()
    card.training = {
        "period": describe(days),
        "validation": describe(cube.calendar.days(validation[0], validation[-1])),
    }
    outlooks = [Outlook(cube.calendar, period, lead) for period in (*training, *validation) for lead in leads]
    inputs = Inputs(card, sources, climatologies, fires, outlooks, out)
    to_learn = _possible(inputs, outlooks, training, "--train")
    to_check = _possible(inputs, outlooks, validation, "--val")
    sampler = samples.Sampler(inputs, to_learn, training, np.argwhere(climatologies[0].burned))

    network = place(_new_network(card, sampler, run.seed), run.device)
    _fit(network, sampler, to_check, run)
    card.scores["validation"] = {cube.name: [_judge(network, inputs, to_check, lead) for lead in leads]}
    for variable in roles["indices"] if "indices" in card.paths else ():
        write_index(out / CARRIED_INDICES / f"{variable.name}.data", sources.indices[variable.name])
    return run.save(stored_parts(network, climatologies), card)


def _split(cube: Cube, target: str, train: range | None, val: range | None) -> tuple[range, range]:
    """Training and validation periods. By default the last year validates, or the one after `train`."""
    calendar = cube.calendar
    first, stop = cube.edge_period(target, last=False), cube.edge_period(target) + 1

    def held(periods: range) -> range:
        return range(max(periods.start, first), min(periods.stop, stop))

    training = held(calendar.within(train)) if train else range(first, stop)
    if val:
        validation = held(calendar.within(val))
    else:
        end = min(training.stop + calendar.seasons, stop)
        validation = held(range(end - calendar.seasons, end))
    if not (train and val):
        training = range(training.start, min(training.stop, validation.start))
    if not training or not validation:
        raise WfcastError(
            f"{cube.name} holds {target} for {describe(calendar.days(first, stop - 1))}, which leaves nothing to "
            f"{'validate' if training else 'train'} on. Check --train and --val."
        )
    if training.start < validation.stop and validation.start < training.stop:
        raise WfcastError("--train and --val overlap. Keep them apart, so that validation means something.")
    if len(training) > MOST_YEARS * calendar.seasons:
        raise WfcastError(f"A model trains on at most {MOST_YEARS} years. Narrow --train.")
    return training, validation


def _record(
    cube: Cube, name: str, is_target: bool, periods: np.ndarray, training: range, scratch: Path
) -> Record:
    fire, calendar = stage_fire(cube, name, periods, scratch, is_target), cube.calendar
    held = sorted(fire.held.intersection(training))
    if len(held) < FEWEST_YEARS * (calendar.seasons - 1) or not (size := small_fire(fire, held)):
        raise WfcastError(
            f"{name} has under {FEWEST_YEARS} years of values in {describe(calendar.days(training[0], training[-1]))}, "
            "or no fire. A climatology needs both: widen --train, or check --target."
        )
    return Record(fire, Climatology.of(fire, held, calendar, size), calendar, size)


def _possible(inputs: Inputs, outlooks: list[Outlook], periods: range, flag: str) -> list[Outlook]:
    """The outlooks for these periods that have an answer and all their inputs."""
    answered = [of for of in outlooks if of.target in periods and of.target in inputs.target.fire.held]
    possible = [outlook for outlook in answered if not inputs.lacking(outlook)]
    for lead in sorted(set(inputs.card.leads) - {outlook.lead for outlook in possible}):
        lacking = (inputs.lacking(outlook) for outlook in reversed(answered) if outlook.lead == lead)
        raise WfcastError(
            f"No period of {flag} can be forecast at lead {lead}: there is no {next(lacking, 'record of its fire')}. "
            f"Change {flag}, or the inputs."
        )
    if len(possible) < len(answered) / 2:
        log.warning(
            "Only %d of the %d outlooks in %s have all their inputs.", len(possible), len(answered), flag
        )
    return possible


def _new_network(card: OutlookCard, sampler: samples.Sampler, seed: int) -> Departure:
    with seeded(seed, torch.device("cpu")):
        network = card.build()
    sampler.fill_pool()
    if not sampler.pool[:, -1].any():
        raise WfcastError(
            "Too few cells burn in more than one year to learn from. Check --target, or widen --train."
        )
    spread, mean = torch.std_mean(torch.from_numpy(sampler.pool[::7, :-1]).float(), dim=0)
    network.mean, network.spread = mean, torch.where(spread > 1e-5, spread, 1)
    return network.eval()


def _schedule(sampler: samples.Sampler, run: Run) -> Schedule:
    usual = SCHEDULES[sampler.inputs.card.preset]
    cells = len({outlook.target for outlook in sampler.outlooks}) * len(sampler.places)
    per_epoch = usual.steps_per_epoch * usual.batch_size * samples.SCATTERED
    return run.schedule(usual, most_epochs=max(MOST_PASSES * cells // per_epoch, usual.epochs))


def _fit(network: Departure, sampler: samples.Sampler, to_check: list[Outlook], run: Run) -> None:
    inputs, card, schedule = sampler.inputs, sampler.inputs.card, _schedule(sampler, run)
    checks = samples.draw_checks(inputs, to_check, SELECTION_CELLS)
    fire = np.concatenate([check.fire for check in checks])
    if not fire.any():
        raise WfcastError(f"There is no fire to validate on in {card.training['validation']}. Change --val.")

    def validation_ap(candidate: Departure) -> float:
        probability = samples.probabilities(samples.run_checks(candidate, inputs, checks), checks, card)
        return round(float(scores.average_precision(scores.tally(probability, fire))), 5)

    identity = {"years": card.training, "inputs": card.inputs, "leads": card.leads, "grid": card.grid}
    identity["settings"] = [card.architecture, card.sizes]
    identity["values"] = [zlib.crc32(part.numpy().data) for part in inputs.target.climatology.buffers()]
    fitting = Fitting(network, Lesson(sampler.draw, samples.loss, identity), schedule, run.checkpoint)
    if run.resume:
        fitting.resume()
    history = fitting.run(validation_ap)
    card.training = card.training | {"schedule": asdict(schedule), **asdict(history)}
    card.trust = _trust(samples.run_checks(network, inputs, checks), checks, card)


def _trust(logits: np.ndarray, checks: list[samples.Check], card: OutlookCard) -> float:
    """On little data a network can do worse than climatology. Its departure is then cut back, if need be to none."""
    fire = np.concatenate([check.fire for check in checks])
    errors = {
        trust: np.mean((samples.probabilities(logits, checks, replace(card, trust=trust)) - fire) ** 2)
        for trust in (1.0, 0.75, 0.5, 0.25, 0.0)
    }
    trust = next(trust for trust, error in errors.items() if error <= min(errors.values()) * (1 + TOLERANCE))
    if trust < 1:
        log.warning(
            "Validation bore out only %.0f%% of the departure from climatology; outlooks use that.",
            100 * trust,
        )
    return trust


def _judge(network: Departure, inputs: Inputs, to_check: list[Outlook], lead: int) -> dict[str, Any]:
    """Score one lead on validation patches, and put its thresholds on the card."""
    of_lead = [outlook for outlook in to_check if outlook.lead == lead]
    checks = samples.draw_checks(inputs, of_lead, JUDGING_CELLS)
    fire, model = (
        np.concatenate([check.fire for check in checks]),
        samples.probabilities(samples.run_checks(network, inputs, checks), checks, inputs.card),
    )
    baselines = [check.local.baselines(check.scored) for check in checks]
    forecasts = {"model": model} | {
        name: np.concatenate([of[name] for of in baselines]) for name in baselines[0]
    }
    tallies = {name: scores.tally(values, fire) for name, values in forecasts.items()}
    inputs.card.thresholds[str(lead)] = {
        name: scores.best_threshold(tally) for name, tally in tallies.items()
    }
    precision = {name: scores.reported(scores.average_precision(tally)) for name, tally in tallies.items()}
    return {
        "lead": lead,
        "average_precision": precision.pop("model"),
        "baselines": precision,
        "expected_over_observed": scores.reported(
            scores.ratio(model.sum(dtype=float), fire.sum(dtype=float))
        ),
    }
