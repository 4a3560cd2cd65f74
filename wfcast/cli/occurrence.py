from pathlib import Path
from typing import Any

import click

import wfcast
from wfcast.cli import options
from wfcast.cli.printing import number, print_paths, print_table
from wfcast.files import to_json
from wfcast.marks import marked

SCORES = ("auc", "accuracy", "f1", "sensitivity", "precision", "specificity")
SCHEMES = {"spatial_cv": "spatial blocks", "random_cv": "random folds", "out_of_bag": "out of bag"}
TOP = 10


def by_name(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, _, value in (text.rpartition("=") for text in values)}


@click.command("occurrence")
@click.argument("files", nargs=-1, type=options.PATH, metavar="[TABLE] [RASTER]...")
@click.option("--label", metavar="COLUMN", help="The table's column that says which places burned.")
@click.option("--fires", multiple=True, type=options.PATH, help="A file of fires, in place of the workspace.")
@click.option(
    "--predictor",
    "predictors",
    multiple=True,
    metavar="[NAME=]FILE",
    help="A raster or vector file. Repeat it.",
)
@options.names("--features", "The columns or layers to use.  [default: all that are fit for it]")
@options.names("--categorical", "Predictors whose numbers are classes.")
@options.names("--numeric", "Predictors whose whole numbers are amounts, not classes.")
@options.names("--trust", "Predictors to keep although they foretell the label.")
@click.option(
    "--variable", "variables", multiple=True, callback=by_name, metavar="NAME=BAND", help="A raster's band."
)
@click.option(
    "--unit", "units", multiple=True, callback=by_name, metavar="NAME=UNIT", help="Such as elevation=ft."
)
@options.workspace
@options.region
@click.option(
    "--covers", metavar="REGION", help="Where the --fires looked.  [default: their records' extent]"
)
@click.option("--grid", help="The cell size.  [default: 2km]")
@options.period
@click.option(
    "--season", metavar="M-M", help="The months of NDVI and fire weather.  [default: 6-8; south, 12-2]"
)
@click.option(
    "--sensor",
    type=options.FIRE_KINDS,
    help="Whose fires to use.  [default: the one that covers the most]",
)
@click.option(
    "--count",
    type=options.COUNTS,
    default="events",
    help="With events, a cell has fire where one started; with the others, wherever one burned.",
)
@click.option(
    "--model", type=options.PATH, help="Apply the forest that an earlier study saved in this folder."
)
@click.option("--trees", default=50, help="Trees in the forest.")
@click.option("--depth", default=20, help="Their greatest depth.")
@click.option("--folds", default=5, help="Folds of the cross-validation.")
@click.option("--repeats", default=3, help="Its repeats; the paper has 100.")
@click.option("--block-size", help="The side of its blocks.  [default: 70.7km, or 5,000 km²]")
@click.option("--pimp", default=0, metavar="N", help="Test importances against N shuffles of the labels.")
@click.option("--at", multiple=True, metavar="LON,LAT", help="Draw a waterfall for this place. Repeat it.")
@click.option("--crs", help="The coordinate system of files that lack one: EPSG:25830.")
@options.columns
@options.out
@options.seed
@options.offline
@options.scheduler
@options.as_json
def command(files: tuple[Path, ...], predictors: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Map where fires tend to occur, and explain every cell.

    It studies the workspace, or --fires with rasters and vectors of your own, or a TABLE with a --label.
    """
    from wfcast.sources.archives import is_raster

    tables = [path for path in files if not is_raster(path)]
    if len(tables) > 1:
        raise click.UsageError(
            "Give one table at most. Fires go after --fires, and vectors after --predictor."
        )
    result = wfcast.occurrence(*tables, predictors=[*filter(is_raster, files), *predictors], **settings)
    if as_json:
        click.echo(to_json(result.metrics))
        return
    _summarise(result.metrics)
    print_paths(result.paths)


def _summarise(metrics: dict[str, Any]) -> None:
    click.echo(marked(f"The probability of {metrics['probability_of']}.", metrics["simulated"]))
    if metrics["places"]:
        click.echo(f"{metrics['places_with_fire']:,} of {metrics['places']:,} places had fire.\n")
    if "spatial_cv" in metrics:
        rows = ([name, *(_interval(metrics[scheme][name]) for scheme in SCHEMES)] for name in SCORES)
        print_table(["median (95% of folds)", *SCHEMES.values()], rows)
        baseline = _interval(metrics["baselines"]["best_single_predictor"]["auc"])
        click.echo(f"The best single predictor's AUC on the same blocks is {baseline}.\n")
    if "applied" in metrics:
        click.echo(", ".join(f"{name} {number(value)}" for name, value in metrics["applied"].items()))
        click.echo("These scores are fair only if the forest was fitted on other fires.\n")
    _print_predictors(metrics)
    if hotspots := metrics.get("hotspots"):
        found, missed = hotspots["confusion"]["tp"], hotspots["confusion"]["fn"]
        click.echo(
            f"Hotspots hold {found + missed:,} places with fire, of which the forest misses {missed:,}."
        )
    for place in metrics["at"]:
        driver = max(place["shap"], key=lambda name: abs(place["shap"][name]))
        click.echo(
            f"At {place['lon']:g},{place['lat']:g}: {place['probability']:.1%}, moved most by {driver}."
        )
    click.echo()


def _print_predictors(metrics: dict[str, Any]) -> None:
    effects, importance = metrics["shap"]["mean_absolute"], metrics.get("importance", {})
    order = list(importance or effects)[:TOP]
    columns = {
        "predictor": order,
        "mean |SHAP| on the balanced score": [number(effects[name]) for name in order],
    }
    for key, header in (("mean", "fall in AUC"), ("p", "PIMP p")):
        if key in importance.get(order[0], ()):
            columns[header] = [number(importance[name][key]) for name in order]
    print_table(list(columns), zip(*columns.values(), strict=True))
    click.echo()


def _interval(score: dict[str, float | None]) -> str:
    return f"{number(score['median'])} ({number(score['low'], 2)}–{number(score['high'], 2)})"
