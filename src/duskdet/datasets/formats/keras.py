"""One text file for all images, as Roboflow exports for YOLO in Keras and PyTorch.

Each line has an image's name, then `left,top,right,bottom,class` for each of its boxes.
"""

import re
from pathlib import Path

from duskdet.datasets.class_lists import class_name
from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats.base import Format, ImageLabels, Label, LabelFile
from duskdet.errors import InputError
from duskdet.io import files
from duskdet.io.tables import numbers

_ROW = re.compile(r"(.+?\.[a-z]{3,4})(?:\s+(\S+,.*))?", re.IGNORECASE)
_BOX_AFTER_NAME = re.compile(r"\.[a-z]{3,4}\s+(-?[\d.]+,){4}\d+(\s|$)", re.IGNORECASE)


def recognises(path: Path, start: str) -> bool:
    return _BOX_AFTER_NAME.search(start) is not None


def read(path: Path, folder: DataFolder) -> LabelFile:
    names = folder.class_lists.near(path)
    images = []
    for line, text in enumerate(files.read_text(path, files.MAX_TABLE_BYTES).splitlines(), 1):
        if not text.strip():
            continue
        row = _ROW.fullmatch(text.strip())
        if row is None:
            raise InputError(path, "expected an image's name, then left,top,right,bottom,class for each box", line)
        labels = []
        for box in (row[2] or "").split():
            *edges, number = numbers(box.split(","), path, line)
            if len(edges) != 4:
                raise InputError(path, f"the box '{box}' is not left,top,right,bottom,class", line)
            labels.append(Label(class_name(number, names, path, line), edges, line))
        images.append(ImageLabels(labels, row[1]))
    return LabelFile(images, list(names.values()))


FORMAT = Format((".txt",), recognises, read_many=read)
