"""The default forest's spatial AUC beside an untuned scikit-learn forest's, on identical folds and predictors.

    python -m benchmarks.occurrence_skill

It prints the table of docs/occurrence.md. Each figure is the median over the folds of `--repeats` deals.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import wfcast
from benchmarks.measure import DATA

SPAIN, CASTILLA, SOCAL = (
    DATA / "occurrence" / name for name in ("spain_1km", "castilla_la_mancha", "socal_5km")
)


def studies() -> dict[str, dict[str, Any]]:
    utm, rasters, own = {"crs": "EPSG:25830"}, sorted(SPAIN.glob("*.tif")), sorted(CASTILLA.glob("*.tif"))
    castilla = utm | {"fires": CASTILLA / "fires.csv", "x_column": "x_25830", "y_column": "y_25830"}
    castilla |= {"region": CASTILLA / "boundary.gpkg", "start": "2004-01-01"}
    return {
        "Andalusia": utm | {"table": DATA / "occurrence/andalusia/samples.csv", "label": "fire"},
        "Spain": utm | {"table": SPAIN / "fire_logit.csv", "label": "logit_1_0", "predictors": rasters},
        "Southern California": {
            "table": SOCAL / "fire_cells.gpkg",
            "label": "fire",
            "predictors": SOCAL / "predictor_cells.gpkg",
        },
        "Castilla-La Mancha, own rasters": castilla | {"predictors": own},
        "Castilla-La Mancha, Spain's rasters": castilla | {"predictors": rasters},
    }


def untuned_aucs(places: pd.DataFrame, predictors: list[str]) -> Iterator[float]:
    X, fire = pd.get_dummies(places[predictors]), places.fire
    for _, deal in places.filter(like="fold_").items():
        for held in (deal == fold for fold in deal.unique()):
            forest = RandomForestClassifier(random_state=0, n_jobs=-1).fit(X[~held], fire[~held])
            yield roc_auc_score(fire[held], forest.predict_proba(X[held])[:, 1])


@click.command()
@click.option("--repeats", default=3)
def main(repeats: int) -> None:
    print(
        "| Data | Places | Blocks | Untuned forest | Best single predictor | Random folds |\n"
        + "|---" * 6
        + "|"
    )
    for name, settings in studies().items():
        with TemporaryDirectory() as folder:
            metrics = wfcast.occurrence(**settings, repeats=repeats, out=folder).metrics
            places = pd.read_csv(Path(folder, "places.csv")).dropna(subset="fire")
        schemes = metrics["spatial_cv"], metrics["baselines"]["best_single_predictor"], metrics["random_cv"]
        ours, single, shuffled = (scheme["auc"]["median"] for scheme in schemes)
        peer = np.median(list(untuned_aucs(places, metrics["predictors"])))
        print(
            f"| {name} | {len(places):,} | {ours:.3f} | {peer:.3f} | {single:.3f} | {shuffled:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
