"""DOTA text labels: four corners in pixels, the class name, and an optional flag for difficult objects."""

from pathlib import Path

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats.base import Format, ImageLabels, Label
from duskdet.datasets.formats.parsing import first_fields, is_number, read_lines
from duskdet.errors import InputError
from duskdet.io.tables import numbers
from duskdet.types import Size

_HEADERS = ("imagesource:", "gsd:")


def recognises(path: Path, start: str) -> bool:
    fields = first_fields(start)
    if fields and fields[0].lower().startswith(_HEADERS):
        return True
    if len(fields) < 9 or not all(map(is_number, fields[:8])):
        return False
    # A class may be named by a number. Then pixels, and no class number, stand in the first column.
    has_numbered_class = len(fields) == 10 and fields[8].isdecimal() and fields[9] in ("0", "1", "2")
    return not is_number(fields[8]) or (has_numbered_class and max(map(float, fields[1:8])) > 2)


def read(path: Path, size: Size, folder: DataFolder) -> ImageLabels:
    labels = []
    for line, fields in read_lines(path):
        if fields[0].lower().startswith(_HEADERS):
            continue
        if len(fields) < 9:
            raise InputError(path, f"has {len(fields)} fields, where DOTA has 8 coordinates and a class", line)
        words, difficult = fields[8:], False
        if len(words) > 1 and words[-1].isdecimal():
            difficult = words.pop() != "0"
        labels.append(Label(" ".join(words), numbers(fields[:8], path, line), line, difficult))
    return ImageLabels(labels)


FORMAT = Format((".txt",), recognises, read_one=read)
