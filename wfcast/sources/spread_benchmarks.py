"""Folders of the two public spread benchmarks, as they are downloaded."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import RasterioIOError

from wfcast.days import day_number, parse_period, to_date
from wfcast.errors import WfcastError

NDWS, WSTS = "Next Day Wildfire Spread", "WildfireSpreadTS"
NDWS_SIDE = 64
NDWS_KEYS = (
    *("elevation", "pdsi", "NDVI", "pr", "sph", "th", "tmmn", "tmmx", "vs", "erc", "population"),
    *("PrevFireMask", "FireMask"),
)
NDWS_SPLITS = {"train": "train", "eval": "eval", "val": "eval", "validation": "eval", "test": "test"}
NDWS_YEARS = "2012:2020"
WSTS_BANDS = (
    *("M11", "I2", "I1", "NDVI", "EVI2", "pr", "vs", "th", "tmmn", "tmmx", "erc", "sph"),
    *("slope", "aspect", "elevation", "pdsi", "land_cover"),
    *("gfs_rain", "gfs_wind_speed", "gfs_wind_direction", "gfs_temperature", "gfs_humidity", "active_fire"),
)


@dataclass(frozen=True)
class Sample:
    # Planes in the benchmark's own units, by its own names.
    raw: dict[str, np.ndarray]
    # Fire on the next day, with NaN where that is unknown.
    label: np.ndarray
    # Samples of one fire share it, where the benchmark says which they are.
    group: int


@dataclass(frozen=True)
class BenchmarkFolder:
    path: Path
    benchmark: str
    # Files by the part that they belong to: a split, or a year.
    parts: dict[str, list[Path]]

    @classmethod
    def open(cls, path: Path) -> "BenchmarkFolder":
        files = [file for file in sorted(path.resolve().rglob("[!.]*")) if file.is_file()]
        if records := [file for file in files if re.search(r"\.tfrecords?(\.gz)?$", file.name.lower())]:
            shards: dict[tuple[str, str], Path] = {}
            for file in records:
                if (
                    other := shards.setdefault((_split_of(file), file.name.removesuffix(".gz")), file)
                ) != file:
                    raise WfcastError(
                        f"{other} and {file} are one shard, which would count twice. Remove one."
                    )
                if not file.stat().st_size:
                    raise WfcastError(f"{file} is empty. Download it again, or remove it.")
            return cls(path, NDWS, _grouped((split, file) for (split, _), file in shards.items()))
        days = [file for file in files if re.fullmatch(r"\d{4}-\d\d-\d\d(_.*)?\.tiff?", file.name.lower())]
        if days := [file for file in days if re.fullmatch(r"\d{4}", file.parent.parent.name)]:
            return cls(path, WSTS, _grouped((file.parent.parent.name, file) for file in days))
        raise WfcastError(
            f"{path} is no folder of {NDWS} (*_train_00.tfrecord) or of {WSTS} (YEAR/FIRE/YYYY-MM-DD.tif). "
            "Give --data the unpacked download. A seasonal cube needs a seasonal --model, such as televit."
        )

    def named(self, text: str) -> list[str]:
        """The parts in a list such as "eval", or "2018:2019,2021"."""
        wanted = [item.strip().lower() for item in str(text).split(",")]
        if self.benchmark == WSTS:
            spans = [parse_period(item) for item in wanted]
            wanted = [
                str(year)
                for days in spans
                for year in range(to_date(days[0]).year, to_date(days[-1]).year + 1)
            ]
        wanted = list(dict.fromkeys(NDWS_SPLITS.get(name, name) for name in wanted))
        if lacking := [name for name in wanted if name not in self.parts]:
            raise WfcastError(f"{self.path} has no {lacking[0]} files. It has {', '.join(self.parts)}.")
        return wanted

    def split(self, train: str | None, val: str | None) -> tuple[list[str], list[str]]:
        """The published splits. Of years, the last is left for testing and the one before it validates."""
        if self.benchmark == NDWS:
            training, validation = self.named(train or "train"), self.named(val or "eval")
        else:
            training, validation = (self.named(text) if text else [] for text in (train, val))
            free = [year for year in self.parts if year not in training + validation]
            free = free[:-1] if len(free) > (not training) + (not validation) else free
            validation = validation or free[-1:]
            training = training or [year for year in free if year not in validation]
        if not training or not validation or set(training) & set(validation):
            raise WfcastError(
                f"Training and validation each need parts of their own, and {self.path} has "
                f"{', '.join(self.parts)}. Check --train and --val."
            )
        return training, validation

    def days(self, parts: Sequence[str]) -> set[int]:
        """The days that these parts may show. Next Day Wildfire Spread dates no sample."""
        if self.benchmark == NDWS:
            return set(parse_period(NDWS_YEARS))
        return {day_number(file.name[:10]) for part in parts for file in self.parts[part]}

    def samples(self, parts: Sequence[str], most: int | None = None) -> Iterator[Sample]:
        """Read one at a time. Of WildfireSpreadTS, `most` takes about that many, evenly."""
        files = [file for part in parts for file in self.parts[part]]
        return _tiles(files) if self.benchmark == NDWS else _day_pairs(files, most)


def _grouped(named: Iterable[tuple[str, Path]]) -> dict[str, list[Path]]:
    parts: dict[str, list[Path]] = {}
    for name, file in named:
        parts.setdefault(name, []).append(file)
    return parts


def _split_of(file: Path) -> str:
    for name in (file.name, file.parent.name):
        if words := [word for word in re.findall("[a-z]+", name.lower()) if word in NDWS_SPLITS]:
            return NDWS_SPLITS[words[-1]]
    raise WfcastError(f"{file.name} does not say which split it holds. Put train, eval or test in its name.")


def _tiles(files: list[Path]) -> Iterator[Sample]:
    from wfcast.sources.tfrecords import read_examples

    examples = ((file, example) for file in files for example in read_examples(file))
    for number, (file, example) in enumerate(examples):
        if wrong := [key for key in NDWS_KEYS if len(example.get(key, ())) != NDWS_SIDE**2]:
            raise WfcastError(
                f"A record of {file.name} lacks {NDWS_SIDE}×{NDWS_SIDE} floats for {', '.join(wrong)}. "
                f"Give --data the files of {NDWS} as published."
            )
        raw = {key: example[key].reshape(NDWS_SIDE, NDWS_SIDE) for key in NDWS_KEYS}
        mask = raw.pop("FireMask")
        yield Sample(raw, np.where(mask >= 0, mask > 0, np.float32("nan")), number)


def _day_pairs(files: list[Path], most: int | None) -> Iterator[Sample]:
    fires = {folder: number for number, folder in enumerate(dict.fromkeys(file.parent for file in files))}
    pairs = [
        (today, tomorrow)
        for today, tomorrow in pairwise(files)
        if today.parent == tomorrow.parent
        and day_number(tomorrow.name[:10]) - day_number(today.name[:10]) == 1
    ]
    for today, tomorrow in pairs[:: max(len(pairs) // most, 1) if most else 1]:
        bands, label = _read(today), _read(tomorrow, len(WSTS_BANDS)) > 0
        if bands.shape[1:] != label.shape:
            raise WfcastError(f"{today} and the next day's file differ in size. Download that fire again.")
        yield Sample(dict(zip(WSTS_BANDS, bands, strict=True)), label.astype(np.float32), fires[today.parent])


def _read(file: Path, band: int | None = None) -> np.ndarray:
    try:
        with rasterio.open(file) as image:
            if image.count != len(WSTS_BANDS):
                raise WfcastError(
                    f"{file} has {image.count} bands, and {WSTS} has {len(WSTS_BANDS)}. Use it as published."
                )
            return image.read(band, out_dtype=np.float32, masked=True).filled(np.nan)
    except RasterioIOError as error:
        raise WfcastError(f"{file} is cut short or damaged ({error}). Download it again.") from None
