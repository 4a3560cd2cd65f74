"""What has been fetched, and when the source was last asked.

An item is a layer or a stream of fires. The ledger is written after the data, so a crash between the two
only repeats a request.
"""

import json
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from wfcast.cube.workspace import Workspace
from wfcast.days import runs, today
from wfcast.files import write_text

LEDGER = "fetched.json"
# Providers replace provisional data within this many days.
SETTLING_DAYS = 90
# Until then, a command asks again once its last look is this old.
TRUSTED_SECONDS = 3600

# By item and the first day of a step (None for a static layer): a text that changes when the step does.
Stamps = dict[tuple[str, int | None], str]


@dataclass
class Ledger:
    stamps: dict[str, dict[str, str]] = field(default_factory=dict)
    # By item: the first day, the day after the last, and the time until which they need no second look.
    looks: dict[str, list[tuple[int, int, float | None]]] = field(default_factory=dict)

    @classmethod
    def read(cls, workspace: Workspace) -> "Ledger":
        try:
            return cls(**json.loads((workspace.path / LEDGER).read_text(encoding="utf-8")))
        except (FileNotFoundError, ValueError, TypeError):
            return cls()  # losing it costs requests and nothing else

    def stamp(self, item: str, day: int | None) -> str | None:
        return self.stamps.get(item, {}).get(str(day))

    def is_current(self, item: str, days: range) -> bool:
        now = time.time()
        return _holds(days, (look for look in self.looks.get(item, []) if look[2] is None or look[2] > now))

    def has_looked(self, item: str, days: range) -> bool:
        return _holds(days, self.looks.get(item, []))


def _holds(days: range, looks: Iterable[tuple[int, int, float | None]]) -> bool:
    return not set(days).difference(*(range(first, stop) for first, stop, _ in looks))


def record_stamps(workspace: Workspace, stamps: Stamps) -> None:
    with workspace.editing():
        ledger = Ledger.read(workspace)
        for (item, day), stamp in stamps.items():
            ledger.stamps.setdefault(item, {})[str(day)] = stamp
        _write(workspace, ledger)


def record_looks(workspace: Workspace, items: Iterable[str], days: range, awaited: set[int]) -> None:
    """Note that the source had no more of these days. The `awaited` ones may yet come, however old."""
    settled = {day for day in days if day < today() - SETTLING_DAYS} - awaited
    until = time.time() + TRUSTED_SECONDS
    new: list[tuple[int, int, float | None]] = [(run.start, run.stop, None) for run in runs(settled)]
    new += [(run.start, run.stop, until) for run in runs(set(days) - settled)]
    with workspace.editing():
        ledger = Ledger.read(workspace)
        for item in items:
            outside = [
                look for look in ledger.looks.get(item, []) if look[0] < days.start or look[1] > days.stop
            ]
            ledger.looks[item] = outside + new
        _write(workspace, ledger)


def _write(workspace: Workspace, ledger: Ledger) -> None:
    write_text(workspace.path / LEDGER, json.dumps(asdict(ledger)))
