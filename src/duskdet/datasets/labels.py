"""From labels as read to labels fit for use: one spelling per class, and boxes that lie in their image."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from duskdet.cameras.names import fold
from duskdet.datasets.formats.source import Label, Source, Subject
from duskdet.errors import InputError
from duskdet.ops import boxes
from duskdet.spec import BoxType
from duskdet.types import Detections, Window

_ALIASES = {"feright car": "freight car", "feright": "freight car", "truvk": "truck"}
"""Misspellings in DroneVehicle."""
_UNNAMED = "*"


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", " ", fold(normalize("NFKC", name))).strip()


def class_key(name: str) -> str:
    """What all spellings of a class share."""
    return _ALIASES.get(_plain(name), _plain(name))


def name_classes(source: Source) -> tuple[tuple[str, ...], dict[str, int | None]]:
    """The classes, and for each name as written its index, or None if it is dropped."""
    written = Counter(label.name for subject in source.subjects for label in subject.labels)
    declared = list(dict.fromkeys(source.classes))
    changes = {class_key(old): new for old, new in source.description.classes.items()}
    known = {class_key(name) for name in (*declared, *written)}
    if unknown := [old for old in source.description.classes if class_key(old) not in known and old != _UNNAMED]:
        source.error(
            InputError(source.root, f"classes: there is no class '{unknown[0]}' among {', '.join(sorted(known))}")
        )
    spelling: dict[str, str] = {}
    target: dict[str, str | None] = {}
    for name in (*declared, *(name for name, _ in written.most_common())):
        key = class_key(name)
        clean = name.strip() if key == _plain(name) else key
        new = None if key == _UNNAMED else changes.get(key, changes.get(_UNNAMED, clean))
        target[name] = None if new is None else spelling.setdefault(class_key(new), new)
        if written[name] and key == _UNNAMED:
            source.warn(source.root, f"skipped {written[name]} objects that are named '{_UNNAMED}'")
        elif written[name] and target[name] not in (name, None) and key == class_key(new or ""):
            source.warn(source.root, f"{written[name]} objects named '{name}' count as '{target[name]}'")
    classes = list(spelling.values()) if declared else sorted(spelling.values(), key=fold)
    index = {name: position for position, name in enumerate(classes)}
    return tuple(classes), {name: None if new is None else index[new] for name, new in target.items()}


def box_type_of(source: Source) -> BoxType:
    examples = {len(label.coordinates): label for subject in source.subjects for label in subject.labels}
    if 2 in examples and len(examples) > 1:
        raise InputError(examples[2].file, "mixes points with boxes; keep one kind")
    return "points" if 2 in examples else "oriented" if 8 in examples else "boxes"


def clean(
    source: Source, subject: Subject, frame: Window, class_ids: dict[str, int | None], shape: BoxType, radius: float
) -> Detections:
    """Clip, drop and merge, and count each. A point becomes a square that reaches `radius` from it."""
    unique: dict[object, Label] = {}
    labels = [label for label in subject.labels if class_ids[label.name] is not None]
    for label in labels:
        unique.setdefault((class_ids[label.name], *label.coordinates), label)
    _count(
        source,
        [label for label in labels if unique[class_ids[label.name], *label.coordinates] is not label],
        "merged",
        "exact duplicate",
    )
    labels = list(unique.values())

    corners = None
    if shape == "points":
        centres = np.array([label.coordinates for label in labels], np.float32).reshape(-1, 2)
        xyxy = boxes.around(centres, radius)
        keep = boxes.inside(centres, (frame[0] - 1, frame[1] - 1, frame[2] + 1, frame[3] + 1))
    else:
        order = {4: (0, 1, 2, 1, 2, 3, 0, 3), 8: range(8)}
        outlines = [[label.coordinates[index] for index in order[len(label.coordinates)]] for label in labels]
        quadrilaterals = np.array(outlines, np.float32).reshape(-1, 4, 2)
        whole = boxes.envelope(quadrilaterals)
        xyxy = boxes.clip(whole, frame)
        keep = boxes.area(xyxy) > 0
        if shape == "oriented":
            corners = boxes.enclosing_rectangles(quadrilaterals)
            keep &= boxes.xywhr_of_corners(corners)[:, 2:4].min(1, initial=np.inf) > 1e-3
        # Rounding to a few decimals puts many honest boxes a hair outside.
        _count(
            source,
            [labels[index] for index in np.flatnonzero(keep & (np.abs(whole - xyxy).max(1, initial=0) > 1))],
            "clipped",
            "partly outside the image",
        )
    _count(source, [labels[index] for index in np.flatnonzero(~keep)], "dropped", "without size or outside the image")
    class_id = np.array([class_ids[label.name] for label in labels], np.int64)
    ignored = np.array([label.ignored for label in labels], bool)
    return Detections(xyxy, np.ones(len(labels), np.float32), class_id, corners, ignored=ignored)[keep]


def _count(source: Source, labels: Sequence[Label], action: str, reason: str) -> None:
    if labels:
        source.warn(labels[0].file, f"{action} {len(labels)} label{'s' * (len(labels) > 1)}: {reason}", labels[0].line)
