"""COCO: one JSON file with images, categories and annotations."""

import json
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from duskdet.results.rows import Result, open_text, rounded, write_json_array
from duskdet.spec import ModelSpec
from duskdet.types import Detections, Size

MODEL_LABELLED = "model-labelled"
"""The `info.description` of a file of predictions."""


def write(path: Path, results: Iterable[Result], spec: ModelSpec) -> None:
    images: list[dict[str, Any]] = []
    ids = count(1)

    def batches() -> Iterator[list[dict[str, Any]]]:
        for image_id, result in enumerate(results, 1):
            images.append(image(image_id, result.file_name, result.size))
            for part in result.parts:
                batch = annotations(part, image_id, ids)
                for annotation, score in zip(batch, rounded(part.score, 4), strict=True):
                    annotation["score"] = score
                yield batch

    with open_text(path) as stream:
        stream.write('{"annotations": ')
        write_json_array(stream, batches())
        info = {"description": MODEL_LABELLED, "box_type": spec.box_type}
        rest = {"images": images, "categories": categories(spec.classes), "info": info}
        stream.write(", " + json.dumps(rest).removeprefix("{"))


def image(image_id: int, file_name: str, size: Size) -> dict[str, Any]:
    return {"id": image_id, "file_name": file_name, "width": size[0], "height": size[1]}


def categories(classes: Iterable[str]) -> list[dict[str, Any]]:
    return [{"id": number, "name": name} for number, name in enumerate(classes, 1)]


def annotations(found: Detections, image_id: int, ids: Iterator[int]) -> list[dict[str, Any]]:
    """Without scores. An oriented box is its envelope, with its corners as the segmentation."""
    outlines = [[]] * len(found) if found.corners is None else rounded(found.corners.reshape(-1, 1, 8))
    columns = zip(found.class_id.tolist(), rounded(found.xyxy), outlines, found.required.tolist(), strict=True)
    written = []
    for class_id, (left, top, right, bottom), outline, required in columns:
        width, height = round(right - left, 2), round(bottom - top, 2)
        written.append(
            {
                "id": next(ids),
                "image_id": image_id,
                "category_id": class_id + 1,
                "bbox": [left, top, width, height],
                "area": round(width * height, 2),
                "segmentation": outline,
                "iscrowd": int(not required),
            }
        )
    return written
