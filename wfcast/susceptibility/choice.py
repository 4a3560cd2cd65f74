"""What the user says about predictors, and the record of those left out."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from wfcast.sources.tables import plain
from wfcast.susceptibility.predictors import Predictor

log = logging.getLogger(__name__)

# Between a raster of classes and one class, in the name of that class's share: "landuse: scrub".
SHARE_OF = ": "


def among(name: str, names: Iterable[str]) -> bool:
    """Case and punctuation do not matter. A unit in brackets may be left off, and so may a raster's class."""
    return bool({spelling(name), plain(name), spelling(name.split(SHARE_OF)[0])} & set(map(spelling, names)))


def spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


@dataclass(frozen=True)
class Choice:
    # The columns or layers to use; none means all that are fit for it.
    features: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    # Predictors that may foretell the label perfectly.
    trusted: Sequence[str] = ()
    left_out: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_model(cls, predictors: Sequence[Predictor]) -> "Choice":
        """Read each predictor as it was read for training."""
        rasters = [one.name.split(SHARE_OF)[0] for one in predictors if SHARE_OF in one.name]
        return cls(
            features=[one.name for one in predictors] + rasters,
            categorical=[one.name for one in predictors if one.levels] + rasters,
            numeric=[one.name for one in predictors if not one.levels],
        )

    def wants(self, name: str) -> bool:
        return not self.features or among(name, self.features)

    def says_category(self, name: str) -> bool | None:
        if among(name, self.numeric):
            return False
        return among(name, self.categorical) or None

    def leave_out(self, name: str, reason: str, level: int = logging.INFO) -> None:
        self.left_out[name] = reason
        log.log(level, f"{name} is left out: {reason}.")
