"""Rebuild the built-in model from public detections.

    python pipelines/train_builtin.py ../shared/data/fires/train --work builtin-work

Each fold leaves two whole regions out, and gives the scores on the card. The model itself then
trains on all eight for a fixed number of steps. An interrupted run resumes.
"""

import json
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import click
import pandas as pd
import shapely

import wfcast
from wfcast.cube.sensors import SENSORS
from wfcast.cube.workspace import Workspace
from wfcast.features.recipe import Recipe
from wfcast.files import write_json
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.fitting import Schedule
from wfcast.forecast.splits import Dataset, open_datasets
from wfcast.forecast.trainer import Trainer
from wfcast.geo.regions import Region, resolve_region
from wfcast.models.bundle import BUILTIN, save_bundle
from wfcast.models.devices import choose_device

US_REGIONS = {
    "California": "CA",
    "US Northwest": "OR WA ID MT WY",
    "US Southwest": "NV UT CO AZ NM",
    "US East": "ND SD NE KS OK TX MN IA MO AR LA WI IL IN MI OH KY TN MS AL GA FL SC NC VA WV",
}
# West, south, east and north, and the files that reach there.
BOXES = {
    "Alaska": ((-168, 55, -140, 70), ["hms-2022", "us-2019"]),
    "Canada": ((-139, 49, -75, 66), ["hms-2022", "canada/modis_*_Canada.*", "canada/*Richardson*"]),
    "Mexico": ((-112, 14, -86, 25.5), ["hms-2022"]),
    "Australia": ((113, -44, 154, -10.5), ["australia-*"]),
}
FOLDS = [
    ("California", "Australia"),
    ("US Northwest", "US East"),
    ("US Southwest", "Canada"),
    ("Alaska", "Mexico"),
]
SCHEDULE = Schedule(epochs=56, steps_per_epoch=500)
FOLD_EPOCHS = 5
TILES_PER_DATASET = 500


def ingest_us(name: str, data: Path, folder: Path) -> None:
    states = [resolve_region(code) for code in US_REGIONS[name].split()]
    region = Region.exact(name, shapely.union_all([state.outline for state in states]))
    national = [data / part for part in ("us-2015", "us-2019", "us-2025", "hms-2018-11", "hms-2022")]
    wfcast.ingest(national, workspace=folder, region=region)
    for state in states:
        file = data / f"modis-west-2024/{state.name.lower().replace(' ', '_')}_2024.csv"
        if file.exists():
            covers = Region.exact(state.name, state.outline)
            wfcast.ingest(
                file, workspace=folder, sensor="modis", covers=covers, start="2024-01-01", end="2024-12-31"
            )
    if name == "California":
        wfcast.ingest(data / "california-2017", workspace=folder, covers="-125,32,-114,40.9")


def ingest_box(name: str, data: Path, folder: Path) -> None:
    box, patterns = BOXES[name]
    files = sorted(file for pattern in patterns for file in data.glob(pattern))
    wfcast.ingest(files, workspace=folder, region=Region.exact(name, shapely.box(*box)))
    if name == "Canada":
        # This file holds a box around each of ten towns, and says nothing of the land between them.
        towns = data / "canada/modis_bc_ab_ten_towns.csv.gz"
        boxes = [
            shapely.MultiPoint(town[["longitude", "latitude"]].to_numpy()).envelope
            for _, town in pd.read_csv(towns).groupby("city")
        ]
        wfcast.ingest(towns, workspace=folder, covers=Region.exact("towns", shapely.union_all(boxes)))


def open_regions(data: Path, work: Path) -> dict[str, list[Dataset]]:
    regions = {}
    for name in [*US_REGIONS, *BOXES]:
        folder, draft = work / name, work / "draft"
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)
            (ingest_us if name in US_REGIONS else ingest_box)(name, data, draft)
            draft.rename(folder)
        regions[name] = open_datasets(Workspace.open(folder))
    return regions


def trained(datasets: list[Dataset], schedule: Schedule, checkpoint: Path) -> Trainer:
    card = SpreadCard.for_recipe(
        Recipe(), name=BUILTIN, architecture="spread-net", leads=3, cell_metres=1000.0, sensors=list(SENSORS)
    )
    trainer = Trainer.start(card, choose_device(), schedule.seed)
    trainer.fit(datasets, [], schedule, checkpoint, resume=checkpoint.exists())
    trainer.calibrate(datasets, TILES_PER_DATASET * len(datasets))
    return trainer


def fold_scores(regions: dict[str, list[Dataset]], left_out: tuple[str, ...], work: Path) -> dict:
    result = work / f"without {left_out[0]}.json"
    if not result.exists():
        seen = [dataset for name in regions if name not in left_out for dataset in regions[name]]
        unseen = [dataset for name in left_out for dataset in regions[name]]
        trainer = trained(seen, replace(SCHEDULE, epochs=FOLD_EPOCHS), result.with_suffix(".safetensors"))
        write_json(result, trainer.judge(unseen, 2 * TILES_PER_DATASET * len(unseen)))
    return json.loads(result.read_text())


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--work", type=click.Path(path_type=Path), default="builtin-work", show_default=True)
@click.option(
    "--out", type=click.Path(path_type=Path), default=Path(wfcast.__file__).parent / "models" / BUILTIN
)
def main(data: Path, work: Path, out: Path) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    regions = open_regions(data, work)
    everything = [dataset for datasets in regions.values() for dataset in datasets]
    trainer = trained(everything, SCHEDULE, work / "all.safetensors")
    save_bundle(out, trainer.forecaster, trainer.card)
    scores = {name: score for fold in FOLDS for name, score in fold_scores(regions, fold, work).items()}
    trainer.card.scores = {"regions_left_out": scores}
    click.echo(save_bundle(out, trainer.forecaster, trainer.card).path)


if __name__ == "__main__":
    main()
