"""YOLO labels: a text file for each image, in shares of its size."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from duskdet.errors import InputError
from duskdet.io import files
from duskdet.ops import boxes
from duskdet.results.rows import Result, open_text
from duskdet.spec import ModelSpec
from duskdet.types import Detections, Size

_CLASSES = "classes.txt"


def write(folder: Path, results: Iterable[Result], spec: ModelSpec) -> None:
    """The folder is marked as duskdet's output, so that these predictions are never taken for labels unasked."""
    files.output_folder(folder)
    write_classes(folder, spec.classes)
    for result in results:
        write_labels(folder / label_name(result.file_name), result.parts, result.size)


def write_classes(folder: Path, classes: Iterable[str]) -> None:
    files.write(folder / _CLASSES, "".join(f"{name}\n" for name in classes), durable=False)


def write_labels(path: Path, parts: Iterable[Detections], size: Size) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_text(path) as stream:
        stream.writelines(yolo_lines(part, size) for part in parts)


def label_name(image_name: str) -> Path:
    return Path(image_name).with_suffix(".txt")


def check_names(image_names: Iterable[str]) -> None:
    """Refuse images whose label files would have one name, as those of a.jpg and a.png would."""
    taken = {_CLASSES: "the classes"}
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
    lines = zip(found.class_id[seen], shares[seen], strict=True)
    return "".join(f"{class_id} {' '.join(f'{value:.6f}' for value in values.ravel())}\n" for class_id, values in lines)
