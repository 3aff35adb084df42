"""KITTI's text labels: a name, truncation, occlusion and an angle, then the box in pixels, then its place in space."""

from pathlib import Path

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats.base import Format, ImageLabels, Label
from duskdet.datasets.formats.parsing import first_fields, is_number, read_lines
from duskdet.errors import InputError
from duskdet.io.tables import numbers
from duskdet.types import Size

_NUMBERS = 14
"""A score may follow them."""


def recognises(path: Path, start: str) -> bool:
    fields = first_fields(start)
    return len(fields) > _NUMBERS and not is_number(fields[0]) and all(map(is_number, fields[-_NUMBERS:]))


def read(path: Path, size: Size, folder: DataFolder) -> ImageLabels:
    labels = []
    for line, fields in read_lines(path):
        words = next((index for index in range(1, len(fields)) if is_number(fields[index])), len(fields))
        values = numbers(fields[words:], path, line)
        if len(values) not in (_NUMBERS, _NUMBERS + 1):
            raise InputError(path, f"has {len(fields)} fields, where a KITTI label has 15", line)
        score = values[_NUMBERS] if len(values) > _NUMBERS else None
        labels.append(Label(" ".join(fields[:words]), values[3:7], line, score=score))
    return ImageLabels(labels)


FORMAT = Format((".txt",), recognises, read_one=read)
