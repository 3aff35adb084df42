"""The sensor counts that DJI and FLIR cameras store inside a thermal JPEG, beside its false-colour picture."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from duskdet.types import Array, Size

_APP1, _APP3, _APP4, _START_OF_SCAN = 0xE1, 0xE3, 0xE4, 0xDA
_RAW_IMAGE, _CAMERA_INFO = 0x01, 0x20
"""Types of FLIR records."""
_DJI_SENSORS = ((640, 512), (1280, 1024), (336, 256), (160, 120))


@dataclass(frozen=True, eq=False)
class Radiometric:
    counts: Array
    """(H, W) uint16 of the whole sensor, which rise with the temperature."""
    flir_calibration: bytes | None = None
    """FLIR's camera record, with the Planck constants, emissivity and distance."""


def _segments(jpeg: bytes) -> Iterator[tuple[int, bytes]]:
    position = 2
    while position + 4 <= len(jpeg) and jpeg[position] == 0xFF and jpeg[position + 1] != _START_OF_SCAN:
        end = position + 2 + int.from_bytes(jpeg[position + 2 : position + 4])
        yield jpeg[position + 1], jpeg[position + 4 : end]
        position = end


def read(jpeg: bytes, picture: Size) -> Radiometric | None:
    """None for an ordinary JPEG. Raises `ValueError` if FLIR data is there but damaged."""
    segments = list(_segments(jpeg))
    if flir := b"".join(body[8:] for marker, body in segments if marker == _APP1 and body.startswith(b"FLIR\0")):
        try:
            records = _flir_records(flir)
            if _RAW_IMAGE not in records:
                return None
            return Radiometric(_flir_counts(records[_RAW_IMAGE]), records.get(_CAMERA_INFO))
        except struct.error as error:
            raise ValueError(error) from None
    # The Zenmuse XT S uses APP4, and DJI's other cameras APP3.
    for holder in (_APP3, _APP4):
        dji = b"".join(body for marker, body in segments if marker == holder)
        for width, height in (picture, *_DJI_SENSORS):
            if len(dji) == 2 * width * height:
                return Radiometric(np.frombuffer(dji, "<u2").reshape(height, width).astype(np.uint16))
    return None


def _flir_records(container: bytes) -> dict[int, bytes]:
    """The first record of each type that is used. An FFF container has a header and an index of 32-byte entries."""
    order = ">" if 100 <= struct.unpack_from(">I", container, 20)[0] < 200 else "<"
    index, count = struct.unpack_from(f"{order}II", container, 24)
    records = {}
    for entry in range(count):
        kind, start, length = struct.unpack_from(f"{order}H10xII", container, index + 32 * entry)
        if kind in (_RAW_IMAGE, _CAMERA_INFO) and kind not in records:
            records[kind] = container[start : start + length]
    return records


def _flir_counts(record: bytes) -> Array:
    order = "<" if record[:2] == b"\2\0" else ">"
    width, height = struct.unpack_from(f"{order}HH", record, 2)
    if not 0 < width * height <= 1 << 24:
        raise ValueError("the raw image has the wrong size")
    if not record[32:].startswith(b"\x89PNG"):
        return np.frombuffer(record, f"{order}u2", width * height, 32).reshape(height, width).astype(np.uint16)
    if struct.unpack_from(">II", record, 48) != (width, height):
        raise ValueError("the raw image has the wrong size")
    counts = cv2.imdecode(np.frombuffer(record, np.uint8, offset=32), cv2.IMREAD_ANYDEPTH)
    if counts is None:
        raise ValueError("the raw image cannot be decoded")
    # Most cameras write this PNG's bytes swapped. The right order is the smooth one.
    return _smoother(counts, counts.byteswap())


def _smoother(first: Array, second: Array) -> Array:
    return min(first, second, key=lambda image: np.abs(np.diff(image[::4].astype(np.int32))).mean())
