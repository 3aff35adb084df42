"""A data set's labels as one COCO file or as a folder of YOLO files. The images stay where they are."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from duskdet.cameras import names
from duskdet.datasets.dataset import Dataset
from duskdet.datasets.description import FILE_NAME
from duskdet.datasets.formats.base import BACKGROUND, IGNORE
from duskdet.datasets.splits import SPLITS
from duskdet.io import files
from duskdet.ops import boxes
from duskdet.results.formats import coco, yolo
from duskdet.results.rows import open_text, rounded, write_json_array
from duskdet.types import Array, Detections, Problem, Record

_KEYS_ABOUT_LABELS = {
    *("labels", "format", "names", "classes", "labels_from", "class_field", "labelled_area"),
    *("voc_pixels", "box_anchor", "kpt_shape"),
    *(*SPLITS, "fold", "held_out"),
}
"""Of a description. What they say is in the converted labels."""


def without_faulty_pairs(dataset: Dataset) -> tuple[Dataset, list[Problem]]:
    """Leaves out each pair whose image or own label file has an error. Any other error stops the conversion."""
    errors = [problem for problem in dataset.problems if problem.severity == "error"]
    if not errors:
        return dataset, []
    keys = {record: {names.key(path.stem) for path in record.files.paths} for record in dataset.records}
    known = set().union(*keys.values())
    faulty_files = [Path(problem.file) for problem in errors]
    faulty = {names.key(path.stem) for path in faulty_files}
    records = [record for record in dataset.records if not keys[record] & faulty]
    if not records or not all(files.is_image(path) or names.key(path.stem) in known for path in faulty_files):
        dataset.raise_first_error()
    return replace(dataset, records=records), errors


def write_coco(out: Path, dataset: Dataset) -> list[str]:
    """Returns what the format cannot hold, which is nothing. Regions are annotations of two reserved categories."""
    records = dataset.records
    categories = list(dataset.classes)
    if any(len(record.ignored_regions) or len(record.hard_negatives) for record in records):
        categories += [IGNORE, BACKGROUND]
    head = {
        "info": {"description": "converted by duskdet", "box_type": dataset.box_type},
        "licenses": [],
        "categories": coco.categories(categories),
        "images": [_coco_image(record, image_id, dataset.root) for image_id, record in enumerate(records, 1)],
    }
    ids = count(1)
    batches = (_coco_annotations(record, image_id, ids, dataset) for image_id, record in enumerate(records, 1))
    with files.atomic(out) as temporary, open_text(temporary) as stream:
        stream.write(json.dumps(head).removesuffix("}") + ', "annotations": ')
        write_json_array(stream, batches)
        stream.write("}\n")
    return []


def _coco_image(record: Record, image_id: int, root: Path) -> dict[str, Any]:
    image = coco.image(image_id, _from_root(record.files.path, root).as_posix(), record.size)
    paths = {role: getattr(record.files, role) for role in ("visible", "infrared", "stacked")}
    image["pair_id"] = record.files.id
    image["files"] = {role: _from_root(path, root).as_posix() for role, path in paths.items() if path}
    if record.split:
        image["split"] = record.split
    if record.ground_m or record.files.path.suffix.lower() in (".tif", ".tiff"):
        # Or the labelled part of a map would be derived anew.
        image["fully_labelled"] = True
    return image


def _coco_annotations(record: Record, image_id: int, ids: Iterator[int], dataset: Dataset) -> list[dict[str, Any]]:
    labels, class_count = record.labels, len(dataset.classes)
    annotations = coco.annotations(labels, image_id, ids)
    if dataset.box_type == "points":
        for annotation, point in zip(annotations, rounded(labels.centres), strict=True):
            annotation["point"] = point
    if labels.occlusion is not None:
        for annotation, occlusion in zip(annotations, labels.occlusion.tolist(), strict=True):
            annotation["occlusion"] = occlusion
    for regions, class_id in ((record.ignored_regions, class_count), (record.hard_negatives, class_count + 1)):
        if len(regions):
            annotations += coco.annotations(_as_crowds(regions, class_id), image_id, ids)
    return annotations


def _as_crowds(regions: Array, class_id: int) -> Detections:
    """So that other programs do not learn them as objects."""
    size = len(regions)
    return Detections(regions, np.ones(size, np.float32), np.full(size, class_id), ignored=np.ones(size, bool))


def write_yolo(out: Path, dataset: Dataset) -> list[str]:
    """Returns what the format cannot hold. The folder gets a description, by which it opens as a data set."""
    records = dataset.records
    image_names = _short_names([_from_root(record.files.path, dataset.root) for record in records])
    lists = {f"{split}.txt": dataset.split(split) for split in SPLITS if dataset.split(split)}
    yolo.check_names(image_names, reserved=[f"{split}.txt" for split in SPLITS])
    with files.atomic(out) as folder:
        yolo.write_classes(folder, dataset.classes)
        for record, name in zip(records, image_names, strict=True):
            required = record.labels[record.labels.required]
            yolo.write_labels(folder / yolo.label_name(name), [required], record.size, dataset.box_type)
        for name, members in lists.items():
            files.write(folder / name, "".join(f"{_absolute(member.files.path)}\n" for member in members), False)
        files.write(folder / FILE_NAME, _description(dataset, _absolute(out), list(lists)), durable=False)
    return _lost_in_yolo(dataset)


def _description(dataset: Dataset, out: Path, lists: Sequence[str]) -> str:
    stated = dataset.description.model_dump(mode="json", exclude_defaults=True, exclude=_KEYS_ABOUT_LABELS)
    stated |= {"path": str(_absolute(dataset.root)), "labels": str(out), "format": "yolo"}
    stated |= {Path(name).stem: str(out / name) for name in lists}
    stated.setdefault("unlabelled", "skip")
    return yaml.safe_dump(stated | {"names": list(dataset.classes)}, sort_keys=False, allow_unicode=True)


def _lost_in_yolo(dataset: Dataset) -> list[str]:
    counts: Counter[str] = Counter()
    for record in dataset.records:
        labels, frame = record.labels, (0, 0, *record.size)
        counts["crowds and difficult objects are left out"] += int(np.count_nonzero(~labels.required))
        counts["ignored regions, such as a map's unlabelled parts, are left out"] += len(record.ignored_regions)
        counts["hard negatives are left out"] += len(record.hard_negatives)
        if dataset.box_type == "points":
            counts["points are written as the squares around them"] += len(labels)
        else:
            whole = boxes.envelope(boxes.corners_of(labels[labels.required]))
            beyond = np.abs(whole - boxes.clip(whole, frame)).max(1, initial=0) > 0.5
            counts["boxes are cut at the image's edge"] += int(np.count_nonzero(beyond))
    return [f"{number} {what}" for what, number in counts.items() if number]


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Without the folders that all share or that only name a camera, as `visible/train/1.jpg` is `train/1.jpg`."""
    folders = [[part for part in path.parent.parts if _tells_apart(part, path)] for path in paths]
    levels = zip(*folders, strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    # A split's folder stays even if it is the only one.
    while shared and names.place_of(tuple(folders[0][:shared])).split:
        shared -= 1
    return [Path(*own[shared:], path.name).as_posix() for own, path in zip(folders, paths, strict=True)]


def _tells_apart(folder: str, path: Path) -> bool:
    return folder != path.anchor and bool(names.place_of((folder,)).words)


def _from_root(path: Path, root: Path) -> Path:
    """An image that lies elsewhere keeps its whole path."""
    path, root = _absolute(path), _absolute(root)
    return path.relative_to(root) if path.is_relative_to(root) else path


def _absolute(path: Path) -> Path:
    """Without `..`, and without following links, whose targets may have other names."""
    return Path(os.path.abspath(path))  # noqa: PTH100
