"""Points or boxes in CSV: one file per image, or one file for all with a column of image names."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats.base import DEFAULT_CLASS, Format, ImageLabels, Label, LabelFile
from duskdet.errors import InputError
from duskdet.io import files, tables
from duskdet.types import Size

_COLUMNS = {
    "x": ("x", "cx", "col", "column"),
    "y": ("y", "cy", "row"),
    "class": ("class", "label", "category"),
    "image": ("image", "filename", "file", "filepath", "imagename", "imagepath", "imageid"),
}


def _named(columns: Sequence[str]) -> dict[str, str]:
    return {role: name for role, names in _COLUMNS.items() for name in reversed(names) if name in columns}


def _is_header(columns: Sequence[str]) -> bool:
    return {"x", "y"} <= _named(columns).keys()


def recognises(path: Path, start: str) -> bool:
    return tables.find_header(start, _is_header) is not None


def read_one(path: Path, size: Size, folder: DataFolder) -> ImageLabels:
    return ImageLabels([label for image in read_many(path, folder).images for label in image.labels])


def read_many(path: Path, folder: DataFolder) -> LabelFile:
    text = files.read_text(path, files.MAX_TABLE_BYTES)
    if not text.strip():
        return LabelFile([])
    header = tables.find_header(text, _is_header)
    if header is None:
        raise InputError(path, "has no header row with the columns x and y")
    table, named = tables.Table(path, text, header), _named(header.columns)
    labels = defaultdict(list)
    for line, cells in table.rows(list(named.values())):
        row = {role: cells[name] for role, name in named.items()}
        point = table.numbers([row["x"], row["y"]], line)
        labels[row.get("image", path.stem)].append(Label(row.get("class") or DEFAULT_CLASS, point, line))
    return LabelFile([ImageLabels(own, image) for image, own in labels.items()])


FORMAT = Format((".csv", ".tsv"), recognises, read_one, read_many, omits_empty_images=True)
