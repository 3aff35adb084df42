"""The XML of MIT's LabelMe web tool, which CVAT exports as LabelMe 3.0."""

import re
from pathlib import Path

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import DEFAULT_CLASS, Format, ImageLabels, Label
from duskdet.datasets.formats.parsing import is_true, read_xml
from duskdet.errors import InputError
from duskdet.io.tables import numbers
from duskdet.types import Size

_ROTATION = re.compile(r"\brotation=([-\d.e]+)")


def recognises(path: Path, start: str) -> bool:
    return "<bndbox" not in start and ("<imagesize>" in start or "<pt>" in start)


def read(path: Path, size: Size, folder: DataFolder) -> ImageLabels:
    root = read_xml(path)
    labels = []
    for item in root.iterfind("object"):
        if is_true(item.findtext("deleted")):
            continue
        name = item.findtext("name", "").strip() or DEFAULT_CLASS
        values = numbers([point.findtext(axis) for point in item.iterfind("polygon/pt") for axis in "xy"], path)
        if item.find("segm/box") is not None:
            edges = [item.findtext(f"segm/box/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax")]
            labels.append(Label(name, numbers(edges, path)))
        elif not values:
            raise InputError(path, f"a '{name}' has no outline")
        elif item.findtext("type", "").strip() == "bounding_box":
            rotation = _ROTATION.search(item.findtext("attributes", ""))
            degrees = numbers([rotation[1]], path)[0] if rotation else 0
            labels.append(Label(name, outlines.turned_by_degrees(outlines.envelope(values), degrees)))
        else:
            labels.append(Label.of_polygon(name, values))
    stated = [root.findtext(f"imagesize/{side}", "").strip() for side in ("ncols", "nrows")]
    return ImageLabels(labels, size=numbers(stated, path) if all(stated) else None)


FORMAT = Format((".xml",), recognises, read_one=read)
