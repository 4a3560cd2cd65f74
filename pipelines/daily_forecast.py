"""The morning run: fetch what is new, forecast, verify the last days, write the report, publish.

    python pipelines/daily_forecast.py --workspace california --out s3://bucket/fires

Make the workspace once, with `wfcast fetch` or `wfcast ingest`. The run is safe to repeat, and one that
overlaps another waits for it. Its exit status is 3 when the data is stale, and 1 on any other failure.
"""

import logging
import sys
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import click
from filelock import FileLock

import wfcast
from wfcast.cube.sensors import SENSORS
from wfcast.cube.workspace import REMOTE_SOURCES
from wfcast.files import write_json, write_text

STALE = 3
log = logging.getLogger("wfcast.daily")


def fetch_each_sensor(workspace: Path, layers: tuple[str, ...]) -> None:
    for sensor in SENSORS:
        try:
            wfcast.fetch(workspace=workspace, sensor=sensor, layers=layers)
        except wfcast.WfcastError as error:
            log.warning("Going on without new %s data. %s", sensor.upper(), error)


def forecast_and_brief(workspace: Path, model: str, site: Path) -> int:
    """Write into `site`, and return how many days ago the last observed day was."""
    settings = {"workspace": workspace, "model": model, "offline": True}
    briefing = wfcast.report(**settings)
    first = briefing.forecasts[0]
    for other in set(SENSORS) - {first.provenance["sensor"]}:
        try:
            wfcast.predict(first.date, sensor=other, **settings)
        except wfcast.WfcastError as error:
            log.info("No %s forecast. %s", other.upper(), error)
    page = briefing.path.read_text(encoding="utf-8")
    for name in ("report.html", f"reports/{first.date}.html"):
        write_text(site / name, page)
    write_json(site / f"verification/{first.date}.json", [asdict(row) for row in briefing.verification])
    return (datetime.now(UTC).date() - first.date).days + 1


@click.command(help=__doc__)
@click.option(
    "--workspace", type=click.Path(path_type=Path), default="wfcast-data", envvar="WFCAST_WORKSPACE"
)
@click.option("--out", required=True, help="A folder, or a URL that fsspec reaches.")
@click.option("--model", default="builtin", show_default=True)
@click.option(
    "--layers", multiple=True, default=["fires"], help="A layer, or set of layers, that the model needs."
)
@click.option(
    "--max-age",
    default=2,
    show_default=True,
    help="Days since the last complete one that still count as fresh.",
)
def main(workspace: Path, out: str, model: str, layers: tuple[str, ...], max_age: int) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("wfcast").setLevel(logging.INFO)
    site = workspace / "forecasts"
    try:
        source = wfcast.info(workspace)["source"]
        with FileLock(workspace / ".daily.lock"):
            if source in REMOTE_SOURCES:
                fetch_each_sensor(workspace, layers)
            age = forecast_and_brief(workspace, model, site)
            click.echo(f"Published {len(wfcast.publish(site, out))} new or changed files.")
    except (wfcast.WfcastError, OSError) as error:
        raise click.ClickException(str(error)) from None
    if age > max_age:
        log.error("The data is stale: its last complete day was %d days ago.", age)
        sys.exit(STALE)


if __name__ == "__main__":
    main()
