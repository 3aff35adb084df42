"""KAIST's labels: the text of Piotr Dollár's toolbox, or XML with a corner and a size in place of two corners."""

import re
from pathlib import Path

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines, voc
from duskdet.datasets.formats.base import Format, ImageLabels, Label
from duskdet.datasets.formats.parsing import read_lines
from duskdet.datasets.published.kaist import REGIONS
from duskdet.errors import InputError
from duskdet.io.tables import numbers
from duskdet.types import Size

_OWN_XML = re.compile(r"KAIST Multispectral|KAIST pedestrian|<bndbox>\s*<x>", re.IGNORECASE)
_OCCLUSION, _IGNORE = 4, 9


def recognises(path: Path, start: str) -> bool:
    if path.suffix.lower() == ".xml":
        return _OWN_XML.search(start) is not None
    return re.match(r"\s*%\s*bbGt", start) is not None


def read(path: Path, size: Size, folder: DataFolder) -> ImageLabels:
    """Rows of `name left top width height occlusion`, the visible part's four numbers, `ignore` and `angle`."""
    if path.suffix.lower() == ".xml":
        return voc.read(path, size, folder)
    labels = []
    for line, (name, *fields) in read_lines(path):
        if name.startswith("%"):
            continue
        if len(fields) <= _OCCLUSION:
            raise InputError(path, f"has {len(fields) + 1} fields, where a KAIST label has 12", line)
        values = numbers(fields, path, line)
        ignored = len(values) > _IGNORE and values[_IGNORE] != 0
        box = outlines.from_corner_and_size(*values[:4])
        labels.append(Label(name, box, line, ignored, occlusion=int(values[_OCCLUSION])))
    return ImageLabels(labels)


FORMAT = Format((".txt", ".xml"), recognises, read_one=read, region_names=REGIONS)
