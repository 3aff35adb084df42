"""Thinning overlapping boxes of one class: hard NMS, ISDG-Net's GIS, and merging by score."""

from dataclasses import replace

import cv2
import numpy as np

from duskdet.ops import boxes
from duskdet.spec import Suppression
from duskdet.types import Array, Detections

MAX_CANDIDATES = 30_000
"""Per tile. Past this many, only the highest scores go on."""
MAX_SOFT_CANDIDATES = 3_000
"""The same for GIS and merging, whose cost is quadratic; candidates at the model's threshold are never cut."""
_GROUP, _GRID = 96, 256
"""Hard NMS is quadratic too, so many boxes are taken in groups of about this size, found on a grid of this side."""


def suppress(found: Detections, rule: Suppression, min_score: float) -> Detections:
    """The boxes that remain, best first."""
    if len(found) < 2:
        return found
    if found.corners is None and rule.method == "nms":
        return found[_hard(found, rule.iou)]
    first, second = boxes.touching(found.xyxy, found.xyxy)
    rivals = (first < second) & (found.class_id[first] == found.class_id[second])
    if rule.method != "gis":
        # The envelopes bound the overlap from above, which spares most pairs the polygon clipping.
        area = found.sides.prod(1)
        max_shared = np.minimum(
            boxes.intersection(found.xyxy[first], found.xyxy[second]), np.minimum(area[first], area[second])
        )
        rivals &= max_shared > 0.99 * rule.iou * (area[first] + area[second] - max_shared)
    first, second = first[rivals], second[rivals]
    overlap = boxes.overlaps(found[first], found[second])
    if rule.method == "gis":
        closeness = overlap if found.corners is not None else boxes.ciou(found.xyxy[first], found.xyxy[second])
        factor = gis_factor(closeness, rule)
    else:
        factor = (overlap <= rule.iou).astype(float)
    first, second, factor = first[factor < 1], second[factor < 1], np.tile(factor[factor < 1], 2)
    first, second = np.concatenate([first, second]), np.concatenate([second, first])
    score = _decay(found.score, first, second, factor, min_score)
    if rule.method == "merge" and found.corners is None:
        found = _merged(found, first, second)
    kept = np.flatnonzero((score >= min_score) & (score > 0))
    return replace(found, score=score)[kept[np.argsort(-score[kept], kind="stable")]]


def gis_factor(ciou: Array, rule: Suppression) -> Array:
    """exp(-CIoU^2 / sigma). A negative CIoU counts as 0: squared, it would punish distant boxes."""
    return np.where(ciou > max(rule.above, 0), np.exp(-(ciou**2) / rule.sigma), 1)


def _hard(found: Detections, iou: float) -> Array:
    xywh = np.concatenate([found.xyxy[:, :2], found.sides], axis=1, dtype=np.float64)
    class_id = found.class_id.astype(np.int32)

    def kept_of(rows: Array | slice) -> Array:
        kept = cv2.dnn.NMSBoxesBatched(xywh[rows], found.score[rows], class_id[rows], 0, iou)  # type: ignore[arg-type]
        return np.asarray(kept, np.int64)

    if len(found) < 4 * _GROUP:
        return kept_of(slice(None))
    kept = np.sort(np.concatenate([rows[kept_of(rows)] for rows in _separate_groups(xywh, iou)]))
    return kept[np.argsort(-found.score[kept], kind="stable")]


def _separate_groups(xywh: Array, iou: float) -> list[Array]:
    """Indices of groups of boxes, such that no two of different groups overlap by more than `iou`.

    Boxes that do would still touch if each were shrunk by that share. So the shrunk boxes are painted on a grid, and
    each group is made of whole patches of paint.
    """
    low, high = xywh[:, :2] + xywh[:, 2:] * (iou / 2), xywh[:, :2] + xywh[:, 2:] * (1 - iou / 2)
    cell = (high.max() - low.min()) / _GRID + boxes.EPSILON
    (left, top), (right, bottom) = (((ends - low.min()) / cell).astype(int).T for ends in (low, high))
    steps = np.zeros((_GRID + 2, _GRID + 2), np.float32)
    for rows, columns, sign in (
        (top, left, 1),
        (top, right + 1, -1),
        (bottom + 1, left, -1),
        (bottom + 1, right + 1, 1),
    ):
        np.add.at(steps, (rows, columns), np.float32(sign))
    painted = cv2.integral(steps, sdepth=cv2.CV_32F)[1:, 1:] > 0
    patch = cv2.connectedComponents(painted.view(np.uint8), connectivity=4)[1][top, left]
    group = (np.cumsum(np.bincount(patch)) // _GROUP)[patch]
    order = np.argsort(group, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group[order])) + 1)


def _decay(score: Array, first: Array, second: Array, factor: Array, min_score: float) -> Array:
    """Scores after each box, taken best first, has multiplied those of its remaining rivals by `factor`.

    A box that outscores all its remaining rivals is final, so every such box is settled in the same round.
    """
    score = score.copy()
    while len(first):
        beaten = (score[second] > score[first]) | ((score[second] == score[first]) & (second < first))
        waiting = np.zeros(len(score), bool)
        waiting[first[beaten]] = True
        acting = ~waiting[first]
        np.multiply.at(score, second[acting], factor[acting].astype(score.dtype))
        waiting &= (score >= min_score) & (score > 0)
        open_ = waiting[first] & waiting[second]
        first, second, factor = first[open_], second[open_], factor[open_]
    return score


def _merged(found: Detections, first: Array, second: Array) -> Detections:
    """Each box as the score-weighted mean of itself and the candidates that it overlaps."""
    weighted = found.xyxy * found.score[:, None]
    total, weight = weighted.copy(), found.score.copy()
    np.add.at(total, first, weighted[second])
    np.add.at(weight, first, found.score[second])
    return replace(found, xyxy=total / weight[:, None])
