from pathlib import Path

import click

import wfcast
from wfcast.cli import options


@click.command("publish")
@click.argument("folder", type=options.PATH)
@click.argument("destination")
def command(folder: Path, destination: str) -> None:
    """Catalogue a folder of outputs and copy it to a URL such as s3://bucket/fires."""
    for name in wfcast.publish(folder, destination):
        click.echo(name)
