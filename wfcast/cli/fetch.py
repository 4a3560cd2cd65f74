from typing import Any

import click

import wfcast
from wfcast.cli import options
from wfcast.cli.printing import print_table
from wfcast.days import describe, describe_runs

account = options.together(
    click.option(
        "--source",
        type=click.Choice(["earthengine", "open"], case_sensitive=False),
        help="`open` needs no account.  [default: the workspace's, or earthengine]",
    ),
    click.option(
        "--project",
        envvar="WFCAST_PROJECT",
        help="A Google Cloud project that is registered for Earth Engine.",
    ),
    click.option("--key-file", type=options.PATH, help="A service account's JSON key."),
)


@click.command("fetch")
@click.option(
    "--region", help="A state, country or province, west,south,east,north in degrees, or a vector file."
)
@options.workspace
@account
@click.option(
    "--layers",
    multiple=True,
    default=["spread"],
    metavar="SET",
    help="spread, occurrence, seasonal, fires (and nothing else), or single layers.",
)
@click.option("--sensor", type=options.SENSORS, help="[default: both]")
@options.period
@click.option("--grid", help="The cell size of a new workspace.  [default: 1km]")
@click.option("--dry-run", is_flag=True, help="Show the requests and their bytes, and fetch nothing.")
@options.scheduler
def command(**settings: Any) -> None:
    """Fetch fires, weather and terrain: by default the latest 30 days."""
    result = wfcast.fetch(**settings)
    requests, size = (sum(totals[at] for totals in result.requests.values()) for at in (0, 1))
    if settings["dry_run"]:
        rows = [*result.requests.items(), (f"All of {describe(result.days)}", (requests, size))]
        print_table(
            ["From", "Requests", "MB"], [(name, count, f"{size / 1e6:,.1f}") for name, (count, size) in rows]
        )
        return
    click.echo(
        f"Fetched about {size / 1e6:,.1f} MB in {requests} request(s)."
        if requests
        else "Nothing new to fetch."
    )
    for sensor, days in result.fire_days.items():
        click.echo(f"{sensor.upper()} fires: {describe_runs(days) or 'no complete day'}")
    if forecast := set().union(*result.forecast_days.values()):
        click.echo(f"Weather is a forecast until observations arrive: {describe_runs(forecast)}")
    click.echo(result.seasonal or result.workspace)
