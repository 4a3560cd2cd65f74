from collections.abc import Callable
from typing import Any

import click

import wfcast
from wfcast.attribution.table import TITLES, amount, ranked_rows
from wfcast.cli import options
from wfcast.cli.printing import print_paths, print_table
from wfcast.files import to_json
from wfcast.marks import marked

COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "input": ("Input", str),
    "mean_absolute": ("Mean absolute", amount),
    "contribution": ("Contribution", lambda value: amount(value, signed=True)),
    "standard_error": ("Standard error", amount),
    "positive_contribution_ratio": ("Positive ratio", "{:.1%}".format),
    "in_words": ("", str),
}
# The CSV file holds them all.
MOST_ROWS = 20


@click.command("explain")
@click.option(
    "--date", metavar="DATE", help="The UTC day of the forecast.  [default: after the latest complete one]"
)
@click.option("--method", type=click.Choice(list(TITLES), case_sensitive=False), default="shapley")
@click.option("--at", metavar="LON,LAT", help="Explain the fire at this point, or else the place.")
@click.option("--radius", metavar="DISTANCE", help="With --at: explain a disc, such as 10km, fire or not.")
@click.option("--area", type=options.PATH, metavar="FILE", help="Explain the polygons of a vector file.")
@click.option(
    "--layer", metavar="NAME", help="gradcam: the network's layer.  [default: the first convolution]"
)
@click.option(
    "--draws", type=int, help="shapley, gradient-shap: more give a smaller error.  [default: 32 or 128]"
)
@options.seed
@options.lead
@options.model
@options.workspace
@options.sensor
@options.data
@click.option(
    "--test", metavar="PART", help="Benchmark: the split or years.  [default: test, or the last year]"
)
@click.option("--sample", type=int, metavar="N", help="Benchmark: explain this sample alone, counted from 0.")
@click.option("--limit", type=int, help="Benchmark: average over this many samples.  [default: 100]")
@options.device
@options.scheduler
@options.offline
@options.out
@options.as_json
def command(as_json: bool, **settings: Any) -> None:
    """Say why a forecast is what it is."""
    result = wfcast.explain(**settings)
    if as_json:
        click.echo(to_json(result))
        return
    click.echo(marked(result["title"], result["simulated"]))
    click.echo(
        f"{amount(result['prediction'])} {result.get('explained', 'cells with fire expected')}, "
        f"against {amount(result['baseline'])} at the baseline.\n"
    )
    if rows := ranked_rows(result)[:MOST_ROWS]:
        columns = {key: column for key, column in COLUMNS.items() if key in rows[0]}
        print_table(
            [title for title, _ in columns.values()],
            ([text(row[key]) for key, (_, text) in columns.items()] for row in rows),
        )
        click.echo()
    for note in result.get("notes", ()):
        click.echo(note)
    print_paths(result["files"])
