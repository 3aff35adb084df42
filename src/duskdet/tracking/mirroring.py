"""Video that is displayed mirrored, as from a phone's front camera. OpenCV takes the mirror for a turn."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from duskdet.types import Array

Matrix = tuple[int, int, int, int]
"""a, b, c, d: the stored pixel (x, y) is displayed at (a x + c y, b x + d y)."""
_MAX_BOXES = 10_000


def mirror_of(path: Path) -> Matrix | None:
    """The display matrix of an MP4 or QuickTime file's first video track, if it holds a mirror."""
    with path.open("rb") as file:
        for movie in _boxes(file, b"moov", 0, path.stat().st_size):
            for track in _boxes(file, b"trak", *movie):
                for start, end in _boxes(file, b"tkhd", *track):
                    # A track's header ends with a 3x3 matrix, the width and the height.
                    file.seek(max(start, end - 44))
                    a, b, _, c, d, *_, width, _ = struct.unpack(">11i", file.read(44).ljust(44, b"\0"))
                    if width:
                        return (a, b, c, d) if a * d < b * c else None
    return None


def as_displayed(pixels: Array, matrix: Matrix) -> Array:
    a, b, c, d = matrix
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    if a < 0:
        pixels = np.fliplr(pixels)
    if d < 0:
        pixels = np.flipud(pixels)
    return np.ascontiguousarray(pixels)


def _boxes(file: BinaryIO, wanted: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Where the content of each box of one kind begins and ends."""
    for _ in range(_MAX_BOXES):
        file.seek(start)
        size, kind, large_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        size, header = (large_size, 16) if size == 1 else (size, 8)
        if size < header or start + size > end:
            return
        if kind == wanted:
            yield start + header, start + size
        start += size
