"""What kind of file a path is, and the data files inside zip archives and folders."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from wfcast.arguments import PathLike, as_path
from wfcast.errors import WfcastError
from wfcast.geo.shapes import VECTOR_SUFFIXES
from wfcast.sources.tables import check_size

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx"}
RASTER_SUFFIXES = {".asc", ".img", ".nc", ".nc4", ".tif", ".tiff", ".zarr"}
SIDECAR_SUFFIXES = {".cpg", ".dbf", ".prj", ".qix", ".qmd", ".sbn", ".sbx", ".shx", ".xml"}


def content_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_raster(path: Path) -> bool:
    return content_suffix(path) in RASTER_SUFFIXES


@contextmanager
def data_files(paths: Iterable[PathLike]) -> Iterator[list[Path]]:
    """The files themselves, with archives and folders replaced by what they hold."""
    with TemporaryDirectory() as scratch:
        found: list[Path] = []
        for number, path in enumerate(map(as_path, paths)):
            if not path.exists():
                raise WfcastError(f"There is no file {path}.")
            if path.suffix.lower() == ".zip":
                found += _listed(_unzipped(path, Path(scratch, str(number))), path.name)
            elif path.is_dir() and not is_raster(path):
                found += _listed(path, path.name)
            elif path.suffix.lower() not in SIDECAR_SUFFIXES:  # which `fires.*` brings along
                found.append(path)
        if not found:
            raise WfcastError("No data file was given.")
        yield found


def _unzipped(path: Path, folder: Path) -> Path:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path.name, sum(member.file_size for member in archive.infolist()))
            archive.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise WfcastError(f"{path.name} cannot be unzipped ({error}). Download it again.") from None
    return folder


def _listed(folder: Path, name: str) -> list[Path]:
    known = TABLE_SUFFIXES | VECTOR_SUFFIXES | RASTER_SUFFIXES
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if content_suffix(path) in known
        and not path.name.lower().startswith((".", "readme"))
        and not any(parent.suffix == ".zarr" for parent in path.parents)
    ]
    if not files:
        raise WfcastError(f"{name} holds no table, vector or raster file.")
    return files
