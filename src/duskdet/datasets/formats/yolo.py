"""YOLO text labels: a class number, then a box, four corners, an outline or a pose, as shares of the image."""

from pathlib import Path

from duskdet.datasets.class_lists import Names
from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import Format, ImageLabels, Label
from duskdet.datasets.formats.parsing import first_fields, is_number, read_lines
from duskdet.errors import InputError
from duskdet.io.tables import numbers
from duskdet.types import Problem, Size

_MAX_CLASSES = 2000
_MAX_SHARE = 1.5


def recognises(path: Path, start: str) -> bool:
    fields = first_fields(start)
    return len(fields) >= 3 and is_number(fields[0])


def read(path: Path, size: Size, folder: DataFolder) -> ImageLabels:
    names = folder.class_lists.near(path)
    labels, problems = [], []
    for line, fields in read_lines(path):
        try:
            number, *values = numbers(fields, path, line)
            shares, score = _shares_and_score(values, path, line)
            name = class_name(number, names, path, line)
            labels.append(Label(name, _in_pixels(shares, size, path, line), line, score=score))
        except InputError as error:
            problems.append(Problem("error", error.source, error.cause, error.line))
    return ImageLabels(labels, problems=problems)


def class_name(number: float, names: Names, path: Path, line: int) -> str:
    if number != int(number) or not 0 <= number < _MAX_CLASSES:
        cause = f"the class {number:g} is not a whole number from 0; is the class in the first column?"
        raise InputError(path, cause, line)
    if names and int(number) not in names:
        hint = "; do the labels count from 1?" if number == len(names) else ""
        raise InputError(path, f"class {number:g} is out of range: {len(names)} classes are named{hint}", line)
    return names.get(int(number), str(int(number)))


def _shares_and_score(values: list[float], path: Path, line: int) -> tuple[list[float], float | None]:
    if len(values) < 4 or (len(values) % 2 and len(values) not in (5, 9)):
        raise InputError(path, f"has {len(values) + 1} fields, where a YOLO box has 5 and an oriented one 9", line)
    if len(values) % 2 == 0:
        return values, None
    if not 0 <= values[-1] <= 1:
        raise InputError(path, "the last field is neither a corner nor a score between 0 and 1", line)
    return values[:-1], values[-1]


def _in_pixels(shares: list[float], size: Size, path: Path, line: int) -> list[float]:
    if max(map(abs, shares)) > _MAX_SHARE:
        raise InputError(path, "the coordinates look like pixels; YOLO needs shares of the image, from 0 to 1", line)
    pixels = [share * size[index % 2] for index, share in enumerate(shares)]
    if len(pixels) == 4:
        return outlines.from_centre_and_size(*pixels)
    return pixels if len(pixels) == 8 else outlines.envelope(pixels)


FORMAT = Format((".txt",), recognises, read_one=read, classes=lambda folder: folder.class_lists.all_names())
