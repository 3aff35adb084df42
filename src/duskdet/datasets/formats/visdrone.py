"""VisDrone's text labels: one file per image, or for its videos one per sequence."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import IGNORE, Format, ImageLabels, Label, LabelFile
from duskdet.datasets.formats.parsing import first_fields, read_lines
from duskdet.errors import InputError
from duskdet.io.tables import numbers
from duskdet.types import Size

CLASSES = (
    "pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor",
)  # fmt: skip
"""Numbered from 1. The benchmark scores neither 0, its ignored regions, nor 11, other objects."""
_IMAGE_ROW = re.compile(r"(-?\d+,){4}[\d.]+,\d+,-?\d,-?\d,?")
_VIDEO_ROW = re.compile(rf"(-?\d+,){{2}}{_IMAGE_ROW.pattern}")


def recognises(path: Path, start: str) -> bool:
    row = "".join(first_fields(start))
    return bool(_IMAGE_ROW.fullmatch(row) or (path.stem.startswith("uav") and _VIDEO_ROW.fullmatch(row)))


def read_one(path: Path, size: Size, folder: DataFolder) -> ImageLabels:
    """Rows of `left,top,width,height,counted,class,truncation,occlusion`."""
    return ImageLabels([_label(values, path, line) for line, values in _rows(path, 8)])


def read_many(path: Path, folder: DataFolder) -> LabelFile:
    """The same rows, after a frame and a track number."""
    if not path.stem.startswith("uav"):
        return LabelFile([ImageLabels([], path.stem)])
    labels = defaultdict(list)
    for line, values in _rows(path, 10):
        labels[f"{path.stem}/{values[0]:07.0f}"].append(_label(values[2:], path, line))
    return LabelFile([ImageLabels(own, image) for image, own in labels.items()])


def _rows(path: Path, count: int) -> Iterator[tuple[int, list[float]]]:
    for line, parts in read_lines(path):
        fields = "".join(parts).rstrip(",").split(",")
        if len(fields) != count:
            raise InputError(path, f"has {len(fields)} fields, where this kind of VisDrone file has {count}", line)
        yield line, numbers(fields, path, line)


def _label(values: list[float], path: Path, line: int) -> Label:
    *corner_and_size, counted, number, _, occlusion = values
    box = outlines.from_corner_and_size(*corner_and_size)
    if number in (0, len(CLASSES) + 1):
        return Label(IGNORE, box, line)
    if number not in range(1, len(CLASSES) + 1):
        raise InputError(path, f"{number:g} is not one of VisDrone's class numbers", line)
    # In the benchmark's result files, this column holds the score.
    score = counted if 0 < counted < 1 else None
    return Label(CLASSES[int(number) - 1], box, line, counted == 0, int(occlusion), score)


FORMAT = Format((".txt",), recognises, read_one, read_many, classes=lambda _: CLASSES)
