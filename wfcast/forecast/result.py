"""What `predict` returns for each date, whichever kind of model made it."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Forecast:
    date: date
    # The COG, then what was written beside it.
    files: list[Path]
    # The sum and the highest of the probabilities in the region.
    expected_cells: float
    peak: float
    # The COG's tags: model, inputs and valid window.
    provenance: dict[str, Any]

    @property
    def path(self) -> Path:
        return self.files[0]
