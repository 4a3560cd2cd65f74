from pathlib import Path

import click

import wfcast
from wfcast.cli import options
from wfcast.files import to_json
from wfcast.geo.distances import describe_distance

MOST_LISTED = 8


@click.command("info")
@options.workspace
@options.as_json
def command(workspace: Path | None, as_json: bool) -> None:
    """Show what the workspace holds, and its gaps."""
    held = wfcast.info(workspace)
    if as_json:
        click.echo(to_json(held))
        return
    grid = held["grid"]
    height, width = grid["shape"]
    click.echo(
        f"{held['workspace']}: {held['region']}, from {held['source']}{' (SIMULATED DATA)' * held['simulated']}"
    )
    click.echo(f"Grid: {height} × {width} cells of {describe_distance(grid['cell_metres'])}, {grid['crs']}")
    for sensor, fires in held["fires"].items():
        click.echo(
            f"\n{sensor.upper()} ({', '.join(fires['satellites'])}): {fires['records']:,} records and "
            f"{fires['static_records']:,} of static heat, over {fires['share_of_region']:.0%} of the region"
        )
        for status in ("complete", "partial", "gaps", *["failed"] * bool(fires["failed"])):
            click.echo(f"  {status:9}{_listed(fires[status]) or 'none'}")
    if held["layers"]:
        click.echo()
    for name, layer in held["layers"].items():
        forecast = f" (a weather forecast for {_listed(layer['forecast'])})" if layer["forecast"] else ""
        click.echo(f"{name} ({layer['unit']}): {_listed(layer['days']) or 'static'}{forecast}")


def _listed(periods: list[str]) -> str:
    """The latest ones, which a forecast needs."""
    earlier = f"{len(periods) - MOST_LISTED} earlier, " if len(periods) > MOST_LISTED else ""
    return earlier + ", ".join(periods[-MOST_LISTED:])
