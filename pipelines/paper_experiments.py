"""The spread papers' experiments, on a folder of a public benchmark.

    python -m pipelines.paper_experiments seeds ndws/          architectures × seeds
    python -m pipelines.paper_experiments fractions ndws/      10, 25, 50, 75 and 100% of the training tiles
    python -m pipelines.paper_experiments features ndws/       retrained without each feature in turn
    python -m pipelines.paper_experiments similarity ndws/     Pearson and SSIM matrices of the features

Each writes a table as CSV and Markdown, and a figure. Run it again to resume: finished runs are kept,
and are shared between experiments, and an unfinished one goes on from its last epoch.
"""

import logging
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import pandas as pd

import wfcast
from pipelines.experiments import names_option, remembered, write_table
from pipelines.similarity import similarity_matrices
from wfcast.cli.options import names, together
from wfcast.features.published import BENCHMARKS
from wfcast.forecast.fitting import CHECKPOINT
from wfcast.jobs.models import list_models
from wfcast.models.architectures import ARCHITECTURES
from wfcast.products.figures import figure
from wfcast.sources.spread_benchmarks import BenchmarkFolder

PERCENTAGES = (10, 25, 50, 75, 100)
FIRST_PAPER = ("autoencoder", "resnet", "unet", "swin-unet")
AP = "AP"


@dataclass(frozen=True)
class Study:
    data: Path
    out: Path
    device: str
    epochs: int | None
    minutes: float | None
    preset: str | None

    def scores(self, model: str, seed: int = 0, fraction: float = 1.0, without: str | None = None) -> dict:
        """One model's scores on the test split. Precision, recall and F1 are at one half, as in the papers."""
        settings = asdict(self) | {"model": model, "seed": seed, "fraction": fraction, "without": without}
        settings = {key: value for key, value in settings.items() if key not in ("out", "device")}
        whole = remembered(self.out, settings, partial(self._run, settings))
        centre, called = whole["centre_crops"], whole["at_even_odds"]
        return {
            AP: whole["average_precision"],
            "AP, centre crops": centre["average_precision"],
            "AUC": whole["roc_auc"],
            **{name.capitalize(): called[name] for name in ("accuracy", "precision", "recall", "f1")},
            "AP of blur": whole["baselines"]["blur"]["average_precision"],
        }

    def _run(self, settings: dict[str, Any], folder: Path) -> dict:
        checkpoint = folder / CHECKPOINT
        wfcast.train(**settings, device=self.device, resume=checkpoint.exists(), out=folder)
        result = wfcast.evaluate(model=folder, data=self.data, device=self.device, out=folder)
        checkpoint.unlink(missing_ok=True)
        return result


def _table(scores: dict[Any, dict], *levels: str) -> pd.DataFrame:
    return pd.DataFrame(scores, dtype=float).T.rename_axis(list(levels))


where = together(
    click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path)),
    click.option("--out", type=click.Path(path_type=Path), default="experiments"),
)
training = together(
    where,
    click.option("--device", default="auto"),
    click.option("--epochs", type=int, help="For each run.  [default: that of `train`]"),
    click.option("--minutes", type=float, help="For each run."),
    click.option("--preset", help="`small` narrows the networks, for a trial."),
)


@click.group(help=__doc__.replace("\n\n    ", "\n\n\b\n    ", 1))
def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")


@main.command()
@training
@names_option(ARCHITECTURES)
@click.option("--seeds", type=click.IntRange(2), default=3)
def seeds(models: list[str], seeds: int, **settings: Any) -> None:
    study = Study(**settings)
    runs = _table(
        {(name, seed): study.scores(name, seed) for name in models for seed in range(seeds)}, "Model", "Seed"
    )
    by_model = runs.groupby("Model", sort=False)
    table = by_model.mean()
    table.insert(1, "Its standard deviation", by_model[AP].std())
    sizes = pd.DataFrame(list_models()["architectures"]).set_index("name")
    table["Million parameters"], table["GFLOPs"] = sizes.parameters / 1e6, sizes.flops / 1e9
    write_table(study.out / "seeds_each", runs)
    write_table(study.out / "seeds", table)
    with figure(study.out / "seeds.png", "Architectures, with a dot for each seed", (7, 4.5)) as page:
        axes = page.subplots()
        for column, marker in ((AP, "o"), ("AP, centre crops", "x")):
            axes.plot(runs[column], runs.index.get_level_values("Model"), marker, alpha=0.7, label=column)
        axes.axvline(runs["AP of blur"].iloc[0], color="0.5", linestyle="--", label="blur")
        axes.set_xlabel("Average precision on the test split")
        axes.invert_yaxis()
        page.legend(loc="outside lower center", ncols=3)


@main.command()
@training
@names_option(FIRST_PAPER)
def fractions(models: list[str], **settings: Any) -> None:
    study = Study(**settings)
    runs = {
        (share, name): study.scores(name, fraction=share / 100) for share in PERCENTAGES for name in models
    }
    write_table(study.out / "fractions", table := _table(runs, "Percent", "Model"))
    with figure(study.out / "fractions.png", "Skill by the amount of training data", (7, 4.5)) as page:
        axes = page.subplots()
        for name in models:
            axes.plot(table[AP].xs(name, level="Model"), "o-", label=name)
        axes.set(xlabel="Percent of the training tiles", ylabel="Average precision", xticks=PERCENTAGES)
        axes.legend()


@main.command()
@training
@click.option("--model", default="attention-u2net")
@names("--features", "Only these.")
def features(model: str, features: list[str], **settings: Any) -> None:
    study = Study(**settings)
    every = dict.fromkeys(of.key for of in BENCHMARKS[BenchmarkFolder.open(study.data).benchmark].features)
    runs = {name or "nothing": study.scores(model, without=name) for name in (None, *(features or every))}
    table = _table(runs, "Left out").sort_values(AP, ascending=False)
    table.insert(1, "Change", table[AP] - runs["nothing"][AP])
    write_table(study.out / "features", table)
    with figure(study.out / "features.png", f"{model}, retrained without one feature", (7, 4.5)) as page:
        axes = page.subplots()
        change = table["Change"].drop("nothing")
        axes.barh(change.index, change)
        axes.axvline(0, color="0.3", linewidth=0.8)
        axes.set_xlabel("Change in average precision on the test split")


@main.command()
@where
def similarity(data: Path, out: Path) -> None:
    folder = BenchmarkFolder.open(data)
    stored = remembered(out, {"model": "similarity", "data": data}, lambda _: similarity_matrices(folder))
    names, side = stored["names"], 3 + 0.35 * len(stored["names"])
    for measure in ("Pearson", "SSIM"):
        matrix = pd.DataFrame(stored[measure], names, names, dtype=float).rename_axis("Feature")
        write_table(out / measure.lower(), matrix)
        with figure(out / f"{measure.lower()}.png", f"{measure} between features", (side + 1, side)) as page:
            axes = page.subplots()
            page.colorbar(axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.7)
            axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
            axes.set_yticks(range(len(names)), names)
            for (row, col), value in pd.DataFrame(matrix.to_numpy()).stack().dropna().items():
                shade = "white" if abs(value) > 0.6 else "black"
                axes.text(col, row, f"{value:.2f}", ha="center", va="center", fontsize=7, color=shade)


if __name__ == "__main__":
    main()
