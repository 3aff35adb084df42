"""Reading detections back: duskdet's JSON Lines, and COCO results from any detector."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypeVar

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from duskdet.errors import InputError
from duskdet.io import files
from duskdet.ops import boxes
from duskdet.results.formats.coco import MODEL_LABELLED
from duskdet.types import Array, Detections, Size

Parsed = TypeVar("Parsed")


@dataclass(frozen=True, eq=False)
class ImageDetections:
    id: str
    """duskdet's id of the pair, or COCO's image id as text."""
    found: Detections
    file_name: str | None = None
    size: Size | None = None


@dataclass(frozen=True, eq=False)
class ResultFile:
    images: list[ImageDetections]
    classes: tuple[str, ...]
    """What every `class_id` refers to."""
    bare: bool = False
    """COCO's bare list names no classes, so `classes` holds its category ids. Nor does it list images without finds."""


_Coordinate = Annotated[float, Field(allow_inf_nan=False, gt=-1e12, lt=1e12)]
_Score = Annotated[float, Field(ge=0, le=1)]
_Point = tuple[_Coordinate, _Coordinate]
_Box = tuple[_Coordinate, _Coordinate, _Coordinate, _Coordinate]
_Name = Annotated[str, Field(min_length=1)]
_Id = int | str
_NUMBERS_AS_TEXT = ConfigDict(coerce_numbers_to_str=True)

_Row = TypedDict(
    "_Row",
    {"class": _Name, "score": _Score, "box": _Box, "corners": NotRequired[tuple[_Point, _Point, _Point, _Point]]},
)


@with_config(_NUMBERS_AS_TEXT)
class _Line(TypedDict):
    id: str
    width: NotRequired[int]
    height: NotRequired[int]
    detections: list[_Row]


class _Annotation(TypedDict):
    image_id: _Id
    category_id: _Id
    bbox: _Box
    score: _Score
    file_name: NotRequired[str]
    segmentation: NotRequired[Any]


class _Image(TypedDict):
    id: _Id
    file_name: str
    width: NotRequired[int | None]
    height: NotRequired[int | None]


@with_config(_NUMBERS_AS_TEXT)
class _Category(TypedDict):
    id: _Id
    name: _Name


class _Document(TypedDict):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]
    info: NotRequired[Any]


def read(path: Path) -> ResultFile:
    """By the suffix: .jsonl as duskdet writes it, or .json as COCO."""
    if path.suffix.lower() == ".jsonl":
        return read_jsonl(path)
    if path.suffix.lower() == ".json":
        return read_coco(path)
    raise InputError(path, "detections must be a .jsonl file as duskdet writes it, or a COCO .json file")


def read_jsonl(path: Path) -> ResultFile:
    adapter = TypeAdapter(_Line)
    lines: dict[str, _Line] = {}
    for number, text in enumerate(StringIO(files.read_text(path, files.MAX_TABLE_BYTES), newline=None), 1):
        if text.strip():
            line = _parse(adapter, text, path, number)
            if line["id"] in lines:
                raise InputError(path, f"the id '{line['id']}' has a line already", number)
            lines[line["id"]] = line
    if not lines:
        raise InputError(path, "is empty")
    classes = tuple(dict.fromkeys(row["class"] for line in lines.values() for row in line["detections"]))
    class_ids = {name: index for index, name in enumerate(classes)}
    oriented = any("corners" in row for line in lines.values() for row in line["detections"])
    images = []
    for pair_id, line in lines.items():
        rows = line["detections"]
        xyxy = np.array([row["box"] for row in rows], np.float32).reshape(-1, 4)
        if (xyxy[:, 2:] < xyxy[:, :2]).any():
            raise InputError(path, f"a box of '{pair_id}' is not left, top, right, bottom")
        found = Detections(
            xyxy,
            np.array([row["score"] for row in rows], np.float32),
            np.array([class_ids[row["class"]] for row in rows], np.int64),
            _corners(xyxy, [row.get("corners") for row in rows]) if oriented else None,
            classes=classes,
        )
        images.append(ImageDetections(pair_id, found, size=_size(line.get("width"), line.get("height"))))
    return ResultFile(images, classes)


