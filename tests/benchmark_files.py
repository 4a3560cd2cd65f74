"""Writers of the benchmarks' formats that share no code with wfcast's readers."""

import gzip
import struct
from functools import cache

import numba
import numpy as np
import rasterio
from affine import Affine
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

# The messages of tensorflow/core/example, for Google's own library to serialise.
SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "FloatList" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Int64List" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature"
  field { name: "float_list" number: 2 type_name: "FloatList" }
  field { name: "int64_list" number: 3 type_name: "Int64List" } }
message_type { name: "Features"
  field { name: "feature" number: 1 label: LABEL_REPEATED type_name: "Features.FeatureEntry" }
  nested_type { name: "FeatureEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type_name: "Feature" } } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""
# The published minimum, maximum, mean and deviation.
NDWS_STATISTICS = {
    "elevation": (0, 3141, 657.3003, 649.0147),
    "pdsi": (-6.129749, 7.876040, -0.0052714925, 2.6823447),
    "NDVI": (-9821, 9996, 5157.625, 2466.6677),
    "pr": (0, 44.530380, 1.7398051, 4.482833),
    "sph": (0, 1, 0.0071658953, 0.0042835088),
    "th": (0, 360, 190.32976, 72.59854),
    "tmmn": (253.15, 298.948914, 281.08768, 8.982386),
    "tmmx": (253.15, 315.092285, 295.17383, 9.815496),
    "vs": (0, 10.024310, 3.8500874, 1.4109988),
    "erc": (0, 106.248917, 37.326267, 20.846027),
    "population": (0, 2534.062988, 25.531384, 154.72331),
    "PrevFireMask": (-1, 1, 0, 1),
}


@cache
def example_class():
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


@numba.njit(cache=True)
def _crc32c(octets):
    crc = 0xFFFFFFFF
    for octet in octets:
        crc ^= np.int64(octet)
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def checked(content):
    crc = int(_crc32c(np.frombuffer(content, np.uint8)))
    return content + struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32)


def record(planes):
    example = example_class()()
    for key, plane in planes.items():
        feature = example.features.feature[key]
        kind = feature.int64_list if isinstance(plane, int) else feature.float_list
        kind.value.extend(np.ravel(plane).tolist())
    content = example.SerializeToString()
    return checked(struct.pack("<Q", len(content))) + checked(content)


def write_ndws(folder, splits, packed=False):
    folder.mkdir(parents=True, exist_ok=True)
    for split, tiles in splits.items():
        content = b"".join(map(record, tiles))
        file = folder / f"next_day_wildfire_spread_{split}_00.tfrecord{'.gz' * packed}"
        file.write_bytes(gzip.compress(content, 1) if packed else content)
    return folder


def real_tiles(data):
    with np.load(data / "ndws/ndws_tiles.npz") as stored:
        names, inputs, labels = stored["channels"].tolist(), stored["inputs"], stored["FireMask"]
    return [
        dict(zip(names, planes, strict=True)) | {"FireMask": mask}
        for planes, mask in zip(inputs, labels, strict=True)
    ]


def made_up_tiles(count, seed=0):
    """Patches of fire that move two cells to the right, under weather that means nothing."""
    rng, tiles = np.random.default_rng(seed), []
    for _ in range(count):
        tile = {
            key: rng.normal(mean, spread, (64, 64)) for key, (*_, mean, spread) in NDWS_STATISTICS.items()
        }
        fire = np.zeros((64, 64))
        for row, col in rng.integers(12, 48, (6, 2)):
            fire[row : row + 4, col : col + 3] = 1
        label = np.roll(fire, 2, axis=1)
        label[:4] = -1
        tiles.append(tile | {"PrevFireMask": fire, "FireMask": label})
    return tiles


def write_wsts(folder, years=(2018, 2019, 2020, 2021), days=(1, 2, 3, 5, 6), shape=(70, 90)):
    """One fire a year, which moves two cells to the right each day. Band b holds about 100 b, a gap, or a class."""
    rng = np.random.default_rng(0)
    for year in years:
        (fire := folder / str(year) / f"fire_{year}1").mkdir(parents=True)
        for day in days:
            bands = rng.normal(100 * np.arange(23)[:, None, None], 10, (23, *shape)).astype(np.float32)
            bands[0, :5], bands[16], bands[22] = np.nan, 7, np.nan
            bands[22, 30:38, 34 + 2 * day : 40 + 2 * day] = 2042
            place = {"crs": "EPSG:32610", "transform": Affine(375, 0, 5e5, 0, -375, 42e5)}
            size = {"height": shape[0], "width": shape[1], "count": 23, "dtype": "float32"}
            with rasterio.open(fire / f"{year}-08-{day:02}.tif", "w", **place, **size) as image:
                image.write(bands)
    return folder
