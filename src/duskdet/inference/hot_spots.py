"""`hot-spots`: a detector without weights, for anything that is warmer than all that surrounds it.

At each of several sizes, a pixel is compared with the warmest pixel on a ring around it, so the edge of a roof or a
warm road is no spot. That contrast is measured against the clutter nearby: a faint animal in a bare field counts for
more than a warm stone among stones.
"""

from pathlib import Path

import cv2
import numpy as np

from duskdet.inference.runtimes import Engine
from duskdet.model_files import HOT_SPOTS
from duskdet.spec import ModelSpec, ThermalRule
from duskdet.types import Array

_THERMAL_RULE = ThermalRule(level=96, gain=40)
"""Wider than a network's, so that very hot things keep their outline."""
_LEVELS = 5
"""Each is half the size of the last, so spots are from 2 to about 150 pixels long."""
_RING_RADII = (3, 4, 6)
_CLUTTER_WINDOW = 25
_MIN_CLUTTER = 0.02
"""As a share of the image's spread of temperatures, like all contrasts here."""
_EVEN_ODDS = 6
"""The ratio of contrast to clutter that scores 0.5."""
_MIN_SCORE = 0.25
_MAX_SPOTS = 3000
"""In one tile."""


def hot_spots_engine() -> Engine:
    spec = ModelSpec.model_validate(
        {
            "name": HOT_SPOTS,
            "architecture": {"family": HOT_SPOTS},
            "classes": ("hot spot",),
            "cameras": ("infrared",),
            "thermal": _THERMAL_RULE,
            "min_score": 0.5,
            "fixed_scale": True,
        }
    )
    return Engine(spec, "opencv", "float32", Path(__file__), lambda _concurrent: _backend, HOT_SPOTS)


def _backend(images: Array) -> tuple[Array, Array]:
    found = [find_spots(image[..., 3]) for image in images]
    count = max(1, *(len(scores) for _, scores in found))
    all_boxes = np.zeros((len(images), count, 4), np.float32)
    all_scores = np.zeros((len(images), count, 1), np.float32)
    for index, (boxes, scores) in enumerate(found):
        all_boxes[index, : len(scores)] = boxes
        all_scores[index, : len(scores), 0] = scores
    return all_boxes, all_scores


def find_spots(scaled: Array) -> tuple[Array, Array]:
    """Boxes (N, 4) and scores (N) in an image that `_THERMAL_RULE` scaled, in which 0 is no data."""
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(scaled))
    if min(width, height) < 8:
        return np.zeros((0, 4), np.float32), np.zeros(0, np.float32)
    scaled = scaled[top : top + height, left : left + width]
    warmth = cv2.GaussianBlur(_without_stuck_pixels(_linear(scaled)), (5, 5), 0.7)
    peaks = _peaks(warmth)
    taken = scaled == 0
    boxes, scores = [], []
    for score, x, y, reach, surroundings in peaks[np.argsort(-peaks[:, 0], kind="stable")].tolist():
        if box := _outline(warmth, taken, int(x), int(y), int(reach), surroundings):
            boxes.append(box)
            scores.append(score)
            if len(boxes) == _MAX_SPOTS:
                break
    corner = np.array([left, top, left, top], np.float32)
    return np.array(boxes, np.float32).reshape(-1, 4) + corner, np.array(scores, np.float32)


def _linear(scaled: Array) -> Array:
    """Undo the thermal rule. Pixels without data take their nearest neighbour's value, so that they make no edge."""
    if not scaled.all():
        missing = (scaled == 0).astype(np.uint8)
        _, nearest = cv2.distanceTransformWithLabels(missing, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
        scaled = scaled[scaled > 0][nearest - 1]
    table = np.sinh((np.arange(256, dtype=np.float32) - _THERMAL_RULE.level) / _THERMAL_RULE.gain) / 2
    return cv2.LUT(scaled, table)


def _without_stuck_pixels(warmth: Array) -> Array:
    """A lens spreads even a point over its neighbours. A pixel that does not warm them is the sensor's fault."""
    neighbours = cv2.dilate(warmth, _ring(1))
    beyond = cv2.medianBlur(warmth, 5)
    return np.where(neighbours - beyond < 0.2 * (warmth - beyond), neighbours, warmth)


def _ring(radius: int) -> Array:
    offsets = np.arange(-radius, radius + 1)
    return (np.abs(np.hypot(offsets, offsets[:, None]) - radius) < 0.5).astype(np.uint8)


def _peaks(warmth: Array) -> Array:
    """(N, 5) score, x, y, the ring's radius and the warmth on it, for every local maximum that stands out."""
    found = []
    for level in range(_LEVELS):
        if level:
            warmth = cv2.pyrDown(warmth)
        rings = [cv2.dilate(warmth, _ring(radius), borderType=cv2.BORDER_REPLICATE) for radius in _RING_RADII]
        surroundings = np.minimum.reduce(rings)
        ratio = (warmth - surroundings) / _clutter(warmth)
        is_peak = warmth >= cv2.dilate(warmth, np.ones((3, 3), np.uint8))
        y, x = np.nonzero(is_peak & (ratio > _EVEN_ODDS * (_MIN_SCORE / (1 - _MIN_SCORE)) ** 0.5))
        odds = (ratio[y, x] / _EVEN_ODDS) ** 2
        step = 2**level
        reach = np.full(len(x), (max(_RING_RADII) + 1) * step)
        found.append(np.column_stack([odds / (1 + odds), x * step, y * step, reach, surroundings[y, x]]))
    return np.concatenate(found)


def _clutter(warmth: Array) -> Array:
    """The usual contrast near each pixel. As a geometric mean, it is hardly raised by the spot itself."""
    side = 2 * max(_RING_RADII) + 1
    contrast = cv2.absdiff(warmth, cv2.blur(warmth, (side, side))) + _MIN_CLUTTER
    return cv2.exp(cv2.blur(cv2.log(contrast), (_CLUTTER_WINDOW, _CLUTTER_WINDOW)))


def _outline(warmth: Array, taken: Array, x: int, y: int, reach: int, surroundings: float) -> list[int] | None:
    """The box of the warm pixels that join a peak, which it marks as taken. None if a better spot has some."""
    if taken[y, x]:
        return None
    top, left = max(y - reach, 0), max(x - reach, 0)
    window = np.s_[top : y + reach + 1, left : x + reach + 1]
    near = max(1, reach // 10)
    peak = float(warmth[max(y - near, 0) : y + near + 1, max(x - near, 0) : x + near + 1].max())
    warm = warmth[window] > surroundings + 0.35 * (peak - surroundings)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(warm.astype(np.uint8))
    label = labels[y - top, x - left]
    spot = labels == label
    if not label or taken[window][spot].any():
        return None
    taken[window] |= spot
    box_left, box_top, width, height, _ = statistics[label].tolist()
    return [left + box_left, top + box_top, left + box_left + width, top + box_top + height]
