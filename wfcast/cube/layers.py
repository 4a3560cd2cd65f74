"""The layer store: rasters as unchanging Zarr pieces, near their own resolution, sampled on demand.

A piece holds (step, component, row, column) in the workspace's CRS. Where pieces overlap, the later wins.
"""

import hashlib
import math
import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from wfcast.cube.catalogue import Kind, Layer, layer_named
from wfcast.cube.workspace import Workspace
from wfcast.files import SCRATCH
from wfcast.geo.cells import cell_centres
from wfcast.geo.grids import cell_size

CHUNK = 256
# A replaced piece stays on disk this long, for any process that is still reading it.
GRACE_SECONDS = 86_400


@dataclass(frozen=True)
class Piece:
    layer: str
    folder: str
    transform: list[float]
    # The first and last day of each step; none for a layer that does not change.
    periods: list[list[int]]
    source: str
    # A fetch may replace its steps. What the user ingested is never replaced.
    fetched: bool = False
    # From a weather model's run that began no later than each step, and not from observations.
    forecast: bool = False

    def step_by(self, day: int) -> int | None:
        """The latest step that had ended by `day`, unless it is too old to stand in for that day."""
        if not self.periods:
            return 0
        step = int(np.searchsorted([last for _, last in self.periods], day, side="right")) - 1
        first, last = self.periods[step]
        lasts = max(last - first + 1, layer_named(self.layer).cadence or 1)
        return step if step >= 0 and day - last < lasts else None


@dataclass(frozen=True)
class LayerStore:
    folder: Path
    pieces: tuple[Piece, ...] = ()

    @classmethod
    def of(cls, workspace: Workspace) -> "LayerStore":
        return cls(workspace.path.resolve() / "layers", tuple(Piece(**piece) for piece in workspace.pieces))

    @property
    def names(self) -> list[str]:
        return sorted({piece.layer for piece in self.pieces})

    def periods(self, name: str) -> list[range]:
        spans = {
            (first, last) for piece in self.pieces if piece.layer == name for first, last in piece.periods
        }
        return [range(first, last + 1) for first, last in sorted(spans)]

    def steps_by(self, name: str, day: int) -> list[tuple[Piece, int]]:
        """The steps that can stand for `day`, in the order in which they are laid over each other."""
        steps = [(piece, piece.step_by(day)) for piece in self.pieces if piece.layer == name]
        usable = [(piece, step) for piece, step in steps if step is not None]
        return sorted(
            usable, key=lambda found: found[0].periods[found[1]][1] if found[0].periods else -np.inf
        )

    def latest(self, name: str, day: int, grid: GeoBox) -> np.ndarray:
        """The layer as it stood at the end of `day`, as (component, row, column), with NaN where unknown."""
        layer = layer_named(name)
        values = np.full((1 + layer.is_direction, *grid.shape.yx), np.nan, np.float32)
        for piece, step in self.steps_by(name, day):
            sampled = _sample(self.folder / piece.folder, step, Affine(*piece.transform), grid, layer)
            np.copyto(values, sampled, where=np.isfinite(sampled))
        return values


def storage_grid(grid: GeoBox, native_metres: float) -> GeoBox:
    """A grid over `grid` with cells about half as wide as the source's, which keeps its detail.

    It lies on a fixed lattice, so that a layer's values do not depend on the region.
    """
    cell = cell_size(grid) * max(int(native_metres / cell_size(grid) / 2), 1)
    left, bottom, right, top = (edge / cell for edge in grid.boundingbox)
    left, bottom, right, top = math.floor(left), math.floor(bottom), math.ceil(right), math.ceil(top)
    return GeoBox((top - bottom, right - left), Affine(cell, 0, left * cell, 0, -cell, top * cell), grid.crs)


def add_piece(
    workspace: Workspace,
    layer: Layer,
    grid: GeoBox,
    periods: list[range],
    steps: Iterable[np.ndarray],
    source: str,
) -> Piece:
    """Write steps of (component, row, column) to disk. They count once `keep_pieces` has listed them."""
    import zarr

    folder = workspace.path / "layers"
    folder.mkdir(parents=True, exist_ok=True)
    days = [[period[0], period[-1]] for period in periods]
    digest = hashlib.sha256(repr((grid.affine[:6], grid.shape.yx, days)).encode())
    draft = Path(mkdtemp(dir=folder, prefix=SCRATCH))
    try:
        shape = (max(len(periods), 1), 1 + layer.is_direction, *grid.shape.yx)
        array = zarr.create_array(
            draft / "piece",
            shape=shape,
            # A write costs about the same whatever its size, and a series makes many.
            chunks=(1, shape[1], *(min(side, CHUNK * (2 if periods else 1)) for side in grid.shape.yx)),
            dtype="float32",
            fill_value=np.nan,
        )
        for step, values in enumerate(steps):
            array[step] = values
            digest.update(values.tobytes())
        name = f"{layer.name}-{digest.hexdigest()[:16]}.zarr"
        with workspace.editing():
            if not (folder / name).exists():
                (draft / "piece").rename(folder / name)
    finally:
        shutil.rmtree(draft)
    return Piece(layer.name, name, list(grid.affine[:6]), days, source)


