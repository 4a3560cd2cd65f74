from dataclasses import asdict
from typing import Any

import click

import wfcast
from wfcast.cli import options
from wfcast.cli.fetch import account
from wfcast.files import to_json


@click.command("doctor")
@options.workspace
@account
@options.as_json
def command(as_json: bool, **settings: Any) -> None:
    """Check credentials, and the bands and values of every asset."""
    checks = wfcast.doctor(**settings)
    if as_json:
        click.echo(to_json([asdict(check) for check in checks]))
    for check in () if as_json else checks:
        verdict = click.style("ok    ", fg="green") if check.passed else click.style("FAILED", fg="red")
        click.echo(f"{verdict} {check.name}: {check.finding}")
    if failed := sum(not check.passed for check in checks):
        raise click.ClickException(f"{failed} of {len(checks)} check(s) failed.")
