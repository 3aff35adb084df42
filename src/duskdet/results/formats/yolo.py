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


def write(folder: Path, results: Iterable[Result], spec: ModelSpec) -> None:
    folder.mkdir()
    files.write(folder / "classes.txt", "".join(f"{name}\n" for name in spec.classes), durable=False)
    for result in results:
        path = (folder / result.file_name).with_suffix(".txt")
        if path.exists():
            raise InputError(result.file_name, f"its labels would replace {path.name}; write another format")
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_text(path) as stream:
            stream.writelines(yolo_lines(part, result.size) for part in result.parts)


def yolo_lines(found: Detections, size: Size) -> str:
    xyxy = boxes.clip(found.xyxy, (0, 0, *size))
    centred = np.stack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]], axis=1)
    shares = ((centred if found.corners is None else found.corners) / size).clip(0, 1)
    seen = boxes.area(xyxy) > 0
    lines = zip(found.class_id[seen], shares[seen], strict=True)
    return "".join(f"{class_id} {' '.join(f'{value:.6f}' for value in values.ravel())}\n" for class_id, values in lines)
