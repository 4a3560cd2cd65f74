"""A NetCDF or Zarr cube of 8-day or monthly maps, such as SeasFire, read block by block."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox

from wfcast.days import today
from wfcast.errors import WfcastError
from wfcast.periods import Calendar, month_of
from wfcast.sources.axes import AXIS_WORDS, open_gridded, read_known, time_bounds

# Values in memory at once, unless the file's own chunks are larger.
BLOCK_VALUES = 2**22
MAX_CELLS = 30_000_000
AXES = ("time", "y", "x")
# Days from the end of a period until its value is published. A 16-day NDVI composite also outlasts its period.
LATENCY_DAYS = {"ndvi": 48} | dict.fromkeys(
    ("lst_day", "mslp", "ssrd", "sst", "ssta", "swvl1", "t2m_mean", "tp", "vpd"), 8
)
BURNED_AREA_LATENCY = 90
INDEX_PREFIX = "oci_"

# Period numbers, rows, columns, and their values as (period, row, column) with NaN for missing.
Block = tuple[np.ndarray, slice, slice, np.ndarray]


@dataclass(frozen=True)
class Cube:
    path: Path
    dataset: xr.Dataset
    grid: GeoBox
    calendar: Calendar
    # The period of each time step.
    numbers: np.ndarray

    @classmethod
    def open(cls, path: Path) -> "Cube":
        if not path.exists():
            raise WfcastError(f"There is no file {path}.")
        dataset, grid = open_gridded(path)
        if grid.height * grid.width > MAX_CELLS:
            raise WfcastError(
                f"{path.name} has more than the limit of {MAX_CELLS:,} cells a map. Coarsen it."
            )
        if "time" not in dataset.dims or not hasattr(dataset.time, "dt"):
            raise WfcastError(f"{path.name} has no time axis of dates. Outlooks need 8-day or monthly maps.")
        days = _day_numbers(dataset.time if (bounds := time_bounds(dataset)) is None else bounds[:, 0])
        calendar = Calendar.of(days, path.name)
        numbers = calendar.numbers(days)
        # A period that is still running holds only a part of its fire.
        ended = int(np.searchsorted(numbers, calendar.number(today())))
        if not ended:
            raise WfcastError(f"No period of {path.name} has ended yet. Check its dates.")
        return cls(path, dataset.isel(time=slice(ended)), grid, calendar, numbers[:ended])

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def variables(self) -> list[str]:
        """The names of its maps."""
        return [
            str(name)
            for name, array in self.dataset.data_vars.items()
            if {"x", "y"} <= set(array.dims)
            and array.dtype.kind in "biuf"
            and all(size == 1 for dim, size in array.sizes.items() if dim not in AXES)
        ]

    def array(self, name: str) -> xr.DataArray:
        if name not in self.variables:
            if name in self.dataset and (extra := set(self.dataset[name].dims) - set(AXES)):
                raise WfcastError(
                    f"{name} in {self.name} also varies by {extra.pop()}. Save one slice of that."
                )
            raise WfcastError(
                f"{self.name} has no map named {name!r}. It holds: {', '.join(self.variables)[:600] or 'none'}."
            )
        array = self.dataset[name]
        return array.squeeze([dim for dim in array.dims if dim not in AXES])

    def is_static(self, name: str) -> bool:
        return "time" not in self.array(name).dims

    def unit(self, name: str) -> str:
        return str(self.array(name).attrs.get("units", ""))

    def is_burned_area(self, name: str) -> bool:
        return bool(
            re.search(r"burn|(^|_)ba($|_)", name.lower()) or re.match(r"ha$|hectare", self.unit(name))
        )

    def latency(self, name: str) -> int:
        """Days until a period's value is published: its `latency_days` attribute, or what is usual for it."""
        usual = BURNED_AREA_LATENCY if self.is_burned_area(name) else LATENCY_DAYS.get(name, 0)
        stated = str(self.array(name).attrs.get("latency_days", usual))
        if not re.fullmatch(r"\d{1,3}(\.0)?", stated):
            raise WfcastError(
                f"latency_days of {name} in {self.name} is {stated!r}. Give whole days, 0 to 999."
            )
        return int(float(stated))

    def periods(self, name: str) -> np.ndarray:
        """The periods on the time axis, less those that SeasFire's mask for this variable calls invalid."""
        mask = self.dataset.get(f"{name}_valid_mask")
        return self.numbers if mask is None or mask.dims != ("time",) else self.numbers[mask.to_numpy() == 1]

    def blocks(self, name: str, wanted: np.ndarray) -> Iterator[Block]:
        """The wanted periods that it holds, reading each stored chunk once. A static map is period 0."""
        array = self.array(name)
        depth, height, width = _block_shape(array)
        steps = np.flatnonzero(np.isin(self.numbers, np.intersect1d(wanted, self.periods(name))))
        groups = np.split(steps, np.flatnonzero(np.diff(steps // depth)) + 1) if len(steps) else []
        corners = list(product(range(0, self.grid.height, height), range(0, self.grid.width, width)))
        for group, (top, left) in product(groups if "time" in array.dims else [None], corners):
            rows, cols = slice(top, top + height), slice(left, left + width)
            if group is None:
                yield np.zeros(1, int), rows, cols, self._read(array[rows, cols])[None]
                continue
            stored = self._read(array[group[0] : group[-1] + 1, rows, cols])
            for part in np.array_split(
                group, min(-(-len(group) * stored[0].size // BLOCK_VALUES), len(group))
            ):
                yield self.numbers[part], rows, cols, stored[part - group[0]]
            del stored  # before the next chunk is unpacked

    def _read(self, array: xr.DataArray) -> np.ndarray:
        return read_known(array, self.name).astype(np.float32, copy=False)

    def edge_period(self, name: str, last: bool = True) -> int:
        """The last period in which the variable has any value, or the first."""
        inwards, done = self.periods(name)[:: -1 if last else 1], 0
        while len(tried := inwards[done : 8 * done + 1]):
            found: set[int] = set()
            for numbers, _, _, values in self.blocks(name, tried):
                found.update(numbers[np.isfinite(values).any(axis=(1, 2))].tolist())
                if tried[0] in found:
                    break
            if found:
                return max(found) if last else min(found)
            done += len(tried)
        raise WfcastError(f"{name} in {self.name} has no values.")

    def indices(self) -> dict[str, dict[int, float]]:
        """SeasFire's climate indices by month. A period that runs into the next month counts for neither."""
        first, after = self.calendar.starts(self.numbers), self.calendar.starts(self.numbers + 1)
        months, inside = month_of(first), month_of(first) == month_of(after - 1)
        found = {}
        for name, array in self.dataset.data_vars.items():
            if str(name).startswith(INDEX_PREFIX) and array.dims == ("time",):
                values = array.to_numpy()
                # Some versions of the cube keep NOAA's marks for a missing month: -9.9, -99.9 and the like.
                known = inside & (values > -9.8) & (values < 99)
                found[str(name).removeprefix(INDEX_PREFIX)] = {
                    month: float(values[known & (months == month)].mean())
                    for month in set(months[known].tolist())
                }
        return found


def _day_numbers(stamps: xr.DataArray) -> np.ndarray:
    """By year, month and day, which the calendars of climate models have too."""
    months = ((stamps.dt.year - 1970) * 12 + stamps.dt.month - 1).to_numpy().astype(int)
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(int) + stamps.dt.day.to_numpy() - 1


def _block_shape(array: xr.DataArray) -> list[int]:
    """Whole stored chunks, as many as fit in a block: along rows first, then down the map, then in time."""
    stored = {str(dim).lower(): size for dim, size in array.encoding.get("preferred_chunks", {}).items()}
    shape = [next((size for dim, size in stored.items() if dim in AXIS_WORDS[axis]), 1) for axis in AXES]
    for at in (2, 1, 0):
        fitting = max(BLOCK_VALUES // int(np.prod(shape)), 1)
        shape[at] = min(shape[at] * fitting, array.sizes.get(AXES[at], 1))
    return shape
