"""Results on stdout: plain aligned text that reads as well in a log as at a terminal."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        click.secho(text.rstrip(), bold=number == 0)


def print_paths(paths: Iterable[Path]) -> None:
    for path in paths:
        click.echo(path)


def number(value: float | None, digits: int = 3) -> str:
    return "undefined" if value is None else f"{value:.{digits}f}"
