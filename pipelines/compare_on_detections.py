"""Train every architecture on real detections for the same time, and score it on regions that it never saw.

    python -m pipelines.compare_on_detections ../shared/data/fires/train --seconds 90 --cpu-time

It writes comparison.csv, comparison.md and comparison.png. An interrupted run resumes at the next model.
"""

import logging
from functools import partial
from pathlib import Path

import click
import pandas as pd

from pipelines.experiments import names_option, remembered, write_table
from pipelines.train_builtin import open_regions
from wfcast.cube.sensors import SENSORS
from wfcast.features.recipe import Recipe
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.fitting import CHECKPOINT, Schedule
from wfcast.forecast.run import ENDLESS
from wfcast.forecast.splits import Dataset
from wfcast.forecast.trainer import Trainer
from wfcast.models.architectures import ARCHITECTURES
from wfcast.models.devices import choose_device
from wfcast.products.figures import figure

LEFT_OUT = ("California", "Australia")


def trial(name: str, regions: dict[str, list[Dataset]], schedule: Schedule, tiles: int, folder: Path) -> dict:
    seen = [dataset for region, datasets in regions.items() if region not in LEFT_OUT for dataset in datasets]
    card = SpreadCard.for_recipe(
        Recipe(), name=name, architecture=name, leads=1, cell_metres=1000.0, sensors=list(SENSORS)
    )
    trainer = Trainer.start(card, choose_device(), schedule.seed)
    # Without validation data the last weights are kept, so the regions left out choose nothing.
    trainer.fit(seen, [], schedule, folder / CHECKPOINT)
    (folder / CHECKPOINT).unlink(missing_ok=True)
    scores = trainer.judge([dataset for region in LEFT_OUT for dataset in regions[region]], tiles)
    return {"steps": card.training["steps"], "scores": {data: leads[0] for data, leads in scores.items()}}


def tabulate(trials: dict[str, dict]) -> pd.DataFrame:
    rows = {
        name: {data: score["average_precision"] for data, score in result["scores"].items()}
        for name, result in trials.items()
    }
    first = next(iter(trials.values()))["scores"]  # every model is judged on the same tiles
    for rule in ("blur", "persistence"):
        rows[rule] = {data: score["baselines"][rule] for data, score in first.items()}
    table = pd.DataFrame(rows).T
    table["Mean"] = table.mean(axis=1)
    table["Steps"] = pd.Series({name: result["steps"] for name, result in trials.items()}, dtype="Int64")
    return table.sort_values("Mean", ascending=False).rename_axis("Model")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--work", type=click.Path(path_type=Path), default="builtin-work", help="Holds the workspaces.")
@click.option("--out", type=click.Path(path_type=Path), default="comparison")
@click.option("--seconds", default=90.0, help="Training time for each model.")
@click.option("--cpu-time", is_flag=True, help="Count the process's CPU time, as is fair on a busy machine.")
@click.option("--tiles", default=450, help="How many tiles to score on.")
@click.option("--seed", default=0)
@names_option(ARCHITECTURES)
def main(
    data: Path,
    work: Path,
    out: Path,
    seconds: float,
    cpu_time: bool,
    tiles: int,
    seed: int,
    models: list[str],
) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    regions, trials = open_regions(data, work), {}
    for name in models:
        rate = ARCHITECTURES[name].learning_rate
        schedule = Schedule(1, seconds / 60, seed, ENDLESS, learning_rate=rate, cpu_time=cpu_time)
        settings = {"model": name, "seconds": seconds, "cpu_time": cpu_time, "tiles": tiles, "seed": seed}
        trials[name] = remembered(out, settings, partial(trial, name, regions, schedule, tiles))
    table = tabulate(trials)
    write_table(out / "comparison", table)
    with figure(
        out / "comparison.png", f"Regions left out, after {seconds:g} s of training", (7, 4.5)
    ) as page:
        axes = page.subplots()
        for column in table.columns.drop(["Mean", "Steps"]):
            axes.plot(table[column][::-1], table.index[::-1], "o", label=column)
        axes.plot(table["Mean"][::-1], table.index[::-1], "k|", markersize=14, label="Mean")
        axes.set_xlabel("Average precision")
        axes.grid(axis="y", alpha=0.3)
        page.legend(loc="outside lower center", ncols=4)


if __name__ == "__main__":
    main()
