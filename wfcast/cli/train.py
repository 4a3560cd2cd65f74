from typing import Any

import click

import wfcast
from wfcast.cli import options
from wfcast.cli.printing import number, print_table


@click.command("train")
@click.option(
    "--model", metavar="ARCH", help="An architecture that `wfcast models` lists.  [default: spread-net]"
)
@click.option(
    "--from", "from_", metavar="BUNDLE", help="Start from this model, or builtin, and add the cube's layers."
)
@click.option(
    "--workspace", "-w", type=options.PATH, multiple=True, help="A workspace to learn from; repeatable."
)
@click.option(
    "--val-workspace", type=options.PATH, multiple=True, help="Validate on this whole other region."
)
@options.sensor
@options.names("--layers", "Layers or drivers to use: A,B, or none.")
@options.data
@options.names("--without", "Benchmark: features to leave out.")
@click.option(
    "--fraction", type=click.FloatRange(0, 1, min_open=True), help="Benchmark: the share to train on."
)
@click.option("--target", help="Seasonal: the cube's fire variable.")
@click.option("--preset", help="`paper` or `small` sizes.  [default: paper; seasonal: small]")
@click.option("--head", help="Seasonal: the output head, `smooth`, `token` or `class`.")
@click.option(
    "--lead", type=click.IntRange(1), multiple=True, help="Next-day: the longest lead. Seasonal: repeatable."
)
@click.option("--train", metavar="PERIOD", help="2003:2018, or 2024-06-01:2024-08-31.")
@click.option("--val", metavar="PERIOD", help="The validation period.  [default: the last part]")
@click.option("--test", metavar="PERIOD", help="With --from: the days on which both models are compared.")
@click.option("--epochs", type=click.IntRange(1), help="Stop after this many.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Stop after this long.")
@click.option("--batch-size", type=click.IntRange(2), help="[default: 16; on a benchmark, 128]")
@click.option(
    "--learning-rate", type=click.FloatRange(0, min_open=True), help="[default: the architecture's]"
)
@options.seed
@click.option("--resume", is_flag=True, help="Go on from the checkpoint in --out.")
@options.device
@options.offline
@options.out
def command(**settings: Any) -> None:
    """Train a model of your own."""
    bundle = wfcast.train(**settings)
    mark = " (SIMULATED DATA)" if bundle.stored["simulated"] else ""
    for name, by_lead in bundle.stored["scores"].get("validation", {}).items():
        click.echo(f"Validation on {name}{mark}. It chose the epoch and the calibration, so it is no test.")
        rows = (
            [
                of["lead"],
                *map(
                    number, (of["average_precision"], *of["baselines"].values(), of["expected_over_observed"])
                ),
            ]
            for of in by_lead
        )
        print_table(["Lead", "AP", *by_lead[0]["baselines"], "Expected / observed"], rows)
    if "started_from" in (training := bundle.stored["training"]):
        _print_comparison(bundle.stored["scores"]["test"], training, mark)
    click.echo(bundle.path)


def _print_comparison(tests: dict[str, dict[str, Any]], training: dict[str, Any], mark: str) -> None:
    start = training["started_from"]
    if not training["best_epoch"]:
        click.echo(f"No epoch beat {start} in validation, so its weights were kept and calibrated anew.")
    for name, test in tests.items():
        click.echo(f"\nTest on {name}{mark}: {test['days']} days of {test['period']}, which chose nothing.")
        scores = {"This model": test["average_precision"], **test["baselines"]}
        print_table(["", "AP"], ([start if of == "start" else of, number(ap)] for of, ap in scores.items()))
        ends = test["gain_interval"]
        spread = (
            f" (95% interval of the change in AP: {ends[0] - 1:+.1%} to {ends[1] - 1:+.1%})" if ends else ""
        )
        click.echo(f"Against {start}: {test['verdict']}{spread}.")
        if test["days_seen_by_start"]:
            click.echo(
                f"{start} was itself trained on {test['days_seen_by_start']} of these days, which favours it."
            )
