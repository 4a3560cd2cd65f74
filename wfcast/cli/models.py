from pathlib import Path

import click

import wfcast
from wfcast.cli import options
from wfcast.cli.printing import print_table
from wfcast.files import to_json
from wfcast.marks import marked


@click.command("models")
@options.workspace
@options.as_json
def command(workspace: Path | None, as_json: bool) -> None:
    """List the architectures, and the models at hand."""
    found = wfcast.list_models(workspace)
    if as_json:
        click.echo(to_json(found))
        return
    print_table(
        ["Architecture", "Parameters", "MFLOPs", ""],
        (
            [
                of["name"],
                f"{of['parameters']:>10,}",
                f"{of['flops'] / 1e6:7,.1f}" if of["flops"] else "",
                of["description"],
            ]
            for of in found["architectures"]
        ),
    )
    click.echo("For one 32×32 window of twelve inputs, or one patch of the small seasonal preset.\n")
    print_table(
        ["Model", "Architecture", "It knows"],
        ([of["model"], of["architecture"], marked(of["knows"], of["simulated"])] for of in found["bundles"]),
    )
