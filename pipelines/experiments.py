"""What the experiment pipelines share: runs that are done only once, and tables."""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
import pandas as pd

from wfcast.cli.options import names
from wfcast.files import write_json, write_text
from wfcast.products.tables import write_csv


def names_option(default: Iterable[str]) -> Callable[[Any], Any]:
    return names("--models", "Architectures.", default=list(default))


def remembered(out: Path, settings: dict[str, Any], run: Callable[[Path], dict]) -> dict:
    """The result of `run(folder)`, from disk if a run with these very settings has finished before."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode()).hexdigest()[:8]
    stored = out / "runs" / f"{settings['model']}-{digest}" / "result.json"
    if not stored.exists():
        click.echo(f"Running {settings}", err=True)
        write_json(stored, {"settings": settings, **run(stored.parent)})
    return json.loads(stored.read_text(encoding="utf-8"))


def write_table(stem: Path, table: pd.DataFrame) -> None:
    """As CSV and as Markdown, which is also printed."""
    table = table.reset_index()
    write_csv(stem.with_suffix(".csv"), table)
    cells = table.astype(object).map(
        lambda cell: "" if pd.isna(cell) else f"{cell:.3f}" if isinstance(cell, float) else str(cell)
    )
    rows = [list(table.columns), ["---"] * table.shape[1], *cells.to_numpy().tolist()]
    text = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    click.echo(f"{text}\n{write_text(stem.with_suffix('.md'), text)}")
