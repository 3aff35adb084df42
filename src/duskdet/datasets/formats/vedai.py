"""VEDAI's text labels: one file per image, or one for all."""

import re
from collections import defaultdict
from pathlib import Path

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats.base import Format, ImageLabels, Label, LabelFile
from duskdet.datasets.formats.parsing import first_fields, is_number, read_lines
from duskdet.errors import InputError
from duskdet.io.files import MAX_TABLE_BYTES
from duskdet.io.tables import numbers
from duskdet.types import Size

CLASSES = {
    1: "car", 11: "pickup", 5: "camping", 2: "truck", 10: "other", 4: "tractor", 23: "boat", 9: "van",
    31: "plane", 7: "motorcycle", 8: "bus",
}  # fmt: skip
_COMBINED = re.compile(r"annotation(512|1024)\.txt", re.IGNORECASE)


def recognises(path: Path, start: str) -> bool:
    if _COMBINED.fullmatch(path.name):
        return True
    fields = first_fields(start)
    # A YOLO pose row with three keypoints has 14 fields too, but none above 2.
    return len(fields) == 14 and all(map(is_number, fields)) and max(map(float, fields[6:])) > 2


def read_one(path: Path, size: Size, folder: DataFolder) -> ImageLabels:
    """Rows of `cx cy angle class contained occluded x1..x4 y1..y4`."""
    rows = [(line, _values(fields, 14, path, line)) for line, fields in read_lines(path)]
    return ImageLabels([_label(values[3], values[6:], path, line) for line, values in rows])


def read_many(path: Path, folder: DataFolder) -> LabelFile:
    if not _COMBINED.fullmatch(path.name):
        return LabelFile([ImageLabels([], path.stem)])
    return LabelFile([ImageLabels(labels, image) for image, labels in read_combined(path).items()])


def read_combined(path: Path) -> dict[str, list[Label]]:
    """Rows of `id cx cy angle x1..x4 y1..y4 class contained occluded`, by image id."""
    labels = defaultdict(list)
    for line, fields in read_lines(path, MAX_TABLE_BYTES):
        values = _values(fields, 15, path, line)
        labels[fields[0]].append(_label(values[12], values[4:12], path, line))
    return labels


def _values(fields: list[str], count: int, path: Path, line: int) -> list[float]:
    if len(fields) != count:
        raise InputError(path, f"has {len(fields)} fields, where this kind of VEDAI file has {count}", line)
    return numbers(fields, path, line)


def _label(number: float, corners: list[float], path: Path, line: int) -> Label:
    if number not in CLASSES:
        raise InputError(path, f"{number:g} is not one of VEDAI's class numbers", line)
    return Label(CLASSES[int(number)], [corners[index] for index in (0, 4, 1, 5, 2, 6, 3, 7)], line)


FORMAT = Format((".txt",), recognises, read_one, read_many, classes=lambda _: list(CLASSES.values()))
