"""Fire occurrence in Castilla-La Mancha, from points and rasters to figures.

    python pipelines/castilla_la_mancha.py ../shared/data/occurrence/castilla_la_mancha --out castilla

The folder holds spatstat's `clmfires` (compiled by Jorge Mateu): fires.csv, boundary.gpkg and four rasters.
The study covers 2004-07, since earlier fires were recorded at their district's centre. A forest of 2004-05
is then put to the test on 2006-07.
"""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

import wfcast
from wfcast.geo.regions import resolve_region

PLACES = {"Toledo": (-4.03, 39.86), "Serranía de Cuenca": (-1.85, 40.25)}


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), default="castilla", help="The folder to write to.")
@click.option("--repeats", default=3, help="Of the cross-validation; the paper has 100.")
@click.option("--pimp", default=0, help="Shuffles of the labels for p-values.")
def main(data: Path, out: Path, repeats: int, pimp: int) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("wfcast").setLevel(logging.INFO)
    study = partial(
        wfcast.occurrence,
        fires=data / "fires.csv",
        crs="EPSG:25830",
        x_column="x_25830",
        y_column="y_25830",
        region=replace(resolve_region(data / "boundary.gpkg"), name="Castilla-La Mancha"),
        predictors=sorted(data.glob("*.tif")),
        grid="2km",
    )
    whole = study(
        start="2004-01-01",
        end="2007-12-31",
        repeats=repeats,
        pimp=pimp,
        at=list(PLACES.values()),
        out=out / "2004-07",
    )
    early = study(start="2004-01-01", end="2005-12-31", repeats=1, out=out / "2004-05")
    late = study(start="2006-01-01", end="2007-12-31", model=early.folder, out=out / "2006-07")

    auc = whole.metrics["spatial_cv"]["auc"]
    click.echo(
        f"AUC on held-out blocks, 2004-07: {auc['median']:.3f} ({auc['low']:.2f} to {auc['high']:.2f})"
    )
    click.echo(f"AUC on 2006-07 of the forest of 2004-05: {late.metrics['applied']['auc']:.3f}")
    for name, place in zip(PLACES, whole.metrics["at"], strict=True):
        click.echo(f"{name}: {place['probability']:.1%}")
    for path in whole.paths:
        if path.suffix == ".png":
            click.echo(path)


if __name__ == "__main__":
    main()
