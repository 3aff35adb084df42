"""Deciding which detections are hits: the COCO way, the YOLO trainers' ways, and one to one for points."""

from collections import defaultdict, deque

import numpy as np

from duskdet.ops import boxes
from duskdet.settings import Rule
from duskdet.types import Array, Detections

THRESHOLDS = np.linspace(0.5, 0.95, 10)
MISS, IGNORED = -1, -2
"""In place of a label's index: a false alarm, and a detection of an ignored label."""


def match_boxes(found: Detections, labels: Detections, rule: Rule = "coco") -> Array:
    """(detections, thresholds): the label that each hits. `found` must be sorted best first."""
    matched = np.full((len(found), len(THRESHOLDS)), MISS, np.int32)
    detection, label = boxes.touching(
        found.xyxy if found.corners is None else boxes.envelope(found.corners), labels.xyxy
    )
    alike = found.class_id[detection] == labels.class_id[label]
    detection, label = detection[alike], label[alike]
    overlap = boxes.overlaps(found[detection], labels[label])
    near = overlap >= THRESHOLDS[0]
    detection, label, overlap = detection[near], label[near], overlap[near]
    levels = np.searchsorted(THRESHOLDS, overlap, "right")
    required = labels.required[label]
    # Each detection tries real labels before ignored ones, and the closest first.
    order = np.lexsort((-label, -overlap, ~required, detection))
    taken: set[tuple[int, int]] = set()
    previous = None
    for own, other, reached, real in zip(
        *(values[order].tolist() for values in (detection, label, levels, required)), strict=True
    ):
        if real and own == previous and rule not in ("coco", "all-point"):
            continue
        previous, row = own, matched[own]
        if real and rule == "v5" and (other, 0) in taken:
            continue
        for level in range(reached):
            if row[level] == MISS and (other, level) not in taken:
                row[level] = other if real else IGNORED
                if real:
                    taken.add((other, level))
    return matched


def match_points(found: Detections, labels: Detections, radius: float) -> Array:
    """(detections, 1): the label that each hits, one to one within `radius`. `found` must be sorted best first.

    Detections join by augmenting paths, in order, so at every score threshold the number of hits is the largest
    that any assignment could reach.
    """
    detection, label = boxes.touching(boxes.around(found.centres, radius), boxes.around(labels.centres, 0.01))
    apart = np.hypot(*(found.centres[detection] - labels.centres[label]).T)
    options = defaultdict(list)
    for index in np.argsort(apart):
        if apart[index] <= radius and found.class_id[detection[index]] == labels.class_id[label[index]]:
            options[int(detection[index])].append(int(label[index]))
    matched = np.full(len(found), MISS, np.int32)
    holder: dict[int, int] = {}
    # Labels from which no free one could be reached stay that way, and need no second visit.
    closed: set[int] = set()
    for start in sorted(options):
        reached_from: dict[int, int] = {}
        queue, free = deque([start]), MISS
        while queue and free == MISS:
            current = queue.popleft()
            for option in options[current]:
                if option not in reached_from and option not in closed:
                    reached_from[option] = current
                    if option not in holder:
                        free = option
                        break
                    queue.append(holder[option])
        if free == MISS:
            closed.update(reached_from)
        while free != MISS:
            current = holder[free] = reached_from[free]
            matched[current], free = free, int(matched[current])
    return matched[:, None]