def keep_pieces(workspace: Workspace, pieces: list[Piece], retired: Sequence[Piece] = ()) -> list[Piece]:
    """List the pieces in the manifest, all at once, and return those that are new to it."""
    with workspace.editing():
        listed = [Piece(**piece) for piece in workspace.pieces]
        before, given = {piece.folder for piece in listed}, {piece.folder: piece for piece in pieces}
        # The stable sort keeps layers together, so giving a layer's latest pieces again changes nothing.
        staying = [piece for piece in listed if piece.folder not in given and piece not in retired]
        updated = sorted(staying + list(given.values()), key=lambda piece: (piece.layer, not piece.fetched))
        if updated != listed:
            workspace.pieces = [asdict(piece) for piece in updated]
            workspace.save()
    return [piece for piece in given.values() if piece.folder not in before]


def keep_fetched(workspace: Workspace, pieces: list[Piece]) -> None:
    """List fetched pieces in place of the steps that were fetched before for the same periods."""
    store = LayerStore.of(workspace)
    fresh = {(piece.layer, *period) for piece in pieces for period in piece.periods or [[]]}
    retired, remainders = [], []
    for old in store.pieces:
        staying = [(old.layer, *period) not in fresh for period in old.periods or [[]]]
        if old.fetched and not all(staying):
            retired.append(old)
            if steps := np.flatnonzero(staying).tolist():
                remainders.append(_part_of(workspace, old, steps))
    keep_pieces(workspace, remainders + [replace(piece, fetched=True) for piece in pieces], retired)
    for old in retired:
        (store.folder / old.folder).touch()
    with workspace.editing():
        listed = {piece["folder"] for piece in workspace.pieces}
        for folder in [*store.folder.glob("*.zarr"), *store.folder.glob(f"{SCRATCH}*")]:
            if folder.name not in listed and folder.stat().st_mtime < time.time() - GRACE_SECONDS:
                shutil.rmtree(folder)


def _part_of(workspace: Workspace, piece: Piece, steps: list[int]) -> Piece:
    array = _open(LayerStore.of(workspace).folder / piece.folder)
    grid = GeoBox(array.shape[2:], Affine(*piece.transform), workspace.grid.crs)
    periods = [range(piece.periods[step][0], piece.periods[step][1] + 1) for step in steps]
    part = add_piece(workspace, layer_named(piece.layer), grid, periods, (array[step] for step in steps), "")
    return replace(piece, folder=part.folder, periods=part.periods)


@lru_cache(maxsize=256)
def _open(path: Path) -> Any:
    import zarr

    return zarr.open_array(path, mode="r")


@lru_cache(maxsize=256)
def _whole(path: Path, step: int) -> np.ndarray:
    """A small step, kept in memory: a read costs the same whatever its size, and training makes many."""
    return _open(path)[step]


def _sample(path: Path, step: int, transform: Affine, grid: GeoBox, layer: Layer) -> np.ndarray:
    """Bilinear values at the grid's cell centres. Unknown neighbours get no weight, and stay unknown."""
    from scipy.ndimage import map_coordinates

    col, row = ~transform @ cell_centres(grid)
    top, left = (max(int(np.floor(axis.min())) - 1, 0) for axis in (row, col))
    bottom, right = (max(int(axis.max()) + 2, 0) for axis in (row, col))
    array, window = _open(path), np.s_[:, top:bottom, left:right]
    stored = _whole(path, step)[window] if math.prod(array.shape[1:]) <= CHUNK**2 else array[step, *window]
    if not stored.size:
        return np.array(np.nan)
    at = np.array([row - top - 0.5, col - left - 0.5])

    def read(plane: np.ndarray, order: int) -> np.ndarray:
        return map_coordinates(plane.astype(np.float32), at, order=order, mode="grid-constant")

    known, order = np.isfinite(stored[0]), int(layer.kind != Kind.CATEGORY)
    weight = np.where(read(known, 0) > 0, read(known, order), np.nan)
    return np.array([read(np.nan_to_num(plane), order) / weight for plane in stored])
