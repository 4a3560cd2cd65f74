from typing import Any

import click

import wfcast
from wfcast.cli import options


@click.command("report")
@click.option(
    "--date", metavar="DATE", help="The UTC day to brief.  [default: after the latest complete one]"
)
@options.model
@options.workspace
@options.sensor
@options.device
@options.scheduler
@options.offline
@options.out
def command(**settings: Any) -> None:
    """Write the briefing: one HTML file that works offline."""
    click.echo(wfcast.report(**settings).path)
