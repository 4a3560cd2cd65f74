"""Reading TFRecord files of `tf.train.Example`s, plain or gzipped, without TensorFlow."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import google_crc32c
import numpy as np

from wfcast.errors import WfcastError

GZIP_MAGIC = b"\x1f\x8b\x08"
MAX_RECORD_BYTES = 64 * 2**20
FLOAT_LIST = 2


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


def _floats(example: memoryview) -> dict[str, np.ndarray]:
    lists = {}
    for _, features in _fields(example):
        for _, entry in _fields(features):
            pair = dict(_fields(entry))
            if (floats := dict(_fields(pair.get(2, entry[:0]))).get(FLOAT_LIST)) is not None:
                values = b"".join(part for _, part in _fields(floats))
                lists[str(pair.get(1, b""), "utf-8")] = np.frombuffer(values, "<f4")
    return lists


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """A protocol buffer's fields, of the two wire types that lead to floats: with a length, or four bytes."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        length, at = _varint(message, at) if tag & 7 == 2 else (4, at)
        if tag & 7 not in (2, 5) or at + length > len(message):
            raise ValueError("it is no tf.train.Example")
        yield tag >> 3, message[at : at + length]
        at += length


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for size, byte in enumerate(message[at : at + 10], 1):
        value |= (byte & 0x7F) << 7 * (size - 1)
        if byte < 0x80:
            return value, at + size
    raise ValueError("it is no tf.train.Example")
