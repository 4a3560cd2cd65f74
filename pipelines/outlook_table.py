"""Train the five outlook models on one cube, and write their skill at five leads, with 95% intervals.

    python pipelines/outlook_table.py CUBE --indices DIR [--global-data FILE] \\
        --train 2003:2018 --val 2019 --test 2020:2022 --out DIR

A model that is already in the folder is kept, so a run that was cut off goes on where it stopped.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import wfcast
from wfcast.days import parse_period
from wfcast.files import write_json, write_text
from wfcast.forecast.tallies import MODEL, Tallies
from wfcast.models.bundle import CARD, Bundle
from wfcast.outlook.evaluation import Verifier
from wfcast.outlook.figures import BASELINES, plot_skill
from wfcast.outlook.inference import Model
from wfcast.outlook.sources import Locations, open_for

MODELS = ("unet++", "vit", "televit-indices", "televit-global", "televit")
# What the indices and the global view add is measured against the same transformer without them.
PLAIN = "vit"


def compare(verifiers: dict[str, Verifier], lead: int) -> dict[str, dict[str, Any]]:
    """Each model's scores on the outlooks that all can make. The bootstrap draws the same months for all."""
    shared = set.intersection(*(set(verifier.outlooks) for verifier in verifiers.values()))
    totals: dict[str, Tallies] = {}
    for outlook in sorted((of for of in shared if of.lead == lead), key=lambda of: of.target):
        cells = {name: verifier.cells(outlook) for name, verifier in verifiers.items()}
        for name, of in cells.items():
            tallies = Tallies.of(
                replace(of, forecasts={**of.forecasts, PLAIN: cells[PLAIN].forecasts[MODEL]})
            )
            totals[name] = totals[name].add(tallies) if name in totals else tallies
    thresholds = {name: verifier.model.card.thresholds[str(lead)] for name, verifier in verifiers.items()}
    return {
        name: {"lead": lead, **tallies.summary(thresholds[name] | {PLAIN: thresholds[PLAIN][MODEL]})}
        for name, tallies in totals.items()
    }


def cell(scores: dict[str, Any], less: str | None) -> str:
    value = scores["average_precision"] - (scores["baselines"][less]["average_precision"] if less else 0)
    style = "+.4f" if less == PLAIN else "+.3f" if less else ".3f"
    ends = scores["intervals"].get(f"difference_from_{less}" if less else "average_precision", [])
    return f"{value:{style}} ({', '.join(format(end, style) for end in ends) or 'too few months'})"


def markdown(results: dict[str, list[dict[str, Any]]]) -> str:
    lines, plain = [], results[PLAIN]
    titles = {
        None: "Average precision",
        "smoothed_climatology": "Less smoothed climatology",
        PLAIN: f"Less {PLAIN}",
    }
    for less, title in titles.items():
        rows = [[title, *(f"Lead {of['lead']}" for of in plain)], ["---"] * (len(plain) + 1)]
        for name in () if less else BASELINES:
            rows.append(
                [
                    name.replace("_", " "),
                    *(f"{of['baselines'][name]['average_precision']:.3f}" for of in plain),
                ]
            )
        rows += [
            [name, *(cell(of, less) for of in by_lead)] for name, by_lead in results.items() if name != less
        ]
        lines += [*(f"| {' | '.join(row)} |" for row in rows), ""]
    return "\n".join(lines)


def run(test: str, out: Path, **settings: Any) -> Path:
    verifiers = {}
    for name in MODELS:
        folder = out / name
        bundle = (
            Bundle.open(folder)
            if (folder / CARD).exists()
            else wfcast.train(model=name, out=folder, **settings)
        )
        sources = open_for(bundle, Locations(data=settings["data"]))
        verifiers[name] = Verifier.open(Model.load(bundle, None), sources, parse_period(test), None, out)
    card = verifiers[PLAIN].model.card
    by_lead = [compare(verifiers, lead) for lead in card.leads]
    results = {name: [scores[name] for scores in by_lead] for name in MODELS}
    note = f"{sources.cube.name}: trained on {card.training['period']}, scored on {test}"
    write_json(out / "table.json", results)
    plot_skill(out / "skill_by_lead.png", results, sources.cube.calendar, note, card.simulated)
    return write_text(out / "table.md", f"{'SIMULATED DATA. ' * card.simulated}{note}\n\n{markdown(results)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    for option in ("--train", "--val", "--test"):
        parser.add_argument(option, required=True)
    for option in ("--target", "--indices", "--global-data", "--preset"):
        parser.add_argument(option)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        print(run(**vars(parser.parse_args())))
    except wfcast.WfcastError as error:
        parser.exit(1, f"Error: {error}\n")
