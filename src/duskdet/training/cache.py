"""Training images, prepared once and kept in a memory-mapped file, so the data may be larger than the memory."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from duskdet.cameras.pairs import read_pair
from duskdet.io import files
from duskdet.machine import ordered_map
from duskdet.ops import boxes
from duskdet.ops.preprocess import prepare, pyramid
from duskdet.progress import counted
from duskdet.spec import ModelSpec
from duskdet.types import Array, Detections, Record

REGION = -1


@dataclass(frozen=True, eq=False)
class Cached:
    pixels: Array
    labels: Detections
    """In the pixels of `pixels`. Regions that nobody labelled are among them, as ignored labels of the class REGION."""
    level: int
    """In the pyramid."""
    hard_negatives: Array = field(default_factory=lambda: np.zeros((0, 4), np.float32))

    @property
    def labelled_area(self) -> float:
        """In pixels. Overlapping regions count twice, so a hundredth always remains."""
        height, width = self.pixels.shape[:2]
        regions = boxes.clip(self.labels.xyxy[self.labels.class_id == REGION], (0, 0, width, height))
        return max(width * height - float(boxes.area(regions).sum()), width * height / 100)


def _as_labels(xyxy: Array, oriented: bool = False) -> Detections:
    xyxy, count = xyxy.astype(np.float32), len(xyxy)
    corners = boxes.corners_of_xyxy(xyxy) if oriented else None
    return Detections(xyxy, np.ones(count, np.float32), np.full(count, REGION), corners, ignored=np.ones(count, bool))


def _with_regions(record: Record, oriented: bool) -> Detections:
    labels = replace(record.labels, ignored=~record.labels.required, occlusion=None)
    return Detections.concatenate([labels, _as_labels(record.ignored_regions, oriented)])


def build_cache(records: Sequence[Record], spec: ModelSpec, folder: Path | None, zoom: int = 1) -> list[Cached]:
    """The file has no name, so it vanishes with the process however that ends."""

    def levels(record: Record) -> list[Cached]:
        canvas = prepare(read_pair(record.files, spec=spec if zoom == 1 else None), spec, zoom)
        if record.files.window and not canvas.pixels.any():
            return []
        labels = canvas.from_image(_with_regions(record, spec.box_type == "oriented"))
        negatives = canvas.from_image(_as_labels(record.hard_negatives))
        height, width = canvas.pixels.shape[:2]
        cached = []
        for level, pixels in enumerate(pyramid(canvas.pixels, spec.pyramid)):
            scale = pixels.shape[1] / width, pixels.shape[0] / height
            cached.append(Cached(pixels, labels.moved(scale), level, negatives.moved(scale).xyxy))
        return cached

    entries = []
    with files.naming(folder or Path(tempfile.gettempdir())), tempfile.TemporaryFile(dir=folder) as file:
        for prepared in counted(ordered_map(levels, records), len(records), "Preparing"):
            for image in prepared:
                entries.append((file.tell(), image.pixels.shape, replace(image, pixels=np.zeros(0))))
                file.write(image.pixels.data)
        file.flush()
        stored = np.asarray(np.memmap(file, np.uint8, "r"))
    return [
        replace(image, pixels=stored[start : start + np.prod(shape)].reshape(shape)) for start, shape, image in entries
    ]
