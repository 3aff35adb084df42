"""The labelled frames as a data set: a description and a COCO file that refer to the images where they are."""

import json
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from duskdet.datasets import listed_pairs
from duskdet.datasets.description import FILE_NAME
from duskdet.datasets.formats.base import BACKGROUND, IGNORE, MODEL_LABELLED_KEY
from duskdet.io import files
from duskdet.results.formats import coco
from duskdet.spec import BoxType
from duskdet.types import Detections, Record

LABELS_FILE = "labels.json"
_MAX_SCORE = 0.9999
"""A score of 1 is how some tools write a real label."""


def write_data_set(
    folder: Path,
    real: Sequence[Record],
    model_labelled: Sequence[Record],
    classes: Sequence[str],
    box_type: BoxType,
    model_name: str,
    settings: dict[str, Any],
) -> None:
    """`classes` must hold those of all labels. `settings` are further keys of the description, which comes last."""
    categories = [*classes, IGNORE, BACKGROUND]
    images, annotations, ids = [], [], count(1)
    for image_id, record in enumerate([*real, *model_labelled], 1):
        by_model = image_id > len(real)
        images.append(listed_pairs.entry(image_id, record))
        if by_model:
            images[-1][MODEL_LABELLED_KEY] = True
            images[-1]["files"] = {role: _below(folder, path) for role, path in images[-1]["files"].items()}
            images[-1]["file_name"] = _below(folder, images[-1]["file_name"])
        annotations += _annotations(record, image_id, categories, ids, by_model)
    info = {
        "description": f"{len(model_labelled)} of {len(images)} images are model-labelled, by {model_name}",
        "format_version": 1,
        "box_type": box_type,
    }
    # Other tools would take the two kinds of region for classes, so they are listed only if they occur.
    used = {annotation["category_id"] for annotation in annotations}
    listed = [one for one in coco.categories(categories) if one["id"] <= len(classes) or one["id"] in used]
    document = {"info": info, "categories": listed, "images": images, "annotations": annotations}
    files.write(folder / LABELS_FILE, json.dumps(document))
    description = {"pairs": LABELS_FILE, "labels": LABELS_FILE, "format": "coco", "unlabelled": "background"}
    comment = "# Written by duskdet label. The images stay where they are.\n"
    files.write(folder / FILE_NAME, comment + yaml.safe_dump(description | settings, sort_keys=False))


def _below(folder: Path, name: str) -> str:
    """Frames from videos lie in the data set's folder, and move with it."""
    path = Path(name)
    return path.relative_to(folder.absolute()).as_posix() if path.is_relative_to(folder.absolute()) else name


def _annotations(
    record: Record, image_id: int, categories: list[str], ids: Iterator[int], with_scores: bool
) -> list[dict[str, Any]]:
    labels = record.labels
    written = coco.annotations(labels, image_id, ids)
    for row, annotation in enumerate(written):
        annotation["category_id"] = categories.index(labels.classes[labels.class_id[row]]) + 1
        if with_scores:
            annotation["score"] = min(round(float(labels.score[row]), 4), _MAX_SCORE)
        if labels.occlusion is not None:
            annotation["occlusion"] = int(labels.occlusion[row])
    for name, xyxy in ((IGNORE, record.ignored_regions), (BACKGROUND, record.hard_negatives)):
        regions = Detections(xyxy, np.ones(len(xyxy)), np.full(len(xyxy), categories.index(name)))
        written += coco.annotations(regions, image_id, ids)
    return written
