from typing import Any

import click

import wfcast
from wfcast.cli import options
from wfcast.cli.printing import print_paths
from wfcast.marks import marked


@click.command("predict")
@click.option(
    "--date", metavar="DATE", help="The UTC day to forecast.  [default: after the latest complete one]"
)
@click.option("--until", metavar="DATE", help="Also forecast each day up to this one.")
@options.lead
@options.model
@options.workspace
@options.sensor
@options.data
@click.option("--assets", type=options.PATH, help="Rank the points, lines or polygons of this file by risk.")
@click.option("--assets-crs", metavar="CRS", help="That file's coordinate system, if it lacks one.")
@options.device
@options.precision
@options.scheduler
@options.offline
@options.out
def command(**settings: Any) -> None:
    """Write a map of fire probability."""
    for forecast in wfcast.predict(**settings):
        summary = (
            f"{forecast.date}: {forecast.expected_cells:,.1f} cells with fire expected, "
            f"highest probability {forecast.peak:.1%}"
        )
        click.echo(marked(summary, forecast.provenance["simulated"]))
        print_paths(forecast.files)
