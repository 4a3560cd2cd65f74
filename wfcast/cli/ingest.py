from pathlib import Path
from typing import Any

import click

import wfcast
from wfcast.cli import options
from wfcast.days import describe_runs

UNKNOWN = {"partial": "Cut short, so unknown", "gap": "Implausibly quiet, so unknown"}


@click.command("ingest")
@click.argument("files", nargs=-1, required=True, type=options.PATH)
@options.workspace
@options.region
@click.option("--grid", help="The cell size of a new workspace.  [default: 1km]")
@options.period
@click.option("--covers", metavar="REGION", help="Where the files looked.  [default: their records' extent]")
@click.option(
    "--sensor",
    type=options.FIRE_KINDS,
    help="For files that do not say.",
)
@options.fire_layout
@click.option(
    "--layer", help="Read rasters or station readings, as this layer: elevation, ndvi, or a name of your own."
)
@click.option("--variable", help="The raster's variable or band, or the readings' column.")
@click.option("--unit", help="The values' unit, if the file lacks it or has it wrong: ft, degC, mph.")
@click.option("--stations", type=options.PATH, help="A table of where the readings' weather stations stand.")
def command(files: tuple[Path, ...], **settings: Any) -> None:
    """Add files of fires, raster layers or station weather to the workspace."""
    result = wfcast.ingest(files, **settings)
    if result.layer:
        click.echo(f"Added {result.added:,} new time step(s) of {result.layer}.")
    else:
        click.echo(f"Added {result.added:,} {' and '.join(result.sensors)} records.")
    for reason, count in result.dropped.items():
        click.echo(f"Dropped {count:,} {result.counted}: {reason}")
    for status, days in result.unknown.items():
        if days:
            click.echo(f"{UNKNOWN[status]}: {describe_runs(days)}")
    click.echo(result.workspace)
