"""Colour classes, shared by every picture of a product, and the QGIS style that repeats them."""

from bisect import bisect
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from wfcast.files import write_text


@dataclass(frozen=True)
class Legend:
    """Classes in rising order. Each of `breaks` is the lowest value of the class after it."""

    title: str
    breaks: tuple[float, ...]
    colours: tuple[str, ...]
    labels: tuple[str, ...]
    # Whether the lowest class means "nothing here", and lets a base map show through.
    clear_lowest: bool = False

    def setting_apart(self, value: float, colour: str, label: str) -> "Legend":
        """With a class for one float32 value alone, which parts the class that it lies in."""
        low = np.float32(value)
        at, edges = bisect(self.breaks, low), (float(low), float(np.nextafter(low, np.float32("inf"))))
        return replace(
            self,
            breaks=(*self.breaks[:at], *edges, *self.breaks[at:]),
            colours=(*self.colours[: at + 1], colour, *self.colours[at:]),
            labels=(*self.labels[: at + 1], label, *self.labels[at:]),
        )

    def classify(self, values: np.ndarray) -> np.ndarray:
        """Each value's class, and one past the last for nodata."""
        classes = sum((values >= edge).view(np.uint8) for edge in self.breaks)
        return np.where(np.isnan(values), np.uint8(len(self.colours)), classes)


# Lightness falls as probability rises, so the order survives colour blindness and a grey printer.
PROBABILITY = Legend(
    "Probability",
    (0.001, 0.01, 0.03, 0.1, 0.3, 0.6),
    ("#ecebe6", "#fbe9a0", "#fdbf5a", "#f4812f", "#d43d3d", "#8a1a62", "#2b0b4f"),
    ("under 0.1%", "0.1–1%", "1–3%", "3–10%", "10–30%", "30–60%", "60% or more"),
    clear_lowest=True,
)


def write_qgis_style(raster: Path, legend: Legend, band: int = 1) -> Path:
    """QGIS applies a .qml of the raster's name when it opens the raster."""
    style = Element("qgis", version="3.28", styleCategories="Symbology")
    renderer = SubElement(
        SubElement(style, "pipe"), "rasterrenderer", type="singlebandpseudocolor", band=str(band), opacity="1"
    )
    ramp = SubElement(SubElement(renderer, "rastershader"), "colorrampshader", colorRampType="DISCRETE")
    # QGIS names each class by its highest value.
    highest = [repr(float(np.nextafter(np.float32(edge), np.float32("-inf")))) for edge in legend.breaks]
    for value, colour, label in zip([*highest, "inf"], legend.colours, legend.labels, strict=True):
        alpha = "0" if legend.clear_lowest and label == legend.labels[0] else "255"
        SubElement(ramp, "item", value=value, color=colour, label=label, alpha=alpha)
    return write_text(raster.with_suffix(".qml"), tostring(style, encoding="unicode") + "\n")
