"""What every matplotlib figure shares: one look, the mark on simulated data, and an atomic write."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from wfcast.files import atomic
from wfcast.marks import marked

# For what raises a forecast, and what lowers it.
RAISES, LOWERS = "#b2182b", "#2166ac"
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # users' column names stay text
    "axes.formatter.use_mathtext": False,
}


@contextmanager
def figure(path: Path, title: str, size: tuple[float, float], simulated: bool = False) -> Iterator[Figure]:
    """Yield a figure of `size` inches, and save it if the block succeeds."""
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        page = Figure(figsize=size, dpi=130, layout="constrained")
        page.suptitle(marked(title, simulated), fontweight="bold")
        yield page
        with atomic(path) as draft:
            page.savefig(draft)
