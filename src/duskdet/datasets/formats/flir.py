"""The JSON file for each image in the first release of FLIR ADAS. Later releases are in COCO."""

import re
from pathlib import Path

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import Format, ImageLabels, Label
from duskdet.datasets.formats.parsing import expecting, read_json
from duskdet.io.tables import numbers
from duskdet.types import Size

_CLASSES = {"1": "person", "2": "bicycle", "3": "car", "17": "dog", "18": "dog", "91": "other vehicle"}
_SIZE = (640, 512)
"""Of the thermal images, on which all labels were drawn."""


def recognises(path: Path, start: str) -> bool:
    return path.stem.startswith("FLIR_") and re.search(r'"annotation"\s*:\s*\[', start) is not None


def read(path: Path, size: Size, folder: DataFolder) -> ImageLabels:
    document = read_json(path)
    labels = []
    with expecting("FLIR", path):
        for annotation in document["annotation"]:
            number = str(annotation["category_id"])
            box = outlines.from_corner_and_size(*numbers(annotation["bbox"], path))
            labels.append(Label(_CLASSES.get(number, number), box))
        image = document["image"]
        return ImageLabels(labels, size=numbers([image.get("width", _SIZE[0]), image.get("height", _SIZE[1])], path))


FORMAT = Format((".json",), recognises, read_one=read)
