"""Points that can be recognised in a photo, and the ones that two photos share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from duskdet.ops.preprocess import resize, scaled_size
from duskdet.types import Array, Size, size_of

_WORKING_PIXELS = 240 * 192
"""SIFT doubles the picture first. Finer detail than that is mostly noise in a thermal photo, and matches worse."""
_BLUR = 0.9
_MAX_FEATURES = 700
_MAX_MATCHES = 80
_MIN_MATCHES = 10
_RATIO = 0.92
"""A match must be this much nearer than the next best."""
_TOLERANCE = 0.006
"""Of the picture's diagonal. Leaves room for uneven ground and for distortion."""


@dataclass(frozen=True, eq=False)
class Features:
    pixels: Array
    """(N, 2) float32."""
    descriptors: Array
    """(N, 128) uint8."""

    def to_bytes(self) -> bytes:
        return self.pixels.astype("<f4").tobytes() + self.descriptors.tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        count = len(stored) // (8 + 128)
        pixels = np.frombuffer(stored, "<f4", 2 * count).reshape(count, 2).copy()
        return cls(pixels, np.frombuffer(stored, np.uint8, offset=8 * count).reshape(count, 128))


def detail_of(grey: Array) -> Array:
    """A picture of any size and unit at the working size, without broad shading such as a lens's dark corners."""
    working_size = scaled_size(size_of(grey), min(1, (_WORKING_PIXELS / grey.size) ** 0.5))
    small = resize(grey.astype(np.float32), working_size)
    small[~np.isfinite(small)] = np.median(small[np.isfinite(small)]) if np.isfinite(small).any() else 0
    return small - cv2.blur(small, (21, 21))


def sensor_pattern(details: Sequence[Array]) -> Array | None:
    """What photos of different places have in common. Over snow or a crop, a thermal sensor's is most of the detail.

    It is weighted by how well two halves of the sample agree on it, so that no scene is mistaken for it.
    """
    if len(details) < 8:
        return None
    first, second = np.median(details[::2], axis=0), np.median(details[1::2], axis=0)
    pattern = (first + second) / 2
    reliability = float((first * second).mean() / ((pattern**2).mean() + 1e-12))
    return pattern * reliability if reliability > 0.3 else None


def find_features(detail: Array, size: Size) -> Features:
    """From `detail_of` a picture, in the pixels of `size`."""
    sift = cv2.SIFT.create(_MAX_FEATURES, 3, 0.02, 10, 1.6, cv2.CV_8U, True)
    keypoints, descriptors = sift.detectAndCompute(_texture(detail), None)
    if not keypoints:
        return Features.from_bytes(b"")
    pixels = (np.array([point.pt for point in keypoints]) + 0.5) * size / size_of(detail)
    return Features(pixels.astype(np.float32), descriptors)


def _texture(detail: Array) -> Array:
    """Eight bits at an even contrast, without the stripes of a thermal sensor."""
    limit = 2 * float(np.abs(detail).mean()) + 1e-9
    for axis in (0, 1):
        detail = detail - np.clip(detail, -limit, limit).mean(axis, keepdims=True)
    detail = cv2.GaussianBlur(detail, (0, 0), _BLUR)
    contrast = cv2.blur(np.abs(detail), (41, 41)) + 0.1 * limit
    return np.clip(128 + 30 * detail / contrast, 0, 255).astype(np.uint8)


def match(first: Features, second: Features, moved: bool) -> Array:
    """(N, 2) indexes of the features that show the same ground; none if too few agree.

    If the camera `moved`, whatever stayed on the same pixel belongs to the sensor, the lens or a caption.
    """
    nothing = np.zeros((0, 2), np.int32)
    if min(len(first.pixels), len(second.pixels)) < _MIN_MATCHES:
        return nothing
    matches = _mutually_nearest(first.descriptors, second.descriptors)
    tolerance = _TOLERANCE * float(np.hypot(*np.ptp(second.pixels, axis=0)))
    if moved:
        travel = np.linalg.norm(first.pixels[matches[:, 0]] - second.pixels[matches[:, 1]], axis=1)
        matches = matches[travel > tolerance]
    # SIFT gives a point twice if it has two main directions.
    _, once = np.unique(first.pixels[matches[:, 0], 0], return_index=True)
    matches = matches[np.sort(once)]
    if len(matches) < _MIN_MATCHES:
        return nothing
    agrees = _on_one_plane(first.pixels[matches[:, 0]], second.pixels[matches[:, 1]], tolerance)
    return matches[agrees][:_MAX_MATCHES].astype(np.int32) if agrees.sum() >= _MIN_MATCHES else nothing


def _on_one_plane(source: Array, target: Array, tolerance: float) -> Array:
    """A mask. A similarity comes first, as two points fix it, and so it is found even if few matches are right."""
    nothing = np.zeros(len(source), bool)
    _, roughly = cv2.estimateAffinePartial2D(source, target, None, cv2.RANSAC, 4 * tolerance, 600, 0.99, 0)
    if roughly is None or roughly.sum() < _MIN_MATCHES:
        return nothing
    near = roughly[:, 0] > 0
    homography, _ = cv2.findHomography(source[near], target[near], cv2.USAC_FAST, tolerance, maxIters=200)
    if homography is None:
        return nothing
    agrees = np.linalg.norm(cv2.perspectiveTransform(source[None], homography)[0] - target, axis=1) < tolerance
    return agrees if agrees.any() and _is_plausible(homography, source[agrees]) else nothing


def _mutually_nearest(first: Array, second: Array) -> Array:
    """Most distinct first."""
    similarity = _unit(first) @ _unit(second).T
    rows = np.arange(len(first))
    nearest = similarity.argmax(1)
    best = similarity[rows, nearest]
    mutual = best >= similarity.max(0)[nearest]
    similarity[rows, nearest] = 0
    ratio = np.sqrt(np.maximum(1 - best, 0) / np.maximum(1 - similarity.max(1), 1e-6))
    kept = np.flatnonzero(mutual & (ratio < _RATIO))
    kept = kept[np.argsort(ratio[kept], kind="stable")]
    return np.column_stack([kept, nearest[kept]])


def _unit(descriptors: Array) -> Array:
    """RootSIFT (Arandjelović and Zisserman, 2012)."""
    values = descriptors.astype(np.float32)
    return np.sqrt(values / np.maximum(values.sum(1, keepdims=True), 1))


def _is_plausible(homography: Array, points: Array) -> bool:
    """Chance agreements mirror the ground or squeeze it."""
    depth = points @ homography[2, :2] + homography[2, 2]
    area_ratio = np.linalg.det(homography) / depth**3
    return bool(area_ratio.min() > 0.03 and area_ratio.max() < 30)
