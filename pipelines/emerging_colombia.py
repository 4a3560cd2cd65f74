"""Follow Colombia's fire hotspots through 22 years of MODIS detections.

    python pipelines/emerging_colombia.py ../shared/data/seasonal/colombia_firms_8day/raw colombia.gpkg

FIRES is a folder of FIRMS's yearly country files. They stop at the border, so OUTLINE must hold the country:
without it, the neighbours would count as land without fire.
"""

from pathlib import Path

import click

import wfcast
from wfcast.cli.printing import print_paths, print_table


@click.command(help=__doc__)
@click.argument("fires", type=click.Path(exists=True, path_type=Path))
@click.argument("outline", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), default="colombia-hotspots")
def main(fires: Path, outline: Path, out: Path) -> None:
    result = wfcast.hotspots(
        fires, region=outline, covers=outline, grid="10km", distance="30km", emerging="year", out=out
    )
    emerging = result.summary["emerging"]
    click.echo(emerging["note"])
    print_table(("Pattern", "Cells"), reversed(emerging["patterns"].items()))
    print_paths(result.paths)


if __name__ == "__main__":
    main()
