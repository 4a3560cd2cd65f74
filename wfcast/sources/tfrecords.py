"""Reading TFRecord files of `tf.train.Example`s, plain or gzipped, without TensorFlow."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from wfcast.errors import WfcastError

GZIP_MAGIC = b"\x1f\x8b\x08"
MAX_RECORD_BYTES = 64 * 2**20
# What is needed of TensorFlow's example.proto: each message's fields, as (name, number, message or type, repeated).
_FIELD = descriptor_pb2.FieldDescriptorProto
SCHEMA = {
    "Example": [("features", 1, "Features", False)],
    "Features": [("entries", 1, "Entry", True)],
    "Entry": [("key", 1, _FIELD.TYPE_STRING, False), ("feature", 2, "Feature", False)],
    "Feature": [("floats", 2, "Floats", False)],
    "Floats": [("values", 1, _FIELD.TYPE_FLOAT, True)],
}


def read_examples(path: Path) -> Iterator[dict[str, np.ndarray]]:
    """Each record's lists of floats, by name. Both checksums of every record are verified."""
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(3).startswith(GZIP_MAGIC) else file
        for number in count(1):
            try:
                if not (header := stream.read(12)):
                    return
                example = _floats(_verified(stream.read(record_length(header) + 4)))
            except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise WfcastError(
                    f"Record {number} of {path.name} is corrupt or cut short ({error}). Download the file again."
                ) from None
            yield example


def record_length(header: bytes) -> int:
    length = int.from_bytes(_verified(header), "little")
    if len(header) < 12 or length > MAX_RECORD_BYTES:
        raise ValueError(f"it is empty, or over the limit of {MAX_RECORD_BYTES >> 20} MB")
    return length


def _verified(framed: bytes) -> memoryview:
    """The bytes before a masked CRC-32C, if they match it."""
    crc = google_crc32c.value(framed[:-4])
    if (
        framed[-4:] != struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
        or len(framed) < 5
    ):
        raise ValueError("its checksum does not match")
    return memoryview(framed)[:-4]


def _floats(record: memoryview) -> dict[str, np.ndarray]:
    try:
        entries = _example_class().FromString(bytes(record)).features.entries
    except DecodeError:
        raise ValueError("it is no tf.train.Example") from None
    return {
        of.key: np.array(of.feature.floats.values, np.float32)
        for of in entries
        if of.feature.HasField("floats")
    }


@cache
def _example_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for message, fields in SCHEMA.items():
        added = file.message_type.add(name=message).field
        for name, number, kind, repeated in fields:
            typed = {"type_name": kind} if isinstance(kind, str) else {"type": kind}
            added.add(
                name=name,
                number=number,
                label=_FIELD.LABEL_REPEATED if repeated else _FIELD.LABEL_OPTIONAL,
                **typed,
            )
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())["Example"]
