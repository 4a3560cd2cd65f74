from pathlib import Path

import click

import wfcast
from wfcast.cli import options
from wfcast.cli.printing import print_paths
from wfcast.marks import marked


@click.command("demo")
@click.option("--out", type=options.PATH, default="wfcast-demo", help="The folder to write to.")
@options.seed
def command(out: Path, seed: int) -> None:
    """Try wfcast on a simulated island, with no network or account."""
    files = wfcast.demo(out, seed)
    click.echo(marked("these files show how wfcast works, and say nothing of its skill.", True))
    print_paths(files)
