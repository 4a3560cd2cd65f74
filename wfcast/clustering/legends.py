"""The colours of the confidence classes and of the emerging patterns."""

from wfcast.clustering.trends import PATTERNS
from wfcast.products.legends import Legend

NEITHER = "#ecebe6"

CONFIDENCE = Legend(
    "Confidence",
    (-2.5, -1.5, -0.5, 0.5, 1.5, 2.5),
    ("#2c66a8", "#74a9d0", "#c3dbea", NEITHER, "#fbc79f", "#ee8056", "#b81d29"),
    (
        *(f"cold spot, {level}%" for level in (99, 95, 90)),
        "not significant",
        *(f"hotspot, {level}%" for level in (90, 95, 99)),
    ),
)

# In the order of PATTERNS.
WARM = ("#b9a58c", "#e7b6d8", "#fdd9a0", "#b5772a", "#d7301f", "#67000d", "#fc8d3c", "#e6199b")
COOL = ("#a9b4b8", "#c7e9c0", "#cfe1f2", "#5a9e94", "#3b7fc0", "#0a2a66", "#8fbfe0", "#19c3e6")
PATTERN = Legend(
    "Pattern",
    tuple(code + 0.5 for code in range(-len(PATTERNS), len(PATTERNS))),
    (*COOL[::-1], NEITHER, *WARM),
    (
        *(f"{name} cold spot" for name in PATTERNS[::-1]),
        "no pattern",
        *(f"{name} hotspot" for name in PATTERNS),
    ),
)


def legend_for(z_threshold: float | None) -> Legend:
    """A plain threshold on z carries no confidence, so its legend claims none."""
    if z_threshold is None:
        return CONFIDENCE
    labels = (f"z under −{z_threshold:g}", "in between", f"z over {z_threshold:g}")
    return Legend("Threshold", (-0.5, 0.5), CONFIDENCE.colours[::3], labels)
