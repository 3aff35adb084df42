"""The boxes of Open Images, which CVAT exports: CSV with coordinates from 0 to 1, and a table of class names."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats.base import Format, ImageLabels, Label, LabelFile
from duskdet.errors import InputError
from duskdet.io import files, tables

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = ("imageid", "labelname", "isgroupof", *_EDGES)


def _is_header(columns: Sequence[str]) -> bool:
    return set(_COLUMNS) <= set(columns)


def recognises(path: Path, start: str) -> bool:
    return tables.find_header(start, _is_header) is not None


def read(path: Path, folder: DataFolder) -> LabelFile:
    text = files.read_text(path, files.MAX_TABLE_BYTES)
    header = tables.find_header(text, _is_header)
    if header is None:
        raise InputError(path, "has no header row with the columns of Open Images")
    table, names = tables.Table(path, text, header), _class_names(folder)
    labels = defaultdict(list)
    for line, row in table.rows(_COLUMNS):
        size = folder.size_of(row["imageid"])
        shares = table.numbers([row[edge] for edge in _EDGES], line)
        box = [share * size[index % 2] for index, share in enumerate(shares)]
        name = names.get(row["labelname"], row["labelname"])
        labels[row["imageid"]].append(Label(name, box, line, ignored=row["isgroupof"] == "1"))
    return LabelFile([ImageLabels(own, image) for image, own in labels.items()])


def _class_names(folder: DataFolder) -> dict[str, str]:
    paths = [path for path in folder.other_files if "class-descriptions" in path.name]
    rows = [row for path in paths for row in csv.reader(files.read_text(path).splitlines())]
    return {row[0]: row[1] for row in rows if len(row) == 2}


FORMAT = Format((".csv",), recognises, read_many=read, omits_empty_images=True, in_shares=True)
