"""Monthly climate indices, from NOAA PSL's files and NOAA CPC's table of teleconnections."""

import re
from pathlib import Path

from wfcast.days import YEARS
from wfcast.errors import WfcastError
from wfcast.files import write_text

# An index by month since January 1970. A missing month is absent.
Series = dict[int, float]

SUFFIXES = {".data", ".dat", ".txt", ".nh", ".csv"}
MAX_BYTES = 2**22
# A month's value is published within about this many days.
LATENCY_DAYS = 10
# Files sometimes state one of these as their mark for a missing month, and use another.
MISSING = {-9.9, -9.99, -99.0, -99.9, -99.99, -999.0, -999.9, -9999.0, 999.0, 9999.0}
# CPC's headings by PSL's names. PSL's `ea` is the East Atlantic/West Russia pattern, and not CPC's EA.
CPC_NAMES = {"ea": "east_atlantic", "ea/wr": "ea", "ep/np": "epo"}


def read_indices(path: Path) -> dict[str, Series]:
    """The indices in a file or a folder, by name. A file of one index wins over a table of several."""
    if not path.exists():
        raise WfcastError(f"There is no folder or file of climate indices at {path}.")
    listed = sorted(path.iterdir()) if path.is_dir() else []
    files = [
        file
        for file in listed
        if file.suffix.lower() in SUFFIXES and file.is_file() and not file.name.startswith(".")
    ]
    read = [
        _read_file(file) for file in (files if path.is_dir() else [path]) if file.stem.lower() != "readme"
    ]
    found = {name: series for table in sorted(read, key=len, reverse=True) for name, series in table.items()}
    if not found:
        raise WfcastError(f"{path} holds no climate index. Give a folder of NOAA PSL's .data files.")
    return found


def write_index(path: Path, series: Series) -> Path:
    """Write in PSL's layout."""
    years = range(min(series) // 12, max(series) // 12 + 1)
    rows = [[1970 + year, *(series.get(year * 12 + month, -9999) for month in range(12))] for year in years]
    lines: list[list[float]] = [[rows[0][0], rows[-1][0]], *rows, [-9999]]
    return write_text(path, "".join(" ".join(map(str, line)) + "\n" for line in lines))


def _read_file(file: Path) -> dict[str, Series]:
    if file.stat().st_size > MAX_BYTES:
        raise WfcastError(
            f"{file.name} is over {MAX_BYTES >> 20} MB, too large for a monthly index. Move it away."
        )
    text = file.read_text(encoding="utf-8-sig", errors="replace").lower().replace("−", "-")
    lines = text.splitlines()
    rows = [row for row in map(_numbers, lines) if row]
    # The last number has lost digits that the one before it has.
    if re.search(r"\.\d\d[ ,\t]+-?\d+\.?\d?\Z", text) and _numbers(lines[-1]):
        raise WfcastError(f"{file.name} ends in the middle of a row. Download it again.")
    if heading := next((line.split() for line in lines if line.split()[:2] == ["yyyy", "mm"]), None):
        names = [CPC_NAMES.get(name, name) for name in heading[2:] if name not in ("expl.", "var.")]
        rows = [
            row for row in rows if len(row) >= 2 + len(names) and _is_year(row[0]) and row[1] in range(1, 13)
        ]
        return {
            name: {
                int((row[0] - 1970) * 12 + row[1] - 1): row[at] for row in rows if _is_value(row[at], MISSING)
            }
            for at, name in enumerate(names, 2)
        }
    return {re.sub(r"\W+", "_", file.stem.lower()): _by_year(rows, file.name)}


def _is_year(number: float) -> bool:
    return YEARS[0] <= number <= YEARS[-1]


def _is_value(number: float, missing: set[float]) -> bool:
    return number not in missing and abs(number) < 1e9


def _numbers(line: str) -> list[float]:
    """A line's numbers, if it holds nothing else. In CPC's table a minus sign may be all that parts two."""
    # Stars and an empty cell hold a missing month's place.
    line = re.sub(r"\*+|(?<=,)\s*(?=,)", " nan ", line.rstrip(", "))
    try:
        return [float(word) for word in re.sub(r"(?<=\d)-", " -", line).replace(",", " ").split()]
    except ValueError:
        return []


def _by_year(rows: list[list[float]], name: str) -> Series:
    """PSL's layout: the first and last year, a row for each year, then the mark for a missing month."""
    years = [row for row in rows if _is_year(row[0]) and not (len(row) == 2 and row[1] >= YEARS[0])]
    problem = "" if years else "it has no such row"
    for before, row in zip([None, *years], years, strict=False):
        # Only the current year may be cut short: anywhere else, the months could not be told apart.
        if len(row) > 13 or (len(row) < 13 and (row is not years[-1] or not before)):
            problem = problem or f"the row of {row[0]:.0f} has {len(row) - 1} values"
        if before and row[0] != before[0] + 1:
            problem = problem or f"{row[0]:.0f} follows {before[0]:.0f}"
    if problem:
        raise WfcastError(
            f"{name} is not in NOAA PSL's layout, a row of twelve months for each year: {problem}. "
            "Download it again, or move it away."
        )
    missing = MISSING | {row[0] for row in rows if len(row) == 1}
    return {
        int(row[0] - 1970) * 12 + month: value
        for row in years
        for month, value in enumerate(row[1:])
        if _is_value(value, missing)
    }
