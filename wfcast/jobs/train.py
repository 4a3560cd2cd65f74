"""`train`: a model bundle from workspaces or a data set."""

from collections.abc import Sequence

from wfcast.cube.workspace import Workspace, workspace_path
from wfcast.days import parse_period
from wfcast.errors import WfcastError
from wfcast.files import PathLike
from wfcast.forecast import training as next_day
from wfcast.forecast.fitting import Schedule
from wfcast.jobs.request import optional_path, refuse_unused, several
from wfcast.models.bundle import Bundle
from wfcast.models.devices import choose_device
from wfcast.models.forecaster import ARCHITECTURES
from wfcast.outlook.card import ARCHITECTURES as SEASONAL

# With only a time budget, the clock ends training.
ENDLESS = 10**6


def train(
    workspace: PathLike | Sequence[PathLike] | None = None,
    *,
    model: str = "spread-net",
    val_workspace: PathLike | Sequence[PathLike] | None = None,
    sensor: str | None = None,
    layers: Sequence[str] = (),
    data: PathLike | None = None,
    target: str | None = None,
    indices: PathLike | None = None,
    global_data: PathLike | None = None,
    preset: str | None = None,
    head: str | None = None,
    lead: int | Sequence[int] = (),
    train: str | None = None,
    val: str | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    resume: bool = False,
    device: str = "auto",
    offline: bool = False,
    out: PathLike | None = None,
) -> Bundle:
    """Train the architecture `model` and store it as a bundle.

    `train` and `val` are periods such as "2019", "2003:2018" or "2024-06-01:2024-08-31".
    """
    model, folders, leads = model.lower(), several(workspace) or [None], several(lead)
    if model not in (known := [*ARCHITECTURES, *SEASONAL]):
        raise WfcastError(f"{model!r} is not an architecture. Choose from {', '.join(known)}.")
    if (epochs is not None and epochs < 1) or (minutes is not None and not minutes > 0):
        raise WfcastError("--epochs and --minutes must be above 0.")
    train_days, val_days = (None if text is None else parse_period(text) for text in (train, val))
    folder = optional_path(out) or workspace_path(folders[0]) / "models" / model
    if model in SEASONAL:
        from wfcast.outlook.training import train_outlook

        refuse_unused("a seasonal model", sensor=sensor, val_workspace=val_workspace)
        return train_outlook(
            architecture=model,
            data=optional_path(data),
            workspace=folders[0],
            target=target,
            drivers=several(layers),
            indices=optional_path(indices),
            global_data=optional_path(global_data),
            preset=preset,
            head=head,
            leads=leads,
            train=train_days,
            val=val_days,
            epochs=epochs,
            minutes=minutes,
            seed=seed,
            resume=resume,
            device=device,
            out=folder,
        )
    refuse_unused(
        model, data=data, target=target, indices=indices, global_data=global_data, preset=preset, head=head
    )
    workspaces, held_out = (
        [Workspace.open(path) for path in paths] for paths in (folders, several(val_workspace))
    )
    training, validation = next_day.gather(
        workspaces, held_out, sensor, train_days, val_days, several(layers), offline
    )
    most_leads = max(leads, default=next_day.DEFAULT_LEADS)
    trainer = next_day.new_trainer(
        folder.resolve().name, model, several(layers), most_leads, training, choose_device(device), seed
    )
    schedule = Schedule(epochs or (ENDLESS if minutes else Schedule.epochs), minutes, seed)
    return next_day.finish(trainer, training, validation, schedule, resume, folder)
