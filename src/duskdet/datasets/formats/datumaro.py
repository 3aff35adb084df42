"""Datumaro's JSON, which CVAT exports."""

import re
from pathlib import Path
from typing import Any

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import DEFAULT_CLASS, Format, ImageLabels, Label, LabelFile, skipped_shapes
from duskdet.datasets.formats.parsing import expecting, is_true, read_json, text_of
from duskdet.io.tables import numbers

_SHAPES_WITHOUT_BOX = ("polyline", "mask", "cuboid_3d", "cuboid_2d")


def recognises(path: Path, start: str) -> bool:
    return re.search(r'"categories"\s*:\s*\{\s*"(label|points|mask)"', start) is not None


def read(path: Path, folder: DataFolder) -> LabelFile:
    document = read_json(path)
    with expecting("Datumaro", path):
        declared = document["categories"]["label"]["labels"]
        names = [text_of(label["name"]) for label in declared]
        images, skipped = [], []
        for item in document["items"]:
            labels = [label for shape in item["annotations"] for label in _labels(shape, names, path)]
            skipped += [shape["type"] for shape in item["annotations"] if shape["type"] in _SHAPES_WITHOUT_BOX]
            height_and_width = (item.get("image") or {}).get("size")
            size = numbers([height_and_width[1], height_and_width[0]], path) if height_and_width else None
            images.append(ImageLabels(labels, str(item["id"]), size))
        classes = [text_of(label["name"]) for label in declared if not label.get("parent")]
    return LabelFile(images, classes, skipped_shapes(path, skipped))


def _labels(shape: dict[str, Any], names: list[str], path: Path) -> list[Label]:
    attributes = shape.get("attributes") or {}
    if is_true(attributes.get("outside")):
        return []
    name = DEFAULT_CLASS if shape.get("label_id") is None else names[shape["label_id"]]
    if shape["type"] == "points":
        return [Label(name, point) for point in outlines.points(numbers(shape["points"], path))]
    if shape["type"] == "polygon":
        return [Label.of_polygon(name, numbers(shape["points"], path))]
    if shape["type"] == "skeleton":
        return _around_joints(name, numbers(shape["points"], path))
    if shape["type"] == "bbox":
        box = outlines.from_corner_and_size(*numbers(shape["bbox"], path))
    elif shape["type"] == "ellipse":
        box = outlines.envelope(numbers(shape["points"], path))
    else:
        return []
    degrees = numbers([attributes.get("rotation", 0)], path)[0]
    return [Label(name, outlines.turned_by_degrees(box, degrees), ignored=is_true(attributes.get("difficult")))]


def _around_joints(name: str, values: list[float]) -> list[Label]:
    """Each joint is x, y and a visibility, which is 0 if it is absent."""
    joints = zip(values[0::3], values[1::3], values[2::3], strict=True)
    present = [value for x, y, visibility in joints if visibility for value in (x, y)]
    return [Label(name, outlines.around_joints(present))] if present else []


FORMAT = Format((".json",), recognises, read_many=read)
