"""YOLO text labels: a class number, then a box, four corners, an outline or a pose, as shares of the image."""

from pathlib import Path

from duskdet.datasets.class_lists import class_name
from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import Format, ImageLabels, Label
from duskdet.datasets.formats.parsing import first_fields, is_number, read_lines
from duskdet.errors import InputError
from duskdet.io.tables import numbers
from duskdet.types import Problem, Size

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
            if len(values) != 4:
                values, score = _without_extras(values, fields[-1], folder.class_lists.keypoint_values, path, line)
            else:
                score = None
            labels.append(_label(class_name(number, names, path, line), values, score, size, path, line))
        except InputError as error:
            problems.append(Problem("error", error.source, error.cause, error.line))
    return ImageLabels(labels, problems=problems)


def _without_extras(
    values: list[float], last_field: str, keypoint_values: int | None, path: Path, line: int
) -> tuple[list[float], float | None]:
    """The box or outline without keypoints, track number and score; and the score."""
    if len(values) - 4 == keypoint_values or _has_keypoints(values):
        return values[:4], None
    if len(values) < 4:
        raise InputError(path, f"has {len(values) + 1} fields, where a YOLO box has 5 and an oriented one 9", line)
    if len(values) % 2 == 0:
        return values, None
    if len(values) not in (5, 9):
        raise InputError(path, f"has {len(values) + 1} fields, which make neither a box, an outline nor a pose", line)
    if last_field.isdecimal():
        return values[:-1], None
    if not 0 <= values[-1] <= 1:
        raise InputError(path, "the last field is neither a corner nor a score between 0 and 1", line)
    return values[:-1], values[-1]


def _has_keypoints(values: list[float]) -> bool:
    """Whether x, y and a visibility of 0, 1 or 2 follow the box, where no YAML file says so."""
    visibilities = values[6::3]
    if len(values) < 7 or len(values) % 3 != 1 or not set(visibilities) <= {0, 1, 2}:
        return False
    # An outline along the image's border has zeros and ones too, but neither a 2 nor an odd number of values.
    return 2 in visibilities or len(values) % 2 == 1 or len(visibilities) > 2


def _label(name: str, shares: list[float], score: float | None, size: Size, path: Path, line: int) -> Label:
    if max(map(abs, shares)) > _MAX_SHARE:
        raise InputError(path, "the coordinates look like pixels; YOLO needs shares of the image, from 0 to 1", line)
    width, height = size
    if len(shares) == 4:
        x, y, across, down = shares
        box = outlines.from_centre_and_size(x * width, y * height, across * width, down * height)
        return Label(name, box, line, score=score)
    pixels = [share * size[index % 2] for index, share in enumerate(shares)]
    return Label(name, outlines.envelope(pixels), line, score=score, outline=pixels)


FORMAT = Format(
    (".txt",), recognises, read_one=read, classes=lambda folder: folder.class_lists.all_names(), in_shares=True
)
