"""The command line. Each command parses, calls one library function and prints; heavy imports come late."""

import gc
import logging
import os
import sys
from importlib import import_module
from typing import Any

import click

from wfcast import __version__
from wfcast.cli.config import read_defaults
from wfcast.errors import WfcastError

# In the order of a user's work. Each is a module of this package with a `command`.
COMMANDS = (
    *("demo", "fetch", "ingest", "info"),
    *("predict", "explain", "evaluate", "report", "publish"),
    *("hotspots", "occurrence", "train", "models", "doctor"),
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"wfcast.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            ctx.default_map = read_defaults(self, ctx)
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone
        except (WfcastError, OSError) as error:
            raise click.ClickException(str(error)) from None


class ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), err=True)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__)
@click.option("--quiet", "-q", is_flag=True, help="Log warnings only.")
def main(quiet: bool) -> None:
    """Wildfire forecasts from satellite detections, as maps that open in QGIS."""
    log = logging.getLogger("wfcast")
    log.handlers = [ToStderr()]
    log.setLevel(logging.WARNING if quiet else logging.INFO)


def run() -> None:
    """The installed script. It spares a short run the collector's passes over torch's million objects."""
    gc.set_threshold(200_000, 20, 20)
    try:
        main(prog_name="wfcast")
    except SystemExit as ending:
        if ending.code:
            raise
        # Every output is already closed and renamed into place; unloading torch would take longer than they did.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
