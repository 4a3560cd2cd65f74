"""Options that several commands share, declared once so that they mean the same everywhere."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from wfcast.arguments import comma_list
from wfcast.cube import sensors

PATH = click.Path(path_type=Path)
SENSORS = click.Choice(sensors.SENSORS, case_sensitive=False)
FIRE_KINDS = click.Choice(sensors.FIRE_KINDS, case_sensitive=False)
COUNTS = click.Choice(["events", "fire-days", "records"])


def together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


workspace = click.option(
    "--workspace",
    "-w",
    type=PATH,
    envvar="WFCAST_WORKSPACE",
    help="The workspace folder.  [default: ./wfcast-data]",
)
out = click.option("--out", type=PATH, help="The folder to write to.  [default: inside the workspace]")
region = click.option(
    "--region",
    help="A US state, west,south,east,north in degrees, or a vector file. `fetch` also takes a country.",
)
period = together(
    click.option("--start", metavar="DATE", help="The first day, as YYYY-MM-DD."),
    click.option("--end", metavar="DATE", help="The last day."),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
offline = click.option("--offline", is_flag=True, help="Fetch nothing; use only what the workspace holds.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Do the work on this Dask cluster.")
seed = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Seeds all that is random.")
sensor = click.option(
    "--sensor",
    type=SENSORS,
    help="Whose detections to use.  [default: VIIRS where the workspace has it]",
)
model = click.option(
    "--model",
    default=["builtin"],
    multiple=True,
    metavar="BUNDLE",
    help="A folder that `train` wrote. Repeat it for an ensemble.",
)
lead = click.option(
    "--lead",
    type=click.IntRange(1),
    help="Steps from the last observed one to the forecast one.  [default: 1]",
)
data = together(
    click.option(
        "--data", type=PATH, help="A seasonal cube or a benchmark folder, in place of the workspace."
    ),
    click.option("--indices", type=PATH, help="Seasonal: a folder of NOAA climate index files."),
    click.option("--global-data", type=PATH, help="Seasonal: a cube for the global view."),
)
device = click.option("--device", default="auto", help="cpu, cuda, cuda:1 or mps.")
precision = click.option(
    "--precision",
    type=click.Choice(["float32", "bfloat16"]),
    help="bfloat16 is faster on hardware that has it.  [default: float32, except for large seasonal models]",
)
# How to read a file of fires that does not explain itself.
columns = together(
    click.option("--x-column", help="The column of longitudes or eastings."),
    click.option("--y-column", help="The column of latitudes or northings."),
    click.option("--date-column", help="The column of the fires' dates."),
    click.option(
        "--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="Settles dates such as 03/04/2020."
    ),
)
fire_layout = together(
    click.option("--crs", help="The files' coordinate system, if they lack it: EPSG:3310."),
    columns,
    click.option("--time-column", help="The column of UTC times."),
    click.option("--frp-column", help="The column of fire radiative power, in MW."),
)


def names(flag: str, text: str, **settings: Any) -> Any:
    """An option that may be repeated, or given once with commas."""

    def split(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
        return comma_list(",".join(given))

    return click.option(flag, multiple=True, callback=split, metavar="A,B", help=text, **settings)
