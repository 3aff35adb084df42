"""COCO JSON. Images are matched by file name and categories by name, so ids may be anything."""

import math
from pathlib import Path
from typing import Any

from duskdet.cameras.names import SPLIT_WORDS
from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import BACKGROUND, IGNORE, MODEL_LABELLED_KEY, Format, ImageLabels, Label, LabelFile
from duskdet.datasets.formats.parsing import expecting, is_true, read_json
from duskdet.errors import InputError
from duskdet.io.tables import numbers
from duskdet.ops.sampling import evenly_spaced
from duskdet.results.formats.coco import MODEL_LABELLED

Entry = dict[str, Any]
_ORIENTED_BY_OUTLINES = "oriented, by its outlines"


def recognises(path: Path, start: str) -> bool:
    has_its_keys = any(f'"{key}"' in start for key in ("annotations", "images", "categories"))
    return has_its_keys and start.lstrip().startswith("{")


def read(path: Path, folder: DataFolder) -> LabelFile:
    document = read_json(path)
    with expecting("COCO", path):
        annotations = document.get("annotations") or document.get("annotation") or []
        if _holds_no_objects(document, annotations):
            return LabelFile([])
        categories = _categories(document["categories"], path)
        box_type = _box_type(document, annotations, path)
        labels: dict[str, list[Label]] = {}
        for image in document["images"]:
            if _id(image["id"]) in labels:
                raise InputError(path, f"two images have the id {image['id']}")
            labels[_id(image["id"])] = []
        for annotation in annotations:
            image_id, category_id = _id(annotation["image_id"]), _id(annotation["category_id"])
            if image_id not in labels or category_id not in categories:
                unknown = f"image {image_id}" if image_id not in labels else f"category {category_id}"
                raise InputError(path, f"annotation {annotation.get('id')} refers to {unknown}, which is not listed")
            labels[image_id].append(_label(annotation, categories[category_id], box_type, path))
        images = [_image(image, labels[_id(image["id"])], path) for image in document["images"]]
        return LabelFile(images, _classes(document["categories"], annotations))


def _holds_no_objects(document: Entry, annotations: list[Entry]) -> bool:
    """COCO's captions, panoptic segments and lists of test images come in files of the same form."""
    if annotations:
        return all("caption" in annotation or "segments_info" in annotation for annotation in annotations)
    info = document.get("info")
    if isinstance(info, dict) and info.get("description") == MODEL_LABELLED:
        return True  # A model found nothing, which says nothing about the truth.
    return "images" not in document or not {"annotations", "annotation"} & document.keys()


def _id(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _categories(entries: list[Entry], path: Path) -> dict[str, str]:
    for entry in entries:
        if entry["name"] is None or not str(entry["name"]).strip():
            raise InputError(path, f"category {entry['id']} has no name")
    return {_id(entry["id"]): str(entry["name"]) for entry in entries}


def _classes(entries: list[Entry], annotations: list[Entry]) -> list[str]:
    """Without a category that only groups the others, such as the one that Roboflow adds."""
    used = {_id(annotation["category_id"]) for annotation in annotations}
    classes = []
    for entry in entries:
        is_parent = any(other.get("supercategory") == entry["name"] for other in entries if other is not entry)
        if _id(entry["id"]) in used or not is_parent:
            classes.append(str(entry["name"]))
    return classes


def _image(image: Entry, labels: list[Label], path: Path) -> ImageLabels:
    name = image.get("filename") or image.get("im_name") or image["file_name"]
    has_size = image.get("width") and image.get("height")
    size = numbers([image["width"], image["height"]], path) if has_size else None
    split = SPLIT_WORDS.get(str(image.get("split")).lower())
    is_complete, by_model = is_true(image.get("fully_labelled")), is_true(image.get(MODEL_LABELLED_KEY))
    return ImageLabels(labels, name.strip(), size, split, is_complete=is_complete, is_model_labelled=by_model)


def _box_type(document: Entry, annotations: list[Entry], path: Path) -> str | None:
    """duskdet states it. Other tools give oriented boxes as outlines, which are then rectangles throughout."""
    info = document.get("info")
    if isinstance(info, dict) and "box_type" in info:
        return str(info["box_type"])
    polygons = [outline for one in evenly_spaced(annotations, 1000) if (outline := _outline(one, path))]
    rectangles = [outline for outline in polygons if outlines.is_rectangle(outline)]
    any_turned = not all(map(outlines.is_upright, rectangles))
    return _ORIENTED_BY_OUTLINES if any_turned and len(rectangles) >= 0.9 * len(polygons) else None


def _outline(annotation: Entry, path: Path) -> list[float]:
    """The points of all its polygons. Empty if it has none, or a mask."""
    polygons = annotation.get("segmentation")
    if not isinstance(polygons, list) or not all(isinstance(polygon, list) for polygon in polygons):
        return []
    return outlines.without_closing_point(numbers([value for polygon in polygons for value in polygon], path))


def _label(annotation: Entry, name: str, box_type: str | None, path: Path) -> Label:
    ignored = any(is_true(annotation[key]) for key in ("iscrowd", "ignore", "difficult") if annotation.get(key))
    score = None if annotation.get("score") is None else numbers([annotation["score"]], path)[0]
    occlusion = annotation["occlusion"] if annotation.get("occlusion") in (0, 1, 2) else None
    coordinates = _coordinates(annotation, path)
    if len(coordinates) == 4 and name not in (IGNORE, BACKGROUND):
        if box_type == "points":
            coordinates = outlines.centre(coordinates)
        elif box_type in ("oriented", _ORIENTED_BY_OUTLINES):
            outline = _outline(annotation, path)
            corners = outline if len(outline) == 8 else outlines.corners(coordinates)
            if box_type == "oriented":
                # duskdet's bbox is the object's own upright box, which may be tighter than that of the rectangle.
                return Label(name, coordinates, None, ignored, occlusion, score, corners)
            coordinates = corners
    return Label(name, coordinates, None, ignored, occlusion, score)


def _coordinates(annotation: Entry, path: Path) -> list[float]:
    if "point" in annotation:
        x, y = numbers(annotation["point"], path)
        return [x, y]
    values = numbers(annotation.get("bbox") or [], path)
    if len(annotation.get("keypoints") or []) == 3 and not any(values[2:]):
        return numbers(annotation["keypoints"][:2], path)
    if not values and (outline := _outline(annotation, path)):
        return outlines.envelope(outline)
    if len(values) == 5 and abs(values[4]) <= 2 * math.pi:
        # As HIT-UAV has it: centre, size, and the clockwise angle in radians.
        return outlines.turned(outlines.from_centre_and_size(*values[:4]), values[4])
    if len(values) != 4:
        raise InputError(path, f"the bbox of annotation {annotation.get('id')} is not x, y, width, height")
    box = outlines.from_corner_and_size(*values)
    attributes = annotation.get("attributes")
    if isinstance(attributes, dict) and attributes.get("rotation"):
        # CVAT gives the box as it was before it was turned about its centre.
        return outlines.turned_by_degrees(box, numbers([attributes["rotation"]], path)[0])
    return box


FORMAT = Format((".json",), recognises, read_many=read)
