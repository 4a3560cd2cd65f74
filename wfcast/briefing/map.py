"""The report's zoomable map, as a Bokeh figure. No text of the user's goes into it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from bokeh.embed import components
from bokeh.models import CustomJSHover, HoverTool, LinearColorMapper, PanTool, Range1d, WheelZoomTool
from bokeh.plotting import figure
from bokeh.resources import Resources

from wfcast.briefing.fires import Fire
from wfcast.briefing.layers import MapLayer
from wfcast.cube.detections import Detections
from wfcast.days import to_date

INK, SEEN = "#222222", "#0067a5"
MOST_DETECTIONS = 40_000
# Probabilities travel as whole numbers of this step, which halves the file.
STEP, NO_VALUE = 1e-4, 2**16 - 1
SAY_PROBABILITY = f"""
    if (value == {NO_VALUE}) return "no data"
    return value ? (value / 100).toFixed(value < 100 ? 2 : 1) + "%" : "under 0.01%"
"""


def draw_map(
    layers: Sequence[MapLayer], outline: shapely.Geometry, detections: Detections, fires: Sequence[Fire]
) -> tuple[str, str]:
    """The scripts, BokehJS among them, and the element that they fill. The page finds layer N as `layer-N`."""
    left, bottom, right, top = outline.bounds
    zoom = WheelZoomTool(zoom_on_axis=False, speed=0.002)
    plot: Any = figure(
        name="map",
        x_range=Range1d(left, right),
        y_range=Range1d(bottom, top),
        tools=[PanTool(), zoom],
        active_scroll=zoom,
        toolbar_location=None,
        sizing_mode="stretch_both",
        min_border=0,
    )
    plot.axis.visible = plot.grid.visible = False
    for number, layer in enumerate(layers):
        _add_layer(plot, layer, f"layer-{number}", visible=number == 0)
    rings = [
        shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(outline.simplify(200)))
    ]
    plot.multi_line([ring[:, 0] for ring in rings], [ring[:, 1] for ring in rings], line_color="#777777")
    _add_detections(plot, detections)
    numbers = [str(number) for number in range(1, len(fires) + 1)]
    plot.text(
        [fire.x for fire in fires],
        [fire.y for fire in fires],
        numbers,
        x_offset=12,
        y_offset=-8,
        text_color=INK,
        text_font_style="bold",
        text_font_size="13px",
        background_fill_color="white",
        background_fill_alpha=0.85,
        padding=1,
    )
    script, element = components(plot)
    return Resources(mode="inline", components=["bokeh"]).render_js() + script, element


def _add_layer(plot: Any, layer: MapLayer, name: str, visible: bool) -> None:
    values, legend = layer.values[::-1], layer.legend  # Bokeh's first row is the bottom one
    data = {"image": [legend.classify(values)]}
    if layer.is_probability:
        # Rounded down, as classes are cut, so that the number agrees with the colour.
        data["value"] = [np.where(np.isnan(values), NO_VALUE, np.floor(values / STEP)).astype(np.uint16)]
        column, say = "@value", CustomJSHover(code=SAY_PROBABILITY)
    else:
        column, say = (
            "@image",
            CustomJSHover(args={"labels": [*legend.labels, "no data"]}, code="return labels[value]"),
        )
    left, bottom, right, top = layer.bounds
    colours = LinearColorMapper(
        palette=[*legend.colours, "#ffffff"], low=-0.5, high=len(legend.colours) + 0.5
    )
    place = {"x": left, "y": bottom, "dw": right - left, "dh": top - bottom}
    image = plot.image("image", **place, source=data, color_mapper=colours, name=name, visible=visible)
    plot.add_tools(HoverTool(renderers=[image], tooltips=f"{column}{{custom}}", formatters={column: say}))


def _add_detections(plot: Any, detections: Detections) -> None:
    latest = detections[-MOST_DETECTIONS:]
    days, day = np.unique(latest.day, return_inverse=True)
    data = {
        "x": latest.x.astype(np.float32),
        "y": latest.y.astype(np.float32),
        "day": day.astype(np.uint8),
        "frp": latest.frp.astype(np.float32),
    }
    # Sized on the ground, so that from afar the dots do not hide the forecast.
    dots = plot.circle("x", "y", radius=170, source=data, color=SEEN, line_width=0.4, name="detections")
    formatters: dict[str, Any] = {
        "@day": CustomJSHover(
            args={"days": [str(to_date(number)) for number in days]}, code="return days[value]"
        ),
        "@frp": CustomJSHover(code='return isNaN(value) ? "" : `, ${value.toFixed(0)} MW`'),
    }
    tip = "Detected @day{custom}@frp{custom}"
    plot.add_tools(HoverTool(renderers=[dots], tooltips=tip, formatters=formatters, attachment="above"))
