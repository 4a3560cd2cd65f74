from typing import Any

import click

import wfcast
from wfcast.cli import options
from wfcast.cli.printing import number, print_paths, print_table
from wfcast.files import to_json

SCORES = {
    "average_precision": "Average precision (AP)",
    "average_precision_new": "AP on newly burning cells",
    "roc_auc": "ROC AUC",
    "brier": "Brier score",
    "expected_over_observed": "Expected / observed cells",
    "threshold": "Threshold for the rest",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "iou": "IoU",
    "accuracy": "Accuracy",
}
CONFUSION = {"tp": "Hits", "fp": "False alarms", "fn": "Misses", "tn": "Correct negatives"}
SMALL_DIFFERENCES = ("brier", "accuracy")


@click.command("evaluate")
@options.period
@click.option("--test", metavar="PERIOD", help="The period in one word: 2020, or 2020:2022.")
@options.lead
@options.model
@options.workspace
@options.sensor
@options.data
@options.device
@options.precision
@options.scheduler
@options.offline
@options.out
@options.as_json
def command(as_json: bool, **settings: Any) -> None:
    """Score a model against what burned, beside rules of thumb."""
    result = wfcast.evaluate(**settings)
    if as_json:
        click.echo(to_json(result))
        return
    click.echo(result["title"] + "\n")
    _print_scores(result)
    if "centre_crops" in result:
        click.echo(
            "\nCentre crops of 32×32 cells. They are centred on the next day's fire, which flatters every score:\n"
        )
        _print_scores(result["centre_crops"])
    click.echo()
    print_paths(result["files"])


def _print_scores(result: dict[str, Any]) -> None:
    columns = {"model": result, **result["baselines"]}
    rows = [
        [
            label,
            *(
                number(of[key], 6 if key in SMALL_DIFFERENCES else 3) if key in of else ""
                for of in columns.values()
            ),
        ]
        for key, label in SCORES.items()
        if key in result
    ]
    if all("confusion" in of for of in columns.values()):
        rows += [
            [label, *(f"{of['confusion'][key]:,}" for of in columns.values())]
            for key, label in CONFUSION.items()
        ]
    print_table(["", *columns], rows)
    if intervals := result.get("intervals"):
        click.echo()
        print_table(
            ["95% intervals", "from", "to"],
            ([name.replace("_", " "), *map(number, ends)] for name, ends in intervals.items()),
        )
