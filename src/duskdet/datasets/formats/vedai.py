"""VEDAI: one label file per image or one for all, ten folds, and two resolutions of the same scenes."""

import re
from collections import defaultdict
from pathlib import Path

from duskdet.datasets.formats.source import Label, Source, Subject, lines, numbers
from duskdet.errors import InputError
from duskdet.io.files import MAX_TABLE_BYTES

CLASSES = {
    1: "car", 11: "pickup", 5: "camping", 2: "truck", 10: "other", 4: "tractor", 23: "boat", 9: "van",
    31: "plane", 7: "motorcycle", 8: "bus",
}  # fmt: skip
COMBINED = re.compile(r"annotation(512|1024)\.txt", re.IGNORECASE)
_FOLDER = re.compile(r"(?:vehicules|annotations)(512|1024)", re.IGNORECASE)


def at_one_resolution(paths: list[Path], asked: int | None) -> list[Path]:
    """Leave out the other resolution, if both are there. 512 unless asked otherwise."""
    stated = {
        folder: int(found[1]) for folder in {path.parent for path in paths} if (found := _FOLDER.fullmatch(folder.name))
    }
    with_images = {size for folder, size in stated.items() if folder.name.lower().startswith("v")}
    if not with_images:
        return paths
    if asked and asked not in with_images:
        raise InputError(next(iter(stated)).parent, f"has no folder Vehicules{asked}")
    chosen = asked or min(with_images)
    return [path for path in paths if stated.get(path.parent, chosen) == chosen or path.name.lower().startswith("fold")]


def read(source: Source) -> None:
    source.classes = list(CLASSES.values())
    texts = source.with_suffix(".txt")
    for combined in (path for path in texts if COMBINED.fullmatch(path.name)):
        for name, labels in read_combined(combined).items():
            if subject := source.claim(name, combined):
                subject.labels = labels
    # A file of its own replaces an image's rows in the combined file: it is the one that users edit.
    source.read_each([path for path in texts if path.stem.isdecimal()], _parse)


def read_combined(path: Path) -> dict[str, list[Label]]:
    """Rows of `id cx cy angle x1..x4 y1..y4 class contained occluded`, by image id."""
    labels = defaultdict(list)
    for line, fields in lines(path, MAX_TABLE_BYTES):
        values = _values(fields, 15, path, line)
        labels[fields[0]].append(_label(values[12], values[4:12], path, line))
    return labels


def _parse(path: Path, _: Subject) -> list[Label]:
    """Rows of `cx cy angle class contained occluded x1..x4 y1..y4`."""
    rows = [(line, _values(fields, 14, path, line)) for line, fields in lines(path)]
    return [_label(values[3], values[6:], path, line) for line, values in rows]


def _values(fields: list[str], count: int, path: Path, line: int) -> list[float]:
    if len(fields) != count:
        raise InputError(path, f"has {len(fields)} fields, where this kind of VEDAI file has {count}", line)
    return numbers(fields, path, line)


def _label(number: float, corners: list[float], path: Path, line: int) -> Label:
    if number not in CLASSES:
        raise InputError(path, f"{number:g} is not one of VEDAI's class numbers", line)
    return Label(CLASSES[int(number)], [corners[index] for index in (0, 4, 1, 5, 2, 6, 3, 7)], path, line)
