"""YOLO labels: a text file for each image, in shares of its size."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from duskdet.errors import InputError
from duskdet.io import files
from duskdet.ops import boxes
from duskdet.results.rows import Result, fill, open_text
from duskdet.spec import BoxType, ModelSpec
from duskdet.types import Detections, Size

_CLASSES = "classes.txt"
_MIN_HALF_SIDE = 0.01


def write(folder: Path, results: Iterable[Result], spec: ModelSpec) -> None:
    """The folder is marked as duskdet's output, so that these predictions are never taken for labels unasked."""
    files.output_folder(folder)
    write_classes(folder, spec.classes)
    for result in results:
        write_labels(folder / label_name(result.file_name), result.parts, result.size, spec.box_type)


def write_classes(folder: Path, classes: Iterable[str]) -> None:
    files.write(folder / _CLASSES, "".join(f"{name}\n" for name in classes), durable=False)


def write_labels(path: Path, parts: Iterable[Detections], size: Size, box_type: BoxType) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_text(path) as stream:
        for part in parts:
            stream.write(yolo_lines(_still_centred(part, size) if box_type == "points" else part, size))


def _still_centred(found: Detections, size: Size) -> Detections:
    """A point's square is cut on both sides where the image's edge cuts one, or its centre would move."""
    centres = found.centres.clip(_MIN_HALF_SIDE, np.array(size) - _MIN_HALF_SIDE)
    to_edge = np.minimum(centres, np.array(size) - centres)
    return replace(found, xyxy=boxes.around(centres, np.minimum(found.sides / 2, to_edge)))


def label_name(image_name: str) -> Path:
    return Path(image_name).with_suffix(".txt")


def check_names(image_names: Iterable[str], reserved: Iterable[str] = ()) -> None:
    """Refuse images whose label files would have one name, as those of a.jpg and a.png would."""
    taken = dict.fromkeys(reserved, "a list of images") | {_CLASSES: "the classes"}
    for image_name in image_names:
        name = label_name(image_name).as_posix()
        if other := taken.get(name.casefold()):
            raise InputError(image_name, f"would share the label file {name} with {other}; write another format")
        taken[name.casefold()] = image_name


def yolo_lines(found: Detections, size: Size) -> str:
    xyxy = boxes.clip(found.xyxy, (0, 0, *size))
    centred = np.stack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]], axis=1)
    shares = ((centred if found.corners is None else found.corners) / size).clip(0, 1)
    seen = boxes.area(xyxy) > 0
    # Six decimals, as usual, would move a box on a large map by a tenth of a pixel.
    number = " %.6f" if max(size) <= 10_000 else " %.8f"
    if not seen.any():
        return ""
    return "".join(fill("%d" + number * shares[0].size + "\n", found.class_id[seen], shares[seen]))
