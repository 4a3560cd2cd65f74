"""Reading the arguments of the public functions, so that each kind means the same in all of them."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from wfcast.errors import WfcastError

PathLike = str | Path


def several(value: Any) -> list[Any]:
    """One value or many, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def comma_list(names: str | Iterable[str]) -> list[str]:
    """Names in a list, or in one text with commas between them."""
    return (
        [name.strip() for name in names.split(",") if name.strip()]
        if isinstance(names, str)
        else several(names)
    )


def as_path(path: PathLike) -> Path:
    """No shell expands the ~ of a path from Python or from wfcast.toml."""
    if scheme := re.match(r"\w\w+:(?=/)", str(path)):
        raise WfcastError(
            f"{scheme[0]}// is no local folder or file. Use one; `wfcast publish` copies results there."
        )
    with suppress(RuntimeError):  # of a name such as ~$fires.xlsx, which is no user's
        return Path(path).expanduser()
    return Path(path)


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else as_path(path)


def check_choice(option: str, given: str, allowed: Collection[str]) -> str:
    """The choice in lower case, if it is one of those allowed."""
    if (choice := str(given).lower()) not in allowed:
        raise WfcastError(f"--{option} must be one of {', '.join(allowed)}, not {given!r}.")
    return choice


def check_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise WfcastError(f"--seed must lie between 0 and {2**32 - 1:,}, and is {seed}.")
    return seed


def refuse_unused(what: str, **given: object) -> None:
    """An option that would be ignored is a mistake: the user expects something of it."""
    if flags := [f"--{name.rstrip('_').replace('_', '-')}" for name, value in given.items() if value]:
        raise WfcastError(
            f"{' and '.join(flags)} cannot be used with {what}. Leave {'it' if len(flags) == 1 else 'them'} out."
        )
