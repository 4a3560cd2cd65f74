"""Scoring outlooks over the cells that burned in training, beside plain and smoothed climatology."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from wfcast.days import describe, to_date, today
from wfcast.errors import WfcastError
from wfcast.forecast.tallies import MODEL, ScoredCells, Tallies
from wfcast.marks import marked
from wfcast.models.bundle import Bundle
from wfcast.outlook.card import OutlookCard, days_used
from wfcast.outlook.figures import plot_skill
from wfcast.outlook.inference import Model, Scene
from wfcast.outlook.inputs import Inputs, Outlook
from wfcast.outlook.sources import Locations, Sources, open_for
from wfcast.outlook.windows import whole
from wfcast.periods import month_of
from wfcast.products.reliability import write_evaluation
from wfcast.progress import track

log = logging.getLogger(__name__)

# A dry spell lifts a whole region for weeks, so the bootstrap draws whole maps, this many months at a time.
BLOCK_MONTHS = 2


@dataclass(frozen=True)
class Verifier:
    """A model's outlooks for some periods, set against what burned."""

    model: Model
    inputs: Inputs
    # Those that can be made, and whose answer is known.
    outlooks: list[Outlook]

    @classmethod
    def open(
        cls, model: Model, sources: Sources, days: range | None, lead: int | None, scratch: Path
    ) -> "Verifier":
        calendar, periods = sources.cube.calendar, _test_periods(model.card, sources, days)
        asked = [Outlook(calendar, period, lead) for lead in model.leads(lead) for period in periods]
        inputs = Inputs.stage(model.card, sources, model.climatologies, asked, scratch, with_truth=True)
        problems = {
            outlook: inputs.lacking(outlook)
            if outlook.target in inputs.target.fire.held
            else "record of what burned"
            for outlook in asked
        }
        possible = [outlook for outlook in asked if not problems[outlook]]
        if skipped := [outlook for outlook in asked if problems[outlook]]:
            why = f"for {describe(skipped[-1].days)} there is no {problems[skipped[-1]]}"
            if not possible:
                raise WfcastError(f"Nothing can be scored: {why}. Change --test, or the data.")
            log.warning("%d of %d outlooks are not scored; %s.", len(skipped), len(asked), why)
        return cls(model, inputs, possible)

    def cells(self, outlook: Outlook) -> ScoredCells:
        inputs, scene = self.inputs, Scene.of(self.inputs, outlook)
        truth = inputs.truth(outlook.target, whole(inputs.grid))
        scored = inputs.target.climatology.burned & scene.local.covered & np.isfinite(truth)
        count = np.count_nonzero(scored)
        return ScoredCells(
            {MODEL: self.model.probability(scene)[scored], **scene.local.baselines(scored)},
            truth[scored],
            inputs.recent.fire.read(inputs.last_fire(outlook))[0][scored] == 0,
            np.ones(count),
            np.full(count, month_of(outlook.days.start) // BLOCK_MONTHS),
        )


def days_since_training(bundle: Bundle) -> range:
    card = bundle.card(OutlookCard)
    return range(max(days_used(card, use).stop for use in ("period", "validation")), today())


def _test_periods(card: OutlookCard, sources: Sources, days: range | None) -> list[int]:
    cube, trained = sources.cube, days_used(card, "period")
    held = cube.periods(card.variables("fire")[0].name).tolist()
    if days is None:
        unseen = max(trained.stop, days_used(card, "validation").stop)
        periods, wanted = (
            [period for period in held if period >= cube.calendar.number(unseen)],
            f"{to_date(unseen)} on",
        )
    else:
        periods, wanted = [period for period in cube.calendar.within(days) if period in held], describe(days)
    if not periods:
        raise WfcastError(
            f"{cube.name} holds no whole period from {wanted}. Give --test with years that it holds."
        )
    if set(periods) & set(cube.calendar.within(trained)):
        raise WfcastError(
            f"The model and its climatology were made from {describe(trained)}, so a score there would mean nothing. "
            "Give --test with other years."
        )
    return periods


def tally(cells: Iterable[ScoredCells]) -> Tallies:
    return reduce(Tallies.add, map(Tallies.of, cells))


def evaluate_outlook(
    bundle: Bundle, locations: Locations, days: range | None, lead: int | None, device: str, out: Path | None
) -> dict[str, Any]:
    """Scores at the shortest lead, and under "by_lead" at each. Without `days`, on all years after the model's."""
    sources, model = open_for(bundle, locations), Model.load(bundle, device)
    folder = out or locations.folder("evaluations", bundle, lead)
    verifier, by_lead = Verifier.open(model, sources, days, lead, folder), []
    for step in sorted({outlook.lead for outlook in verifier.outlooks}):
        outlooks = [outlook for outlook in verifier.outlooks if outlook.lead == step]
        tallies = tally(map(verifier.cells, track(outlooks, f"Scoring lead {step}")))
        if not tallies.blocks:
            raise WfcastError(
                "Nothing can be scored: no cell that burned in training is known in these years."
            )
        by_lead.append(
            {"lead": step, "periods": len(outlooks), **tallies.summary(model.card.thresholds[str(step)])}
        )

    targets, calendar = {outlook.target for outlook in verifier.outlooks}, sources.cube.calendar
    scored = calendar.days(min(targets), max(targets))
    reused = len(targets.intersection(calendar.within(days_used(model.card, "validation"))))
    simulated = model.card.simulated or sources.simulated
    subject = f"{bundle.label} on {sources.cube.name}, {describe(scored)}, cells that burned in training"
    warning = (
        f". NOT AN INDEPENDENT TEST: {reused} of these periods chose the model's epoch" if reused else ""
    )
    result = {
        "title": marked(f"{subject}, lead {by_lead[0]['lead']}{warning}", simulated),
        "model": bundle.label,
        "start": str(to_date(scored[0])),
        "end": str(to_date(scored[-1])),
        "periods_seen_in_validation": reused,
        "simulated": simulated,
        **by_lead[0],
        "by_lead": by_lead,
    }
    folder = out or folder / describe(scored)
    skill = plot_skill(
        folder / "skill_by_lead.png",
        {model.card.architecture: by_lead},
        calendar,
        subject + warning,
        simulated,
    )
    return write_evaluation(folder, result, skill)
