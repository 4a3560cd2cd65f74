"""Moving raster values from one grid to another, a window at a time."""

from collections.abc import Callable

import numpy as np
from odc.geo.geobox import GeoBox
from rasterio.enums import Resampling
from rasterio.warp import reproject

from wfcast.geo.cells import apply
from wfcast.geo.grids import Cells, chunk_slices
from wfcast.geo.shapes import transformer

# About this many source cells along each side are in memory at once.
SOURCE_SIDE = 3000
PROBES = 17


def in_source_cells(
    source: GeoBox, target: GeoBox, cols: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, ...]:
    x, y = transformer(str(target.crs), str(source.crs)).transform(*apply(target.affine, cols, rows))
    if source.crs is not None and source.crs.geographic:
        middle = (source.affine @ (source.width / 2, 0))[0]
        x = (x - middle + 180) % 360 + middle - 180  # the source's own turn of longitude
    with np.errstate(invalid="ignore"):
        return apply(~source.affine, x, y)


def fineness(source: GeoBox, target: GeoBox) -> float:
    """How many source cells lie along one target cell."""
    cols, rows = in_source_cells(
        source,
        target,
        target.width / 2 + np.array([0.1, 0.2, 0.1]),
        target.height / 2 + np.array([0.1, 0.1, 0.2]),
    )
    area = abs((cols[1] - cols[0]) * (rows[2] - rows[0]) - (cols[2] - cols[0]) * (rows[1] - rows[0]))
    return float(10 * np.sqrt(area)) if np.isfinite(area) and area > 0 else 1.0


def source_window(source: GeoBox, target: GeoBox) -> Cells | None:
    """The source's rows and columns that bear on the target, if any do."""
    probes = np.meshgrid(np.linspace(0, target.width, PROBES), np.linspace(0, target.height, PROBES))
    cols, rows = in_source_cells(source, target, *probes)
    usable = np.isfinite(cols) & np.isfinite(rows)
    if not usable.any():
        return None
    window = []
    for at, side in ((rows[usable], source.height), (cols[usable], source.width)):
        margin = 3 + np.ptp(at) / 50  # edges curve between the probes
        window.append(slice(int(max(at.min() - margin, 0)), int(min(at.max() + margin, side))))
    return (window[0], window[1]) if all(part.start < part.stop for part in window) else None


def resample(
    read: Callable[[slice, slice], np.ndarray],
    source: GeoBox,
    target: GeoBox,
    planes: int = 1,
    categories: bool = False,
) -> np.ndarray:
    """Values as (plane, row, column) on `target`, from a function that reads windows of the source.

    Finer sources are averaged and coarser ones interpolated; of categories, the commonest or nearest is taken.
    """
    ratio = fineness(source, target)
    finer, coarser = (
        (Resampling.mode, Resampling.nearest) if categories else (Resampling.average, Resampling.bilinear)
    )
    result = np.full((planes, *target.shape.yx), np.nan, np.float32)
    for rows, cols in chunk_slices(target.shape.yx, max(int(SOURCE_SIDE / max(ratio, 1)), 1)):
        part = target[rows, cols]
        if window := source_window(source, part):
            values = read(*window).astype(np.float32, copy=False)
            moved = np.full((planes, *part.shape.yx), np.nan, np.float32)
            reproject(
                values.reshape(planes, *values.shape[-2:]),
                moved,
                src_transform=source[window].affine,
                src_crs=str(source.crs),
                src_nodata=np.nan,
                dst_transform=part.affine,
                dst_crs=str(part.crs),
                dst_nodata=np.nan,
                resampling=finer if ratio > 1.01 else coarser,
                # Across the date line GDAL takes the source for a whole globe, and would blur it to fit.
                XSCALE=1,
                YSCALE=1,
            )
            result[:, rows, cols] = moved
    return result
