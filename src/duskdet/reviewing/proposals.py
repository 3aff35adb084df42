"""A model's second opinion on a data set: the objects that its labels lack, and the labels that it doubts."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from duskdet.cameras.class_names import class_key, meaning
from duskdet.cameras.pairs import read_pair
from duskdet.errors import InputError
from duskdet.inference.detector import Detector
from duskdet.inference.journal import stamp
from duskdet.io import files
from duskdet.machine import ordered_map
from duskdet.ops import boxes
from duskdet.ops.preprocess import prepare
from duskdet.progress import counted
from duskdet.reviewing.items import Box, Item, Photo, Source, as_detections, boxes_of, classes_to_keep
from duskdet.reviewing.queues import usefulness_of_find
from duskdet.spec import Versioned
from duskdet.types import Array

CACHE_FILE = Path("review", "proposals.json")
_WEAK_SHARE = 0.5
"""Finds are kept down to this share of the model's threshold."""
_SAME_OBJECT_IOU = 0.3
"""Loose, so that a box which is only placed differently is not offered as a second object."""
_PIECE_MARGIN = 128

Found = tuple[int, float, Box]
"""The model's class number, the score and the box."""


class _Cache(Versioned):
    key: str
    found: list[list[Found]]
    """For each photo, best first."""


def with_proposals(source: Source, detector: Detector, folder: Path) -> Source:
    """The model's results are kept in the review's folder, so that it runs once and not in every session."""
    names = _names_in_data(detector.spec.classes, source.classes)
    labels_in: list[list[Item]] = [[] for _ in source.photos]
    for item in source.items:
        labels_in[item.photo].append(item)
    items = []
    for index, rows in enumerate(_found(source, detector, folder / CACHE_FILE)):
        finds = [
            Item("find", names[class_id], {index: box}, score) for class_id, score, box in rows if class_id in names
        ]
        items += _compared(source, index, labels_in[index], finds, set(names.values()), detector.spec.min_score)
    classes = tuple(dict.fromkeys([*source.classes, *classes_to_keep(detector.engine.name, [*names.values()])]))
    return replace(source, items=items, classes=classes, model=detector.engine.name)


def _names_in_data(model_classes: Sequence[str], data_classes: Sequence[str]) -> dict[int, str]:
    """By the model's class number. A class that the data does not label is left out, unless they share none."""
    by_key = {class_key(name): name for name in data_classes}
    by_meaning = {meaning(name): name for name in data_classes}
    matches = (by_key.get(class_key(name)) or by_meaning.get(meaning(name)) for name in model_classes)
    if shared := {number: name for number, name in enumerate(matches) if name}:
        return shared
    if len(model_classes) == len(data_classes) == 1:
        return {0: data_classes[0]}
    return dict(enumerate(model_classes))


def _found(source: Source, detector: Detector, cache: Path) -> list[list[Found]]:
    photos = [
        (
            photo.id,
            [stamp(path) for path in photo.record.files.paths],
            [rig.tolist() for rig in photo.record.files.rigs],
        )
        for photo in source.photos
    ]
    inputs = stamp(detector.engine.file), detector.spec.model_dump_json(), source.box_type, source.settings, photos
    key = hashlib.sha256(ascii(inputs).encode()).hexdigest()
    with suppress(InputError):
        stored = _Cache.parse(files.read_text(cache, files.MAX_TABLE_BYTES), cache)
        if stored.key == key:
            return stored.found
    searched = ordered_map(lambda photo: _search(photo, source, detector), source.photos)
    found = list(counted(searched, len(source.photos), "Searching"))
    files.write(cache, json.dumps({"format_version": 1, "key": key, "found": found}), durable=False)
    return found


def _search(photo: Photo, source: Source, detector: Detector) -> list[Found]:
    window = photo.with_margin(_PIECE_MARGIN) if photo.piece else None
    pair = read_pair(replace(photo.record.files, window=window))
    detector.check_cameras(pair, photo.record.files.path)
    found = detector.infer(prepare(pair, detector.spec), _WEAK_SHARE * detector.spec.min_score, concurrent=True)
    if window:
        found = found.moved(shift=window[:2])
    found = found[boxes.inside(found.centres, photo.window)]
    return list(zip(found.class_id.tolist(), found.score.tolist(), boxes_of(found, source.box_type), strict=True))


def _compared(
    source: Source, photo: int, labels: list[Item], finds: list[Item], known: set[str], min_score: float
) -> list[Item]:
    """One photo's labels with the model's opinion of each, then its finds that have no label."""
    label_xyxy, find_xyxy = (
        as_detections([item.sightings[photo] for item in part], source).xyxy for part in (labels, finds)
    )
    on_label: list[list[Item]] = [[] for _ in labels]
    is_new = np.ones(len(finds), bool)
    for find, label in _overlapping(find_xyxy, label_xyxy, _SAME_OBJECT_IOU):
        on_label[label].append(finds[find])
        is_new[find] = False
    # One object may have been found as two classes.
    for first, second in _overlapping(find_xyxy, find_xyxy, 0.7):
        is_new[second] &= second <= first
    items = [
        _judged(label, own, min_score) if label.class_name in known and not label.ignored else label
        for label, own in zip(labels, on_label, strict=True)
    ]
    for index in np.flatnonzero(is_new):
        score = finds[index].score or 0
        if not source.photos[photo].labelled:
            items.append(replace(finds[index], usefulness=usefulness_of_find(score, min_score)))
        elif score >= min_score:
            items.append(
                replace(finds[index], usefulness=0.5 + score, reason="The model finds it, but it has no label.")
            )
    return items


def _overlapping(first: Array, second: Array, min_iou: float) -> list[tuple[int, int]]:
    rows, columns = boxes.touching(first, second)
    close = boxes.iou(first[rows], second[columns]) >= min_iou
    return list(zip(rows[close].tolist(), columns[close].tolist(), strict=True))


def _judged(label: Item, finds: Sequence[Item], min_score: float) -> Item:
    """A label that the model misses, or takes for something else, deserves a look."""
    best = max(finds, key=lambda find: find.score or 0, default=None)
    score = (best.score or 0) if best else 0
    if best is None or score < min_score:
        usefulness, opinion = 0.8 * (1 - score / max(min_score, 1e-6)), "The model does not find it."
    elif not any(find.class_name == label.class_name and (find.score or 0) >= min_score for find in finds):
        usefulness, opinion = 0.5 + score, f"The model takes it for {best.class_name}, with score {score:.2f}."
    else:
        return replace(label, usefulness=label.usefulness / 2)
    return replace(label, usefulness=usefulness + label.usefulness / 2, reason=f"{opinion} {label.reason}".strip())
