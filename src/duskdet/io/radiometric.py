"""The sensor counts that DJI and FLIR cameras store inside a thermal JPEG, beside its false-colour picture."""

import struct
from collections.abc import Iterator

import cv2
import numpy as np

from duskdet.types import Array, Size

_APP1, _APP3, _START_OF_SCAN = 0xE1, 0xE3, 0xDA
_DJI_SENSORS = ((640, 512), (1280, 1024), (336, 256), (160, 120))


def _segments(jpeg: bytes) -> Iterator[tuple[int, bytes]]:
    position = 2
    while position + 4 <= len(jpeg) and jpeg[position] == 0xFF and jpeg[position + 1] != _START_OF_SCAN:
        end = position + 2 + int.from_bytes(jpeg[position + 2 : position + 4])
        yield jpeg[position + 1], jpeg[position + 4 : end]
        position = end


def raw_counts(jpeg: bytes, picture: Size) -> Array | None:
    """(H, W) uint16, or None for an ordinary JPEG. Raises `ValueError` if FLIR data is there but damaged."""
    segments = list(_segments(jpeg))
    if flir := b"".join(body[8:] for marker, body in segments if marker == _APP1 and body.startswith(b"FLIR\0")):
        try:
            return _flir(flir)
        except struct.error as error:
            raise ValueError(error) from None
    dji = b"".join(body for marker, body in segments if marker == _APP3)
    for width, height in (picture, *_DJI_SENSORS):
        if len(dji) == 2 * width * height:
            return np.frombuffer(dji, "<u2").reshape(height, width).astype(np.uint16)
    return None


def _flir(container: bytes) -> Array | None:
    """An FFF container: a header, an index of 32-byte entries, and records of which type 1 is the raw image."""
    order = ">" if 100 <= struct.unpack_from(">I", container, 20)[0] < 200 else "<"
    index, count = struct.unpack_from(f"{order}II", container, 24)
    for entry in range(count):
        kind, start, length = struct.unpack_from(f"{order}H10xII", container, index + 32 * entry)
        if kind != 1:
            continue
        record = container[start : start + length]
        order = "<" if record[:2] == b"\2\0" else ">"
        width, height = struct.unpack_from(f"{order}HH", record, 2)
        if not record[32:].startswith(b"\x89PNG"):
            return np.frombuffer(record, f"{order}u2", width * height, 32).reshape(height, width).astype(np.uint16)
        if struct.unpack_from(">II", record, 48) != (width, height) or width * height > 1 << 24:
            raise ValueError("the raw image has the wrong size")
        counts = cv2.imdecode(np.frombuffer(record, np.uint8, offset=32), cv2.IMREAD_ANYDEPTH)
        if counts is None:
            raise ValueError("the raw image cannot be decoded")
        # Most cameras write this PNG's bytes swapped. The right order is the smooth one.
        return min(counts, counts.byteswap(), key=lambda image: np.abs(np.diff(image.astype(np.int32))).mean())
    return None
