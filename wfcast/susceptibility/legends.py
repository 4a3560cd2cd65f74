"""The colours of the study's maps."""

from collections.abc import Sequence

import numpy as np

from wfcast.products.legends import Legend

OCCURRENCE = Legend(
    "Probability of fire",
    (0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6),
    ("#ecebe6", "#fdf3c4", "#fbdf85", "#fdb653", "#f4812f", "#d43d3d", "#8a1a62", "#2b0b4f"),
    ("under 0.3%", "0.3–1%", "1–3%", "3–10%", "10–20%", "20–40%", "40–60%", "60% or more"),
)
SHAP = Legend(
    "Effect on the score",
    (-0.1, -0.05, -0.01, 0.01, 0.05, 0.1),
    ("#2166ac", "#67a9cf", "#c6e0ee", "#ecebe6", "#fdd0b5", "#ef8a62", "#b2182b"),
    (
        *("below −0.10", "−0.10 to −0.05", "−0.05 to −0.01", "within ±0.01"),
        *("0.01 to 0.05", "0.05 to 0.10", "0.10 or more"),
    ),
)
AGAINST_HOTSPOTS = Legend(
    "Within hotspots",
    (1, 2, 3, 4),
    ("#ecebe6", "#c6e0ee", "#fbdf85", "#3d8fb8", "#b2182b"),
    ("not a hotspot", "no fire, none expected", "no fire, but expected", "fire, as expected", "fire, missed"),
    clear_lowest=True,
)
# Paul Tol's muted and bright schemes, which colour-blind readers can tell apart.
DISTINCT = (
    "#cc6677",
    "#332288",
    "#ddcc77",
    "#117733",
    "#88ccee",
    "#882255",
    "#44aa99",
    "#ee7733",
    "#aa4499",
    "#999933",
)
OTHERS = "#bbbbbb"
LABEL_CHARACTERS = 26


def short(name: str) -> str:
    return name if len(name) <= LABEL_CHARACTERS else f"{name[: LABEL_CHARACTERS - 9]}…{name[-8:]}"


def driver_legend(names: Sequence[str], drivers: np.ndarray) -> Legend:
    """For a map of predictors' numbers, from 1. Those that lead in the most cells get a colour."""
    numbers, cells = np.unique(drivers[np.isfinite(drivers)].astype(int), return_counts=True)
    colours = dict(zip(numbers[np.argsort(-cells, kind="stable")], DISTINCT, strict=False))
    return Legend(
        "Strongest driver",
        tuple(map(float, numbers[1:])),
        tuple(colours.get(number, OTHERS) for number in numbers),
        tuple(short(names[number - 1]) for number in numbers),
    )
