"""Reading tables as people save them: any separator, titles above the header, decimal commas."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from unicodedata import normalize

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from wfcast.errors import WfcastError
from wfcast.sources.numbers import settle_thousands

MAX_BYTES = 4 * 2**30
HEAD_LINES = 200
MISSING = ["", "-", "n/a", "#n/a", "na", "nan", "none", "null"]


@dataclass
class Table:
    """A file's cells, mostly as text. `ragged` counts the rows left out for their number of cells."""

    name: str
    cells: pd.DataFrame
    ragged: int = 0

    def find(self, *names: str) -> pd.Series | None:
        """The first column with one of these names, whatever its case, spacing or bracketed unit."""
        for name in names:
            # The closest reading that fits any column, so that "fires (2020)" is not taken for "fires (2019)".
            readings = (str.casefold, _with_unit, plain)[: 3 if not re.search(r"[(\[%]", name) else 2]
            fits = (
                [at for at, column in enumerate(self.cells.columns) if read(str(column)) == read(name)]
                for read in readings
            )
            found = next(filter(None, fits), [])
            if any(not self.cells.iloc[:, at].equals(self.cells.iloc[:, found[0]]) for at in found[1:]):
                raise WfcastError(f"{self.name} has two different columns named {name!r}. Rename one.")
            if found:
                return self.cells.iloc[:, found[0]]
        return None

    def column(self, name: str) -> pd.Series:
        found = self.find(name)
        if found is None:
            raise WfcastError(f"{self.name} has no column {name!r}. {self.listing()}")
        return found

    def listing(self) -> str:
        names = (str(name) for name in self.cells.columns if str(name).isprintable())
        return f"Its columns are: {', '.join(names)[:600]}."


def plain(name: object) -> str:
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", normalize("NFKD", str(name))).lower()


def words_of(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _with_unit(name: str) -> str:
    return re.sub(r"[^\w%]|_", "", name).lower()


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise WfcastError(
            f"{name} is larger than the limit of {MAX_BYTES >> 30} GB unpacked. Split it by year."
        )


def read_bytes(path: Path) -> bytes:
    check_size(path.name, path.stat().st_size)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    content = io.BytesIO()
    try:
        with gzip.open(path) as packed:
            while block := packed.read(2**24):
                check_size(path.name, content.tell() + content.write(block))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise WfcastError(f"{path.name} is not a whole gzip file ({error}). Download it again.") from None
    return content.getvalue()


def read_table(path: Path) -> Table:
    """Read delimited text, plain or gzipped, or the first sheet of an Excel workbook."""
    table = _read_sheet(path) if path.suffix.lower() == ".xlsx" else _read_delimited(path)
    cells = table.cells.apply(lambda column: column.str.strip())
    # Files joined end to end repeat their header.
    repeated_header = cells.iloc[:, -1] == str(cells.columns[-1]).strip()
    table.cells = settle_thousands(
        cells[(cells != "").any(axis=1) & ~(repeated_header & (cells.iloc[:, -1] != ""))]
    )
    return table


def _read_sheet(path: Path) -> Table:
    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, engine="openpyxl")
    except (zipfile.BadZipFile, KeyError):
        raise WfcastError(f"{path.name} is not an Excel workbook. Save it as .xlsx or CSV.") from None
    sheet, *others = (sheet.fillna("") for sheet in sheets.values())
    header = _header_row(path.name, sheet.head(HEAD_LINES).to_numpy().tolist())
    names = set(sheet.iloc[header]) - {""}
    # Beneath the same header, one row may be units, and none is a template.
    if any(names <= set(row) for other in others for row in other[:-2].head(HEAD_LINES).to_numpy()):
        raise WfcastError(
            f"The table in {path.name} goes on in other sheets ({', '.join(sheets)}). Put the rows that you want on "
            "the first one and delete the others, or save each as a file."
        )
    return Table(path.name, sheet[header + 1 :].set_axis(list(sheet.iloc[header]), axis=1))


def _read_delimited(path: Path) -> Table:
    text = read_bytes(path).decode("utf-8-sig", errors="replace")
    if "\0" in text[:1000]:
        raise WfcastError(f"{path.name} is neither a vector file nor UTF-8 text. Save a table as CSV UTF-8.")
    head = [
        line[:100_000] for line in re.split(r"\r\n|\r|\n", text[:1_000_000], maxsplit=HEAD_LINES)[:HEAD_LINES]
    ]
    # Commas are tried last, since they also stand in decimals.
    separator = next((mark for mark in "\t;|" if _usual_width(_split(head, mark)) > 1), ",")
    rows = _split(head, separator)
    header = _header_row(path.name, rows)
    names = [str(number) for number in range(len(rows[header]))]
    ragged: list[str] = []

    def leave_out(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row.text)
        return "skip"

    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader((text + "\n").encode()),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=header),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=leave_out
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise WfcastError(f"{path.name} cannot be read as a table: {error}") from None
    frame = cells.slice(1).to_pandas().set_axis([name.strip() for name in rows[header]], axis=1)
    if quotes := text.count('"'):
        long_cells = (cell for _, column in frame.items() for cell in column[column.str.contains("[\r\n]")])
        _refuse_open_quote(path.name, [*ragged, *long_cells], separator, len(names), 1 if quotes % 2 else 3)
    # A footer or comment has a single cell, and is no lost record.
    return Table(path.name, frame, sum(separator in line.strip(separator + " ") for line in ragged))


def _refuse_open_quote(file: str, texts: list[str], separator: str, width: int, fewest: int) -> None:
    """A quotation mark that is left open makes one cell of the rows after it. The `fewest` that show this will do."""
    for first, *lines in map(str.splitlines, filter(None, texts)):
        following = [line for line in lines if line.strip()][:fewest]
        if sum(line.count(separator) >= width - 1 for line in following) == fewest:
            raise WfcastError(
                f"In {file}, the quotation mark at {first[:80]!r} is never closed. Close or remove it."
            )


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return [next(csv.reader([line], delimiter=separator), []) for line in lines]


def _usual_width(rows: list[list[str]]) -> float:
    return median([len(row) for row in rows if any(map(str.strip, row))] or [0])


def _header_row(name: str, rows: Sequence[Sequence[str]]) -> int:
    """The first row that is about as full as any: titles above it fill only a cell or two."""
    filled = [
        0 if row and row[0].startswith("# ") else sum(bool(cell.strip()) for cell in row) for row in rows
    ]
    if max(filled, default=0) < 2:
        first = next((cell.strip()[:120] for row in rows for cell in row if cell.strip()), None)
        raise WfcastError(f"{name} is not a table: it " + (f"begins {first!r}." if first else "is empty."))
    return next(number for number, count in enumerate(filled) if count >= 0.75 * max(filled))
