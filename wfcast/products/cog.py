"""The one writer of Cloud-Optimised GeoTIFFs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioIOError
from rasterio.windows import Window

from wfcast import __version__
from wfcast.files import atomic
from wfcast.geo.grids import Cells, chunk_slices

TILE = 256
# The side of the windows that pass through memory.
STRIDE = 2048

# Rows and columns of the grid, and their values as (band, row, column).
Block = tuple[Cells, np.ndarray]

# Averaging would fade a one-cell fire away, and GDAL has no overview that keeps extremes.
KEEP: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "largest": np.fmax,
    "smallest": np.fmin,
    "strongest": lambda one, other: np.where(np.isnan(one) | (np.abs(other) > np.abs(one)), other, one),
    "first": lambda one, other: np.where(np.isnan(one), other, one),
}


@dataclass(frozen=True)
class Band:
    description: str
    # Which of four cells an overview keeps: "strongest" suits signed values, "first" categories.
    overview: Literal["largest", "smallest", "strongest", "first"] = "largest"


def write_cog(
    path: Path,
    grid: GeoBox,
    bands: Sequence[Band],
    values: np.ndarray | Iterable[Block],
    tags: Mapping[str, Any],
) -> Path:
    """Write float32 bands, whole or block by block. NaN, and whatever no block fills, is nodata."""
    if not (grid.affine.a > 0 > grid.affine.e and grid.affine.b == grid.affine.d == 0):
        raise ValueError("A COG's grid must be north-up.")
    if isinstance(values, np.ndarray):
        whole = values.reshape(len(bands), *grid.shape.yx)
        values = (((rows, cols), whole[:, rows, cols]) for rows, cols in chunk_slices(grid.shape.yx, STRIDE))
    with (
        atomic(path, RasterioIOError, CPLE_BaseError) as draft,
        rasterio.Env(GDAL_CACHEMAX=64 * 2**20, GDAL_DISABLE_READDIR_ON_OPEN="FALSE"),
    ):
        base = draft.with_name("cells.scratch")
        with _scratch(base, grid.shape.yx, len(bands), grid.affine, grid.crs.wkt) as raster:  # type: ignore[union-attr]
            raster.descriptions = [band.description for band in bands]
            raster.update_tags(**{"software": f"wfcast {__version__}", **tags})
            for cells, block in values:
                raster.write(block.astype(np.float32, copy=False), window=Window.from_slices(*cells))
        _add_overviews(base, bands)
        rasterio.shutil.copy(
            base,
            draft,
            driver="COG",
            blocksize=TILE,
            compress="deflate",
            level=1,
            num_threads="all_cpus",
            overviews="force_use_existing",
            bigtiff="if_safer",
        )
        # GDAL says nothing if the disk fills during its last write, which holds the last tile.
        with rasterio.open(draft) as written:
            written.read(window=Window(grid.width - 1, grid.height - 1, 1, 1))
    return path


def _scratch(
    path: Path, shape: tuple[int, int], count: int, transform: Affine, crs: str | None = None
) -> Any:
    height, width = shape
    layout = {"tiled": True, "sparse_ok": True, "interleave": "band", "nodata": np.nan}
    return rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, "float32", **layout)


def _add_overviews(finer: Path, bands: Sequence[Band]) -> None:
    """Halve the raster until it fits a tile. GDAL reads `x.ovr` as the overview of `x`, to any depth."""
    coarser = finer.with_name(finer.name + ".ovr")
    with rasterio.open(finer) as source:
        if max(source.shape) <= TILE:
            return
        shape = (-(-source.height // 2), -(-source.width // 2))
        with _scratch(coarser, shape, source.count, source.transform @ Affine.scale(2)) as target:
            for number, band in enumerate(bands, 1):
                for rows, cols in chunk_slices(source.shape, STRIDE):
                    halved = _halve(source.read(number, window=Window.from_slices(rows, cols)), band)
                    target.write(
                        halved, number, window=Window(cols.start // 2, rows.start // 2, *halved.shape[::-1])
                    )
    _add_overviews(coarser, bands)


def _halve(values: np.ndarray, band: Band) -> np.ndarray:
    keep = KEEP[band.overview]
    even = np.pad(values, [(0, side % 2) for side in values.shape], constant_values=np.nan)
    rows = keep(even[::2], even[1::2])
    return keep(rows[:, ::2], rows[:, 1::2])
