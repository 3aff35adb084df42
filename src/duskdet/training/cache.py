"""Training images, prepared once and kept in a memory-mapped file, so the data may be larger than the memory."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duskdet.cameras.pairs import read_pair
from duskdet.machine import ordered_map
from duskdet.ops.preprocess import prepare, pyramid
from duskdet.progress import counted
from duskdet.spec import ModelSpec
from duskdet.types import Array, Detections, Record


@dataclass(frozen=True, eq=False)
class Cached:
    pixels: Array
    labels: Detections
    """In the pixels of `pixels`."""
    level: int
    """In the pyramid."""


def build_cache(records: Sequence[Record], spec: ModelSpec, folder: Path | None, zoom: int = 1) -> list[Cached]:
    """The file has no name, so it vanishes with the process however that ends."""

    def levels(record: Record) -> list[Cached]:
        canvas = prepare(read_pair(record.files), spec, zoom)
        if record.files.window and not canvas.pixels.any():
            return []
        labels, (height, width) = canvas.from_image(record.labels), canvas.pixels.shape[:2]
        return [
            Cached(pixels, labels.moved((pixels.shape[1] / width, pixels.shape[0] / height)), level)
            for level, pixels in enumerate(pyramid(canvas.pixels, spec.pyramid))
        ]

    entries = []
    with tempfile.TemporaryFile(dir=folder) as file:
        for prepared in counted(ordered_map(levels, records), len(records), "Preparing"):
            for image in prepared:
                entries.append((file.tell(), image.pixels.shape, image.labels, image.level))
                file.write(image.pixels.data)
        file.flush()
        stored = np.asarray(np.memmap(file, np.uint8, "r"))
    return [
        Cached(stored[start : start + np.prod(shape)].reshape(shape), labels, level)
        for start, shape, labels, level in entries
    ]
