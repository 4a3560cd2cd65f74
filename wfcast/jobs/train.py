"""`train`: a model bundle from workspaces or a data set."""

from collections.abc import Sequence
from dataclasses import replace

from wfcast.cube.workspace import Workspace, workspace_path
from wfcast.days import parse_period
from wfcast.errors import WfcastError
from wfcast.files import PathLike
from wfcast.forecast import benchmark_training as published
from wfcast.forecast import training as next_day
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.fitting import Schedule
from wfcast.jobs.request import optional_path, refuse_unused, several
from wfcast.models.architectures import ARCHITECTURES, architecture_named, preset_settings
from wfcast.models.bundle import Bundle
from wfcast.models.devices import choose_device
from wfcast.outlook.card import ARCHITECTURES as SEASONAL
from wfcast.sources.spread_benchmarks import BenchmarkFolder

DEFAULT_ARCHITECTURE = "spread-net"
# With only a time budget, the clock ends training.
ENDLESS = 10**6
# A model that starts from another needs fewer steps, and smaller ones keep what it knew.
FURTHER_EPOCHS, FURTHER_RATE = 8, 0.5


def train(
    workspace: PathLike | Sequence[PathLike] | None = None,
    *,
    model: str | None = None,
    from_: PathLike | None = None,
    val_workspace: PathLike | Sequence[PathLike] | None = None,
    sensor: str | None = None,
    layers: Sequence[str] = (),
    data: PathLike | None = None,
    without: Sequence[str] = (),
    fraction: float | None = None,
    target: str | None = None,
    indices: PathLike | None = None,
    global_data: PathLike | None = None,
    preset: str | None = None,
    head: str | None = None,
    lead: int | Sequence[int] = (),
    train: str | None = None,
    val: str | None = None,
    test: str | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    resume: bool = False,
    device: str = "auto",
    offline: bool = False,
    out: PathLike | None = None,
) -> Bundle:
    """Train the architecture `model`, or go on `from_` a stored model, and store the result as a bundle.

    `train`, `val` and `test` are periods such as "2019", "2003:2018" or "2024-06-01:2024-08-31".
    `data` is a folder of a public spread benchmark, or for a seasonal architecture a cube.
    """
    folders, leads, layers = several(workspace) or [None], several(lead), several(layers)
    parent = None if from_ is None else Bundle.open(from_)
    if parent:
        refuse_unused(
            "--from, which keeps its model's design", model=model, preset=preset, lead=leads, data=data
        )
    else:
        refuse_unused("a new model; `wfcast evaluate` tests one", test=test)
    model = parent.card(SpreadCard).architecture if parent else (model or DEFAULT_ARCHITECTURE).lower()
    if model not in (known := [*ARCHITECTURES, *SEASONAL]):
        raise WfcastError(f"{model!r} is not an architecture. Choose from {', '.join(known)}.")
    if any(value is not None and not value > 0 for value in (epochs, minutes, learning_rate)):
        raise WfcastError("--epochs, --minutes and --learning-rate must be above 0.")
    if batch_size is not None and batch_size < 2:
        raise WfcastError("--batch-size must be at least 2, for batch normalisation.")
    name = f"from-{parent.path.name}" if parent else model
    folder = optional_path(out) or workspace_path(folders[0]) / "models" / name

    if model in SEASONAL:
        from wfcast.outlook.training import train_outlook

        refuse_unused("a seasonal model", sensor=sensor, val_workspace=val_workspace, without=without)
        refuse_unused(
            "a seasonal model", fraction=fraction, batch_size=batch_size, learning_rate=learning_rate
        )
        return train_outlook(
            architecture=model,
            data=optional_path(data),
            workspace=folders[0],
            target=target,
            drivers=layers,
            indices=optional_path(indices),
            global_data=optional_path(global_data),
            preset=preset,
            head=head,
            leads=leads,
            train=_days(train),
            val=_days(val),
            epochs=epochs,
            minutes=minutes,
            seed=seed,
            resume=resume,
            device=device,
            out=folder,
        )

    refuse_unused(model, target=target, indices=indices, global_data=global_data, head=head)
    usual = _usual_schedule(model, on_benchmark=data is not None, further=parent is not None)
    schedule = Schedule(
        epochs or (ENDLESS if minutes else usual.epochs),
        minutes,
        seed,
        batch_size=batch_size or usual.batch_size,
        learning_rate=learning_rate or usual.learning_rate,
    )
    settings, run = preset_settings(model, preset), (schedule, resume, choose_device(device), folder)
    if path := optional_path(data):
        refuse_unused("a benchmark", sensor=sensor, val_workspace=val_workspace, lead=set(leads) - {1})
        files = BenchmarkFolder.open(path)
        features = published.chosen_features(files.benchmark, layers, several(without))
        share = 1 if fraction is None else fraction
        return published.train_on_benchmark(
            files, files.split(train, val), features, share, model, settings, *run
        )

    refuse_unused("a workspace", without=without, fraction=fraction)
    own, apart = ([Workspace.open(path) for path in paths] for paths in (folders, several(val_workspace)))
    selection = next_day.Selection(own, apart, sensor, _days(train), _days(val), _days(test), offline)
    if parent:
        return next_day.train_further(selection, parent, layers, *run)
    return next_day.train_anew(
        selection, model, settings, layers, max(leads, default=next_day.DEFAULT_LEADS), *run
    )


def _days(period: str | None) -> range | None:
    return None if period is None else parse_period(period)


def _usual_schedule(architecture: str, on_benchmark: bool, further: bool) -> Schedule:
    usual = Schedule(learning_rate=architecture_named(architecture).learning_rate)
    if further:
        return replace(usual, epochs=FURTHER_EPOCHS, learning_rate=usual.learning_rate * FURTHER_RATE)
    return replace(usual, epochs=published.EPOCHS, batch_size=published.BATCH_SIZE) if on_benchmark else usual
