"""The JSON file that LabelMe and X-AnyLabeling keep for each image."""

import math
import re
from pathlib import Path
from typing import Any

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import Format, ImageLabels, Label, skipped_shapes
from duskdet.datasets.formats.parsing import expecting, is_true, read_json, text_of
from duskdet.io.tables import numbers
from duskdet.types import Size


def recognises(path: Path, start: str) -> bool:
    return re.search(r'"(shapes"\s*:\s*\[|imageData"\s*:)', start) is not None


def read(path: Path, size: Size, folder: DataFolder) -> ImageLabels:
    document = read_json(path)
    labels: list[Label] = []
    skipped = []
    with expecting("LabelMe", path):
        shapes = document["shapes"]
        # Points that are grouped with a box are the joints of a pose, and no objects.
        boxed_groups = {shape.get("group_id") for shape in shapes if shape.get("shape_type") == "rectangle"} - {None}
        for shape in shapes:
            kind = str(shape.get("shape_type") or "polygon").strip().lower()
            if kind == "point" and shape.get("group_id") in boxed_groups:
                continue
            if found := _labels(shape, kind, path):
                labels += found
            else:
                skipped.append(kind)
        stated = [document.get("imageWidth"), document.get("imageHeight")]
    stated_size = numbers(stated, path) if all(stated) else None
    return ImageLabels(labels, size=stated_size, problems=skipped_shapes(path, skipped))


def _labels(shape: dict[str, Any], kind: str, path: Path) -> list[Label]:
    name = text_of(shape["label"])
    values = numbers([value for x, y in shape["points"] for value in (x, y)], path)
    ignored = is_true(shape.get("difficult")) or is_true((shape.get("flags") or {}).get("difficult"))
    if kind in ("point", "points"):
        return [Label(name, point, ignored=ignored) for point in outlines.points(values)]
    if kind in ("polygon", "quadrilateral"):
        return [Label.of_polygon(name, values, ignored=ignored)]
    if kind in ("rotation", "oriented_rectangle") and len(values) == 8:
        return [Label(name, values, ignored=ignored)]
    if kind in ("rectangle", "mask"):
        return [Label(name, outlines.envelope(values), ignored=ignored)]
    if kind == "circle":
        x, y = values[:2]
        diameter = 2 * math.dist((x, y), values[2:4])
        return [Label(name, outlines.from_centre_and_size(x, y, diameter, diameter), ignored=ignored)]
    return []


FORMAT = Format((".json",), recognises, read_one=read)
