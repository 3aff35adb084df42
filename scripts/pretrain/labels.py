"""A picture's labels: its own where it has some, and the teacher's for the rest."""

from dataclasses import replace

import numpy as np
from teacher import CLASSES

from duskdet.ops import boxes
from duskdet.ops.suppression import suppress
from duskdet.spec import Suppression
from duskdet.types import Detections

NAMES = tuple(CLASSES)
_CERTAIN, _POSSIBLE = 0.8, 0.35
_CERTAIN_IN_HEAT, _POSSIBLE_IN_HEAT = 0.7, 0.12
"""The teacher has never seen a thermal picture, and is less sure there."""


def ignored(xyxy):
    count = len(xyxy)
    return Detections(xyxy, np.ones(count, np.float32), np.zeros(count, np.int64), ignored=np.ones(count, bool))


def of_teacher(lesson, infrared):
    """In shares of the picture's sides. What may or may not be an object is ignored."""
    certain, possible = (_CERTAIN_IN_HEAT, _POSSIBLE_IN_HEAT) if infrared else (_CERTAIN, _POSSIBLE)
    score, class_id = lesson.scores.sum(1), lesson.scores.argmax(1)
    found = Detections(lesson.boxes, score, class_id, ignored=score < certain)[score >= possible]
    return suppress(found.moved((1000, 1000)), Suppression(iou=0.6), 0).moved((1e-3, 1e-3))


def of_yolo_file(path, classes):
    rows = [[float(word) for word in line.split()] for line in path.read_text().splitlines() if line.strip()]
    outlines = [
        np.reshape(row[1:], (-1, 2)) if len(row) > 5 else row[1:3] + np.multiply([[-0.5], [0.5]], row[3:])
        for row in rows
    ]
    xyxy = np.float32([[*outline.min(0), *outline.max(0)] for outline in outlines]).reshape(-1, 4)
    names = [classes[int(row[0])] for row in rows]
    class_id = np.array([NAMES.index(name) if name else 0 for name in names], np.int64)
    return replace(ignored(xyxy), class_id=class_id, ignored=np.array([not name for name in names], bool))


def combined(own, taught, own_classes):
    """Where the teacher finds what the own labels leave out, one of the two is wrong, so that is ignored."""
    doubted = np.isin(taught.class_id, [NAMES.index(name) for name in own_classes if name])
    known = boxes.iou(1000 * taught.xyxy[:, None], 1000 * own.xyxy).max(1, initial=0) > 0.3
    return Detections.concatenate([own, replace(taught, ignored=taught.ignored | doubted)[~(doubted & known)]])
