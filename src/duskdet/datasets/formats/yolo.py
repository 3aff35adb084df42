"""YOLO text labels: a class number, then centre and size, or four corners, as shares of the image."""

from pathlib import Path

import numpy as np

from duskdet.datasets import description
from duskdet.datasets.formats.source import Label, Source, Subject, lines, numbers
from duskdet.errors import InputError
from duskdet.io import files

NAME_FILES = ("classes.txt", "obj.names", "classes.names", "names.txt", "labels.txt", "_darknet.labels")
_MAX_CLASSES = 2000


def read(source: Source) -> None:
    declared = _names(source)

    def parse(path: Path, subject: Subject) -> list[Label]:
        labels = []
        for line, fields in lines(path):
            try:
                labels.append(_label(numbers(fields, path, line), subject, declared, path, line))
            except InputError as error:
                source.error(error)
        return labels

    source.read_each([path for path in source.with_suffix(".txt") if path.name.lower() not in NAME_FILES], parse)
    used = {label.name for subject in source.subjects for label in subject.labels}
    source.classes = [declared[index] for index in sorted(declared)] if declared else sorted(used, key=int)
    if used and not declared:
        source.warn(source.root, "has no classes.txt, so the classes are named by their numbers")


def _names(source: Source) -> dict[int, str]:
    names = source.description.names
    for path in sorted(source.texts, key=lambda path: len(path.parts)):
        if names is None and path.name.lower() in NAME_FILES:
            names = [line.strip() for line in files.read_text(path).splitlines() if line.strip()]
        elif names is None and path.suffix.lower() in (".yaml", ".yml") and path.parent == source.root:
            names = description.names_in(path)
    return dict(enumerate(names)) if isinstance(names, list) else names or {}


def _label(values: list[float], subject: Subject, declared: dict[int, str], path: Path, line: int) -> Label:
    number, *shares = values
    if len(shares) < 4 or (len(shares) > 5 and len(shares) % 2 and len(shares) != 9):
        raise InputError(path, f"has {len(values)} fields, where a YOLO box has 5 and an oriented one 9", line)
    if len(shares) % 2 and not 0 <= shares.pop() <= 1:
        raise InputError(path, "the last field is neither a corner nor a score between 0 and 1", line)
    if number != int(number) or not 0 <= number < _MAX_CLASSES:
        raise InputError(
            path, f"the class {number:g} is not a whole number from 0; is the class in the first column?", line
        )
    if declared and int(number) not in declared:
        hint = "; do the labels count from 1?" if number == len(declared) else ""
        raise InputError(path, f"class {number:g} is out of range: {len(declared)} classes are named{hint}", line)
    if max(map(abs, shares)) > 1.5:
        raise InputError(path, "the coordinates look like pixels; YOLO needs shares of the image, from 0 to 1", line)
    width, height = subject.size
    pixels = [share * (height if index % 2 else width) for index, share in enumerate(shares)]
    if len(pixels) == 4:
        x, y, across, down = pixels
        pixels = [x - across / 2, y - down / 2, x + across / 2, y + down / 2]
    elif len(pixels) != 8:
        outline = np.array(pixels, np.float32).reshape(-1, 2)
        pixels = [*outline.min(0), *outline.max(0)]
    return Label(declared.get(int(number), str(int(number))), pixels, path, line)
