"""Reading the parts of a request that several jobs share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wfcast.days import DateLike, day_number, period
from wfcast.errors import WfcastError
from wfcast.files import PathLike
from wfcast.forecast.card import NEXT_DAY
from wfcast.models.bundle import Bundle

OUTLOOK = "outlook"


def several(value: Any) -> list[Any]:
    """One value or many, as a list."""
    return [] if value is None else list(value) if isinstance(value, list | tuple | range) else [value]


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def optional_period(first: DateLike | None, last: DateLike | None, flags: str) -> range | None:
    """The days from `first` to `last`; without `last`, the one day."""
    if first is None and last is not None:
        raise WfcastError(f"Give the first day too: {flags}.")
    return None if first is None else period(day_number(first), day_number(last or first))


def open_bundles(model: PathLike | Sequence[PathLike]) -> list[Bundle]:
    bundles = [Bundle.open(path) for path in several(model)]
    if len(bundles) != 1 and {bundle.kind for bundle in bundles} != {NEXT_DAY}:
        raise WfcastError("Give one --model, or several next-day ones to use as an ensemble.")
    return bundles


def refuse_unused(what: str, **given: object) -> None:
    """An option that would be ignored is a mistake: the user expects something of it."""
    if flags := [f"--{name.rstrip('_').replace('_', '-')}" for name, value in given.items() if value]:
        raise WfcastError(
            f"{' and '.join(flags)} cannot be used with {what}. Leave {'it' if len(flags) == 1 else 'them'} out."
        )
