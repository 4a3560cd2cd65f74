"""The workspace: a folder that remembers its region, its grid and what it holds."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from wfcast.arguments import PathLike, as_path
from wfcast.cube.fires import FireStore
from wfcast.errors import WfcastError
from wfcast.files import write_json
from wfcast.geo.distances import describe_distance
from wfcast.geo.grids import cell_size, region_grid
from wfcast.geo.regions import Region
from wfcast.geo.shapes import project

FORMAT_VERSION = 1
MANIFEST = "workspace.json"
DEFAULT_CELL_METRES = 1000.0
FILES, SIMULATION = "files", "simulation"
EARTH_ENGINE, OPEN = REMOTE_SOURCES = ("earthengine", "open")


def workspace_path(path: PathLike | None) -> Path:
    return as_path(path or os.environ.get("WFCAST_WORKSPACE") or "wfcast-data")


@dataclass
class Workspace:
    path: Path
    region: Region
    grid: GeoBox
    source: str = FILES
    # The stored pieces of raster layers, oldest first; see `wfcast.cube.layers`.
    pieces: list[dict[str, Any]] = field(default_factory=list)
    # The Cloud project and the path of the key that `fetch` was given. No secret is kept.
    account: dict[str, str] = field(default_factory=dict)

    @classmethod
    def open(cls, path: PathLike | None = None) -> "Workspace":
        folder = workspace_path(path)
        try:
            stored = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
            if stored["format_version"] > FORMAT_VERSION:
                raise WfcastError(
                    f"The workspace {folder} was written by a newer wfcast. Upgrade to open it."
                )
            region, grid = stored["region"], stored["grid"]
            return cls(
                folder,
                Region(
                    region["name"], shapely.from_wkb(region["outline"]), shapely.from_wkb(region["padded"])
                ),
                GeoBox(tuple(grid["shape"]), Affine(*grid["transform"]), grid["crs"]),
                stored["source"],
                stored["pieces"],
                stored.get("account", {}),
            )
        except (FileNotFoundError, NotADirectoryError):
            raise WfcastError(
                f"There is no workspace at {folder}. Make one with `wfcast fetch --region REGION` or "
                "`wfcast ingest FILE --region REGION`, or name another with --workspace."
            ) from None
        except (ValueError, KeyError, TypeError) as error:
            raise WfcastError(
                f"{folder / MANIFEST} is damaged ({error}). Restore it, or start anew."
            ) from None

    @classmethod
    def plan(
        cls, path: PathLike | None, region: Region | None, cell_metres: float | None, fallback: Region
    ) -> "Workspace":
        """The workspace at `path` if it agrees with what is asked, or a new one that is not yet saved."""
        folder = workspace_path(path)
        if not (folder / MANIFEST).exists():
            region = region or fallback
            return cls(folder, region, region_grid(region, cell_metres or DEFAULT_CELL_METRES))
        workspace = cls.open(folder)
        workspace._require(region, cell_metres)
        return workspace

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Hold the write lock. Readers need none, because every file is replaced atomically."""
        from filelock import FileLock

        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".lock"):
            if (self.path / MANIFEST).exists():
                # Another process may have written since this one looked.
                current = Workspace.open(self.path)
                current._require(self.region, cell_size(self.grid))
                self.source, self.pieces, self.account = current.source, current.pieces, current.account
            else:
                self.save()
            yield

    def save(self) -> None:
        region = self.region
        write_json(
            self.path / MANIFEST,
            {
                "format_version": FORMAT_VERSION,
                "source": self.source,
                "account": self.account,
                "grid": {
                    "crs": str(self.grid.crs),
                    "shape": self.grid.shape.yx,
                    "transform": self.grid.affine[:6],
                },
                "pieces": self.pieces,
                "region": {
                    "name": region.name,
                    "outline": region.outline.wkb_hex,
                    "padded": region.padded.wkb_hex,
                },
            },
        )

    @property
    def simulated(self) -> bool:
        return self.source == SIMULATION

    @property
    def fires_path(self) -> Path:
        return self.path / "fires.parquet"

    def days_of_fires(self) -> range:
        if not (days := self.fires().coverage.days):
            raise WfcastError(f"{self.path} holds no fires. Add some with `wfcast ingest` or `wfcast fetch`.")
        return days

    def fires(self) -> FireStore:
        return FireStore(self.fires_path)

    @cached_property
    def outline(self) -> shapely.Geometry:
        """The region in the grid's coordinates: the cells that statistics count."""
        return project(self.region.outline, self.grid.crs)

    @cached_property
    def forecast_area(self) -> shapely.Geometry:
        return project(self.region.padded, self.grid.crs)

    def _require(self, region: Region | None, cell_metres: float | None) -> None:
        other_region = region is not None and not region.outline.equals(self.region.outline)
        if other_region or cell_metres not in (None, cell_size(self.grid)):
            raise WfcastError(
                f"The workspace {self.path} holds {self.region.name} at {describe_distance(cell_size(self.grid))}. "
                "Leave out --region and --grid to add to it, or start another with --workspace."
            )
