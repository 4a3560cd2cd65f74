"""`train`: a model bundle from workspaces or a data set."""

from collections.abc import Sequence

from wfcast.arguments import (
    PathLike,
    check_choice,
    check_seed,
    comma_list,
    optional_path,
    refuse_unused,
    several,
)
from wfcast.cube.workspace import Workspace, workspace_path
from wfcast.days import parse_period
from wfcast.forecast.benchmark_training import chosen_features, train_on_benchmark
from wfcast.forecast.card import SpreadCard
from wfcast.forecast.run import Run
from wfcast.forecast.selection import Selection
from wfcast.forecast.training import DEFAULT_LEADS, train_anew, train_further
from wfcast.models.architectures import ARCHITECTURES, preset_settings
from wfcast.models.bundle import Bundle
from wfcast.models.devices import choose_device
from wfcast.outlook.card import ARCHITECTURES as SEASONAL
from wfcast.outlook.design import Design
from wfcast.outlook.sources import Locations
from wfcast.outlook.training import train_outlook
from wfcast.sources.spread_benchmarks import BenchmarkFolder

DEFAULT_ARCHITECTURE = "spread-net"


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
    folders, leads, layers = several(workspace) or [None], several(lead), comma_list(layers)
    parent = None if from_ is None else Bundle.open(from_)
    if parent:
        refuse_unused(
            "--from, which keeps its model's design", model=model, preset=preset, lead=leads, data=data
        )
    else:
        refuse_unused("a new model; `wfcast evaluate` tests one", test=test)
    model = _architecture(model, parent)
    home = workspace_path(folders[0]) / "models" / (f"from-{parent.path.name}" if parent else model)
    run = Run(
        optional_path(out) or home,
        choose_device(device),
        check_seed(seed),
        resume,
        epochs,
        minutes,
        batch_size,
        learning_rate,
        out is not None,
    )

    if model in SEASONAL:
        refuse_unused("a seasonal model", sensor=sensor, val_workspace=val_workspace, without=without)
        refuse_unused(
            "a seasonal model", fraction=fraction, batch_size=batch_size, learning_rate=learning_rate
        )
        design = Design.of(model, preset, head, leads, target=target, drivers=layers)
        locations = Locations.of(folders[0], data, indices, global_data)
        return train_outlook(design, locations, _days(train), _days(val), run)

    refuse_unused(model, target=target, indices=indices, global_data=global_data, head=head)
    settings = preset_settings(model, preset)
    if path := optional_path(data):
        refuse_unused("a benchmark", sensor=sensor, val_workspace=val_workspace, lead=set(leads) - {1})
        files, share = BenchmarkFolder.open(path), 1 if fraction is None else fraction
        features = chosen_features(files.benchmark, layers, comma_list(without))
        return train_on_benchmark(files, files.split(train, val), features, share, model, settings, run)

    refuse_unused("a workspace", without=without, fraction=fraction)
    own, apart = ([Workspace.open(path) for path in paths] for paths in (folders, several(val_workspace)))
    selection = Selection(own, apart, sensor, _days(train), _days(val), _days(test), offline)
    if parent:
        return train_further(selection, parent, layers, run)
    return train_anew(selection, model, settings, layers, max(leads, default=DEFAULT_LEADS), run)


def _architecture(model: str | None, parent: Bundle | None) -> str:
    if parent:
        return parent.card(SpreadCard).architecture
    return check_choice("model", model or DEFAULT_ARCHITECTURE, [*ARCHITECTURES, *SEASONAL])


def _days(period: str | None) -> range | None:
    return None if period is None else parse_period(period)
