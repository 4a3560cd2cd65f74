from typing import Any

import click

import wfcast
from wfcast.cli import options
from wfcast.cli.printing import number, print_table


@click.command("train")
@click.option(
    "--model", default="spread-net", metavar="ARCH", help="An architecture that `wfcast models` lists."
)
@click.option(
    "--workspace", "-w", type=options.PATH, multiple=True, help="A workspace to learn from; repeatable."
)
@click.option(
    "--val-workspace", type=options.PATH, multiple=True, help="Validate on this whole other region."
)
@options.sensor
@click.option("--layers", multiple=True, callback=options.comma_list, help="Layers or drivers to use: A,B.")
@options.data
@click.option("--target", help="Seasonal: the cube's fire variable.")
@click.option("--preset", help="Seasonal: `paper` for the published sizes.")
@click.option("--head", help="Seasonal: the kind of output head.")
@click.option(
    "--lead", type=click.IntRange(1), multiple=True, help="Next-day: the longest lead. Seasonal: repeatable."
)
@click.option("--train", metavar="PERIOD", help="2003:2018, or 2024-06-01:2024-08-31.")
@click.option("--val", metavar="PERIOD", help="The validation period.  [default: the last part]")
@click.option("--epochs", type=click.IntRange(1), help="Stop after this many.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Stop after this long.")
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
    click.echo(bundle.path)
