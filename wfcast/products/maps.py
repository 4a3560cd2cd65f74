"""A PNG map of one band of a COG, with a legend, a scale and close-ups.

It is drawn with Pillow, because importing matplotlib takes longer than a forecast does.
"""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from PIL import Image, ImageDraw, ImageFont
from rasterio.windows import Window

from wfcast.files import atomic
from wfcast.geo.distances import describe_distance
from wfcast.geo.places import describe_place
from wfcast.geo.shapes import LONLAT, transformer, wrap_longitude
from wfcast.marks import marked
from wfcast.products.legends import Legend

# In pixels.
MAP_SIDE, PANEL, GUTTER, HEADER, LINE = 900, 240, 20, 84, 20
CLOSE_UP_CELLS = 48
INK, FAINT, ALERT = "#222222", "#8a8a8a", "#b00020"


@dataclass(frozen=True)
class Caption:
    title: str
    subtitle: str = ""
    notes: Sequence[str] = ()
    simulated: bool = False


def write_map(
    cog: Path,
    legend: Legend,
    caption: Caption,
    outline: shapely.Geometry | None = None,
    band: int = 1,
    close_ups: Sequence[tuple[int, int]] = (),
) -> Path:
    """Draw beside the COG. `outline` is in its coordinates; `close_ups` are up to three (row, column)."""
    with rasterio.open(cog) as raster:
        picture = _overview(cog, raster, band, legend, outline, close_ups)
        details = [_close_up(raster, band, legend, number, at) for number, at in enumerate(close_ups, 1)]

    legend_height = (len(legend.labels) + 3) * LINE
    body = max(picture.height, legend_height + sum(detail.height + GUTTER // 2 for detail in details))
    width = max(picture.width, 640) + PANEL + 3 * GUTTER
    notes = [line for note in caption.notes for line in textwrap.wrap(note, width // 7)]
    page = Image.new("RGB", (width, HEADER + body + GUTTER * 2 + len(notes) * LINE), "white")
    draw = ImageDraw.Draw(page)
    title = marked(caption.title, caption.simulated)
    draw.text((GUTTER, 16), title, ALERT if caption.simulated else INK, _font(21, "-Bold"))
    draw.text((GUTTER, 50), caption.subtitle, INK, _font(14))
    page.paste(picture, (GUTTER, HEADER))
    left = width - PANEL - GUTTER
    _draw_legend(draw, legend, left, HEADER)
    for number, detail in enumerate(details):
        page.paste(detail, (left, HEADER + legend_height + number * (detail.height + GUTTER // 2)))
    for number, note in enumerate(notes):
        draw.text((GUTTER, HEADER + body + GUTTER + number * LINE), note, INK, _font(12))
    with atomic(cog.with_suffix(".png")) as draft:
        page.save(draft, compress_level=1)
    return cog.with_suffix(".png")


def first_apart(places: Iterable[tuple[int, int]], most: int) -> list[tuple[int, int]]:
    """The first of these (row, column) whose close-ups do not overlap."""
    chosen: list[tuple[int, int]] = []
    for row, col in places:
        if len(chosen) < most and all(max(abs(row - r), abs(col - c)) >= CLOSE_UP_CELLS for r, c in chosen):
            chosen.append((row, col))
    return chosen


@cache
def _font(size: int, style: str = "") -> ImageFont.FreeTypeFont:
    package = find_spec("matplotlib")
    assert package and package.origin
    file = Path(package.origin).parent / f"mpl-data/fonts/ttf/DejaVuSans{style}.ttf"
    return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)


def _paint(values: np.ndarray, legend: Legend, size: tuple[int, int]) -> Image.Image:
    classes = Image.fromarray(legend.classify(values))
    classes.putpalette(bytes.fromhex("".join(colour[1:] for colour in (*legend.colours, "#ffffff"))))
    return classes.resize(size, Image.Resampling.NEAREST).convert("RGB")


def _overview(
    cog: Path,
    raster: rasterio.DatasetReader,
    band: int,
    legend: Legend,
    outline: shapely.Geometry | None,
    close_ups: Sequence[tuple[int, int]],
) -> Image.Image:
    shown = _shown_cells(raster, outline)
    longest = max(shown.height, shown.width)
    # An overview no larger than the picture, so that shrinking drops no small fire.
    level = min(int(np.ceil(np.log2(max(longest / MAP_SIDE, 1)))), len(raster.overviews(band)))
    with rasterio.open(cog, **({"overview_level": level - 1} if level else {})) as source:
        ranges = [(start >> level, -(-stop >> level)) for start, stop in shown.toranges()]
        values = source.read(band, window=Window.from_slices(*ranges))
    scale = MAP_SIDE / longest
    picture = _paint(
        values, legend, (max(round(shown.width * scale), 1), max(round(shown.height * scale), 1))
    )
    draw, to_pixels = ImageDraw.Draw(picture), Affine.scale(scale) @ ~raster.window_transform(shown)
    if outline is not None:
        for ring in _rings(outline, to_pixels):
            draw.line(ring, FAINT)
    for number, (row, col) in enumerate(np.reshape(close_ups, (-1, 2)) - (shown.row_off, shown.col_off), 1):
        left, top, right, bottom = np.array([col, row, col, row]) * scale + np.array([-1, -1, 1, 1]) * max(
            CLOSE_UP_CELLS / 2 * scale, 6
        )
        draw.rectangle((left, top, right, bottom), outline=INK)
        beside = right + 3 if right + 13 < picture.width else left - 13
        draw.text((beside, max(top, 0)), str(number), INK, _font(13, "-Bold"))
    if raster.crs.is_projected:
        _draw_scale(draw, picture.size, raster.res[0] * raster.crs.linear_units_factor[1] / scale)
    elif raster.crs.is_geographic:
        _draw_graticule(draw, picture.size, to_pixels)
    return picture


def _shown_cells(raster: rasterio.DatasetReader, outline: shapely.Geometry | None) -> Window:
    """The outline and a little around it, without the grid's empty margin."""
    whole = Window(0, 0, raster.width, raster.height)
    if outline is None:
        return whole
    col, row, width, height = raster.window(*outline.bounds).flatten()
    pad = 0.03 * max(width, height) + 1
    edges = np.array([col - pad, row - pad, width + 2 * pad, height + 2 * pad])
    return Window(*np.round(edges).astype(int).tolist()).intersection(whole)


def _rings(outline: shapely.Geometry, to_pixels: Affine) -> Iterator[list[float]]:
    for ring in shapely.get_rings(shapely.get_parts(outline)):
        yield np.column_stack(to_pixels @ tuple(shapely.get_coordinates(ring).T)).ravel().tolist()


def _close_up(
    raster: rasterio.DatasetReader, band: int, legend: Legend, number: int, at: tuple[int, int]
) -> Image.Image:
    row, col = (
        max(min(middle - CLOSE_UP_CELLS // 2, side - CLOSE_UP_CELLS), 0)
        for middle, side in zip(at, raster.shape, strict=True)
    )
    values = raster.read(band, window=Window(col, row, CLOSE_UP_CELLS, CLOSE_UP_CELLS))
    picture = _paint(values, legend, (PANEL, PANEL))
    lon, lat = transformer(raster.crs.to_wkt(), LONLAT).transform(*raster.xy(*at))
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 0, PANEL - 1, PANEL - 1), outline=INK)
    draw.rectangle((0, 0, PANEL - 1, LINE), "white", INK)
    draw.text((6, 3), f"{number}   {describe_place(lon, lat)}", INK, _font(13))
    _draw_scale(draw, picture.size, raster.res[0] * CLOSE_UP_CELLS / PANEL)
    return picture


def _round_down(most: float) -> float:
    return max(step * 10 ** np.floor(np.log10(most / step)) for step in (1, 2, 5))


def _draw_graticule(draw: ImageDraw.ImageDraw, size: tuple[int, int], to_pixels: Affine) -> None:
    """Ticks of longitude along the bottom, and of latitude along the left."""
    (west, north), (east, south) = ~to_pixels @ (0, 0), ~to_pixels @ size
    step = _round_down(max(east - west, north - south) / 4)
    for lon in np.arange(np.floor(west / step) + 1, east / step) * step:
        x = (to_pixels @ (lon, 0))[0]
        draw.line((x, size[1] - 6, x, size[1]), INK)
        draw.text(
            (x, size[1] - 8),
            f"{abs(wrap_longitude(lon)):g}°{'EW'[bool(wrap_longitude(lon) < 0)]}",
            INK,
            _font(12),
            "md",
        )
    for lat in np.arange(np.floor(south / step) + 1, north / step) * step:
        y = (to_pixels @ (0, lat))[1]
        draw.line((0, y, 6, y), INK)
        draw.text((9, y), f"{abs(lat):g}°{'NS'[bool(lat < 0)]}", INK, _font(12), "lm")


def _draw_scale(draw: ImageDraw.ImageDraw, size: tuple[int, int], metres_per_pixel: float) -> None:
    metres = _round_down(size[0] / 4 * metres_per_pixel)
    draw.line((10, size[1] - 10, 10 + metres / metres_per_pixel, size[1] - 10), INK, 2)
    draw.text((10, size[1] - 28), describe_distance(metres), INK, _font(12))


def _draw_legend(draw: ImageDraw.ImageDraw, legend: Legend, left: int, top: int) -> None:
    draw.text((left, top), legend.title, INK, _font(14, "-Bold"))
    classes = reversed(list(zip(legend.colours, legend.labels, strict=True)))
    entries = [*dict.fromkeys(classes), ("white", "no data")]
    for number, (colour, label) in enumerate(entries, 1):
        y = top + 4 + number * LINE
        draw.rectangle((left, y, left + 26, y + LINE - 4), colour, FAINT)
        draw.text((left + 34, y), label, INK, _font(13))
