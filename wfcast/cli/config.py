"""Defaults for any option, from `wfcast.toml` in the current folder."""

import tomllib
from pathlib import Path
from typing import Any

import click

from wfcast.errors import WfcastError

CONFIG = Path("wfcast.toml")


def read_defaults(group: click.Group, ctx: click.Context) -> dict[str, dict[str, Any]]:
    """A top-level key applies to every command with that option; one under `[predict]` to that command."""
    if not CONFIG.is_file():
        return {}
    try:
        settings = tomllib.loads(CONFIG.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise WfcastError(f"{CONFIG} is not valid TOML: {error}") from None
    options = {name: _options(group.get_command(ctx, name)) for name in group.list_commands(ctx)}
    shared = [(None, key, value) for key, value in settings.items() if not isinstance(value, dict)]
    tables = {name: table for name, table in settings.items() if isinstance(table, dict)}
    own = [(name, key, value) for name, table in tables.items() for key, value in table.items()]

    defaults: dict[str, dict[str, Any]] = {name: {} for name in options}
    for command, key, value in shared + own:
        flag = "--" + key.replace("_", "-")
        takers = {
            name: flags[flag] for name, flags in options.items() if command in (None, name) and flag in flags
        }
        if not takers:
            raise WfcastError(
                f"{CONFIG} sets {key}, but `wfcast {command or 'COMMAND'}` has no option {flag}."
            )
        for name, option in takers.items():
            values = [str(item) for item in (value if isinstance(value, list) else [value])]
            defaults[name][str(option.name)] = values if option.multiple else ",".join(values)
    return defaults


def _options(command: click.Command | None) -> dict[str, click.Parameter]:
    return {flag: option for option in (command.params if command else ()) for flag in option.opts}
