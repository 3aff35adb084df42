"""Geometry of horizontal and oriented boxes.

`xyxy` is left, top, right, bottom. `xywhr` is centre, width, height and the angle in radians by which the width axis
turns from +x towards +y. `corners` go round the box, starting along its width.
"""

from dataclasses import replace

import cv2
import numpy as np

from duskdet.types import Array, Detections, Window

EPSILON = 1e-7
_UNIT_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]], np.float32)


def area(xyxy: Array) -> Array:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def around(centres: Array, half_sides: Array | float) -> Array:
    return np.concatenate([centres - half_sides, centres + half_sides], axis=-1)


def clip(xyxy: Array, window: Window | tuple[float, ...]) -> Array:
    left, top, right, bottom = window
    low, high = np.array([[left, top, left, top], [right, bottom, right, bottom]], xyxy.dtype)
    return np.minimum(np.maximum(xyxy, low), high)


def inside(points: Array, window: Window | tuple[float, ...]) -> Array:
    x, y = points[..., 0], points[..., 1]
    return (x >= window[0]) & (y >= window[1]) & (x < window[2]) & (y < window[3])


def intersection(a: Array, b: Array) -> Array:
    """Shared area of horizontal boxes. Broadcasts, like `iou` and `ciou`."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: Array, b: Array) -> Array:
    shared = intersection(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, EPSILON)


def ciou(a: Array, b: Array) -> Array:
    """Complete IoU (Zheng et al. 2020): IoU less the distance of the centres and the difference in shape."""
    overlap = iou(a, b)
    hull = np.maximum(a[..., 2:], b[..., 2:]) - np.minimum(a[..., :2], b[..., :2])
    apart = (a[..., :2] + a[..., 2:] - b[..., :2] - b[..., 2:]) / 2
    slant_a, slant_b = (np.arctan2(box[..., 2] - box[..., 0], box[..., 3] - box[..., 1]) for box in (a, b))
    shape = 4 / np.pi**2 * (slant_a - slant_b) ** 2
    distance = (apart**2).sum(-1) / ((hull**2).sum(-1) + EPSILON)
    return overlap - distance - shape**2 / (1 - overlap + shape + EPSILON)


def envelope(corners: Array) -> Array:
    return np.concatenate([corners.min(-2), corners.max(-2)], axis=-1)


def corners_of_xyxy(xyxy: Array) -> Array:
    return xyxy[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def corners_of(boxes: Detections) -> Array:
    return corners_of_xyxy(boxes.xyxy) if boxes.corners is None else boxes.corners


def corners_of_xywhr(xywhr: Array) -> Array:
    cos, sin = np.cos(xywhr[:, 4:]), np.sin(xywhr[:, 4:])
    along, across = _UNIT_CORNERS[:, 0] * xywhr[:, 2:3], _UNIT_CORNERS[:, 1] * xywhr[:, 3:4]
    return np.stack([along * cos - across * sin, along * sin + across * cos], axis=-1) + xywhr[:, None, :2]


def xywhr_of_corners(corners: Array) -> Array:
    """The inverse of `corners_of_xywhr`."""
    along, across = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 1]
    angle = np.arctan2(along[:, 1], along[:, 0])
    return np.column_stack([corners.mean(1), np.hypot(*along.T), np.hypot(*across.T), angle])


def enclosing_rectangles(quadrilaterals: Array) -> Array:
    """The smallest rectangle around each set of four points, which may come in any order."""
    rectangles = [cv2.boxPoints(cv2.minAreaRect(points)) for points in quadrilaterals.astype(np.float32)]
    return np.array(rectangles, np.float32).reshape(-1, 4, 2)


def _cross(a: Array, b: Array) -> Array:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _signed_area(corners: Array) -> Array:
    centred = corners - corners[:, :1]
    return _cross(centred, np.roll(centred, -1, axis=1)).sum(1) / 2


def _boundary_inside(a: Array, b: Array) -> Array:
    """Green's integral along the parts of a's edges that lie inside b. Both wind positively."""
    step, wall = np.roll(a, -1, axis=1) - a, (np.roll(b, -1, axis=1) - b)[:, None]
    depth = _cross(wall, a[:, :, None] - b[:, None])
    rate = _cross(wall, step[:, :, None])
    crossing = -depth / np.where(rate == 0, 1, rate)
    enter = np.where(rate > 0, crossing, 0).max(2).clip(0, 1)
    leave = np.where(rate < 0, crossing, np.where((rate == 0) & (depth <= 0), 0, 1)).min(2).clip(0, 1)
    return (np.maximum(leave - enter, 0) * _cross(a, step)).sum(1) / 2


def oriented_intersection(a: Array, b: Array) -> Array:
    """Shared area of the convex quadrilaterals a[i] and b[i]."""
    origin = b.mean(1, keepdims=True, dtype=np.float64)
    # Shrinking one by a hair leaves no edge lying exactly on another, which would be counted twice or never.
    a, b = a - origin, (b - origin) * (1 - 1.3e-8)
    a, b = (np.where(_signed_area(quad)[:, None, None] < 0, quad[:, ::-1], quad) for quad in (a, b))
    return np.maximum(_boundary_inside(a, b) + _boundary_inside(b, a), 0)


def touching(a: Array, b: Array) -> tuple[Array, Array]:
    """Indices of every pair of horizontal boxes that overlap, found in blocks to bound the memory."""
    block = 256
    if len(a) <= block:
        rows, columns = np.nonzero(intersection(a[:, None], b[None]))
        return rows, columns
    order = np.argsort(a[:, 1])
    found = []
    for start in range(0, len(a), block):
        band = order[start : start + block]
        near = np.flatnonzero((b[:, 3] > a[band, 1].min()) & (b[:, 1] < a[band, 3].max()))
        rows, columns = touching(a[band], b[near])
        found.append((band[rows], near[columns]))
    return np.concatenate([rows for rows, _ in found]), np.concatenate([columns for _, columns in found])


def overlaps(a: Detections, b: Detections) -> Array:
    """IoU of a[i] with b[i]. Where b[i] is an ignored label, the share of a[i] that lies in it, as COCO has it."""
    if a.corners is None and b.corners is None:
        first, second = a.xyxy.astype(np.float64), b.xyxy.astype(np.float64)
        shared, own, other = intersection(first, second), area(first), area(second)
    else:
        first, second = corners_of(a).astype(np.float64), corners_of(b).astype(np.float64)
        shared, own, other = oriented_intersection(first, second), abs(_signed_area(first)), abs(_signed_area(second))
    return shared / np.maximum(np.where(b.required, own + other - shared, own), EPSILON)


def project(points: Array, homography: Array) -> Array:
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return mapped[..., :2] / mapped[..., 2:]


def projected(boxes: Detections, homography: Array) -> Detections:
    """Boxes carried into the other camera's pixels."""
    corners = project(corners_of(boxes), homography).astype(np.float32)
    # The middles of the sides bound the object more tightly than the turned corners do.
    outline = corners if boxes.corners is not None else (corners + np.roll(corners, 1, axis=1)) / 2
    return replace(boxes, xyxy=envelope(outline), corners=None if boxes.corners is None else corners)