def read_coco(path: Path) -> ResultFile:
    """A whole COCO file whose annotations have scores, or the bare list of results that COCO's scorer takes."""
    text = files.read_text(path, files.MAX_TABLE_BYTES)
    if text.lstrip().startswith("["):
        return _from_bare_list(_parse(TypeAdapter(list[_Annotation]), text, path), path)
    return _from_document(_parse(TypeAdapter(_Document), text, path), path)


def _from_bare_list(annotations: list[_Annotation], path: Path) -> ResultFile:
    category_ids = sorted({str(annotation["category_id"]) for annotation in annotations}, key=files.natural)
    classes = tuple(category_ids)
    class_ids = {category_id: index for index, category_id in enumerate(category_ids)}
    images = [
        ImageDetections(image_id, _detections(own, class_ids, classes, False, path), own[0].get("file_name"))
        for image_id, own in _by_image(annotations).items()
    ]
    return ResultFile(images, classes, bare=True)


def _from_document(document: _Document, path: Path) -> ResultFile:
    for key, entries in (("images", document["images"]), ("categories", document["categories"])):
        if len({str(entry["id"]) for entry in entries}) < len(entries):
            raise InputError(path, f"two of its {key} have the same id")
    classes = tuple(dict.fromkeys(category["name"] for category in document["categories"]))
    class_ids = {str(category["id"]): classes.index(category["name"]) for category in document["categories"]}
    by_image, oriented = _by_image(document["annotations"]), _is_oriented(document)
    images = []
    for image in document["images"]:
        found = _detections(by_image.pop(str(image["id"]), []), class_ids, classes, oriented, path)
        size = _size(image.get("width"), image.get("height"))
        images.append(ImageDetections(str(image["id"]), found, image["file_name"], size))
    if by_image:
        raise InputError(path, f"an annotation refers to image {next(iter(by_image))}, which is not listed")
    return ResultFile(images, classes)


def _is_oriented(document: _Document) -> bool:
    """duskdet writes a segmentation for oriented boxes alone. Another program's is the outline of a mask."""
    info = document.get("info")
    ours = isinstance(info, dict) and (info.get("description") == MODEL_LABELLED or info.get("box_type") == "oriented")
    return ours and any(annotation.get("segmentation") for annotation in document["annotations"])


def _by_image(annotations: list[_Annotation]) -> dict[str, list[_Annotation]]:
    grouped = defaultdict(list)
    for annotation in annotations:
        grouped[str(annotation["image_id"])].append(annotation)
    return dict(grouped)


def _detections(
    annotations: list[_Annotation], class_ids: dict[str, int], classes: tuple[str, ...], oriented: bool, path: Path
) -> Detections:
    xywh = np.array([annotation["bbox"] for annotation in annotations], np.float64).reshape(-1, 4)
    if (xywh[:, 2:] < 0).any():
        raise InputError(path, f"a bbox of image {annotations[0]['image_id']} has a negative width or height")
    xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]).astype(np.float32)
    try:
        class_id = np.array([class_ids[str(annotation["category_id"])] for annotation in annotations], np.int64)
    except KeyError as error:
        raise InputError(path, f"an annotation refers to category {error.args[0]}, which is not listed") from None
    try:
        corners = _corners(xyxy, [annotation.get("segmentation") for annotation in annotations]) if oriented else None
    except (TypeError, ValueError):
        raise InputError(path, f"a segmentation of image {annotations[0]['image_id']} is not four corners") from None
    score = np.array([annotation["score"] for annotation in annotations], np.float32)
    return Detections(xyxy, score, class_id, corners, classes=classes)


def _corners(xyxy: Array, stated: Sequence[Any]) -> Array:
    """The stated corners of each box, or else those of its upright form."""
    corners = boxes.corners_of_xyxy(xyxy)
    for index, outline in enumerate(stated):
        if outline:
            corners[index] = np.reshape(outline, (4, 2))
    return corners


def _size(width: int | None, height: int | None) -> Size | None:
    return (width, height) if width and height else None


def _parse(adapter: TypeAdapter[Parsed], text: str, path: Path, line: int | None = None) -> Parsed:
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        cause = f"{place}: {first['msg'].lower()}" if place else first["msg"]
        raise InputError(path, f"cannot be read as detections ({cause})", line) from None
