from pathlib import Path
from typing import Any

import click

import wfcast
from wfcast.cli import options
from wfcast.cli.printing import print_paths, print_table
from wfcast.files import to_json
from wfcast.marks import marked

SHOWN_CLUSTERS = 5


@click.command("hotspots")
@click.argument("files", nargs=-1, type=options.PATH)
@options.workspace
@options.out
@click.option("--grid", help="The cell size.  [default: 2km, or a raster's own]")
@options.region
@options.period
@click.option(
    "--count",
    type=options.COUNTS,
    default="events",
    help="An event is one fire, however many times it was detected.",
)
@click.option(
    "--value", "--variable", help="Analyse this column of polygons or points, or this band of a raster."
)
@click.option(
    "--weights",
    type=click.Choice(["band", "inverse", "queen"]),
    default="band",
    help="Equal within --distance; inverse distance; or polygons that touch.",
)
@click.option(
    "--distance", help="How far neighbours reach, as 10km.  [default: five cells; all pairs if inverse]"
)
@click.option(
    "--self-weight", default=1.0, help="A cell's own weight; its nearest neighbour's is 1. 0 gives Gi."
)
@click.option(
    "--inference",
    type=click.Choice(["randomisation", "normal", "permutation"]),
    default="randomisation",
    help="Where p comes from. The normal curve finds false hotspots in sparse counts.",
)
@click.option(
    "--correction", type=click.Choice(["fdr", "none"]), default="fdr", help="For testing many cells."
)
@click.option("--z-threshold", type=float, help="Class by z alone: hot above this, such as 2.")
@click.option("--permutations", default=999, help="Shuffles, for --inference permutation.")
@options.seed
@click.option(
    "--emerging",
    type=click.Choice(["year", "quarter", "month", "week"]),
    is_flag=False,
    flag_value="year",
    help="Also follow the hotspots through time, by this period.",
)
@click.option(
    "--reference",
    type=click.Choice(["period", "all"]),
    default="period",
    help="Emerging: compare with each period's own mean, or with that of all periods.",
)
@click.option(
    "--sensor",
    type=options.FIRE_KINDS,
    help="Whose fires to count, and the sensor of files that do not say.  [default: the best covered]",
)
@click.option("--covers", metavar="REGION", help="Where the files looked.  [default: their records' extent]")
@options.fire_layout
@options.offline
@options.scheduler
@options.as_json
def command(files: tuple[Path, ...], as_json: bool, **settings: Any) -> None:
    """Find Getis-Ord hotspots of the workspace's fires, or of FILES.

    FILES may be fires as points or perimeters, a raster, or features with a --value.
    """
    result = wfcast.hotspots(files, **settings)
    summary = result.summary
    if as_json:
        click.echo(to_json(summary | {"paths": result.paths}))
        return
    click.echo(marked(f"{summary['title']}: {summary['subtitle']}", summary["simulated"]))
    click.echo("\n".join(summary["notes"]))
    units = "cells" if summary["cell_metres"] else "features"
    for kind in ("hot", "cold"):
        click.echo(f"{kind.title()}: {summary[kind]:,} {units} in {summary[kind + '_clusters']:,} cluster(s)")
    if strongest := summary["strongest"][:SHOWN_CLUSTERS]:
        print_table(("Cluster", "Longitude", "Latitude", "km²", "Count", "Peak z"), map(_cells, strongest))
    if emerging := summary.get("emerging"):
        click.echo(emerging["note"])
        tally = reversed(emerging["patterns"].items())
        print_table(("Pattern", "Cells"), ((name, f"{cells:,}") for name, cells in tally if cells))
    print_paths(result.paths)


def _cells(cluster: dict[str, Any]) -> list[str]:
    formats = {
        "cluster": "d",
        "peak_lon": ".3f",
        "peak_lat": ".3f",
        "area_km2": ",.0f",
        "count": ",.8g",
        "peak_z": ".1f",
    }
    return [format(cluster[name], spec) for name, spec in formats.items()]
