"""From the ways in which tools store a box to the coordinates of a `Label`."""

import math
from collections.abc import Sequence

_RECTANGLE_TOLERANCE = 0.02
"""Of the diagonal. Corners are often rounded."""


def from_corner_and_size(left: float, top: float, width: float, height: float) -> list[float]:
    return [left, top, left + width, top + height]


def from_centre_and_size(x: float, y: float, width: float, height: float) -> list[float]:
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def envelope(outline: Sequence[float]) -> list[float]:
    """The upright box around x1, y1, x2, y2, ..."""
    if len(outline) == 4 and outline[0] <= outline[2] and outline[1] <= outline[3]:
        return list(outline)
    xs, ys = outline[0::2], outline[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def around_joints(joints: list[float]) -> list[float]:
    """A pose stands for the box around its joints. One of a single joint is a point."""
    return joints if len(joints) == 2 else envelope(joints)


def corners(box: Sequence[float]) -> list[float]:
    left, top, right, bottom = box
    return [left, top, right, top, right, bottom, left, bottom]


def turned(box: Sequence[float], radians: float, pivot: Sequence[float] | None = None) -> list[float]:
    """The corners of a box that is turned clockwise, as displayed, about `pivot` or else about its centre."""
    left, top, right, bottom = box
    pivot_x, pivot_y = pivot or centre(box)
    cos, sin = math.cos(radians), math.sin(radians)
    outline = []
    for x, y in ((left, top), (right, top), (right, bottom), (left, bottom)):
        across, down = x - pivot_x, y - pivot_y
        outline += [pivot_x + across * cos - down * sin, pivot_y + across * sin + down * cos]
    return outline


def turned_by_degrees(box: Sequence[float], degrees: float, pivot: Sequence[float] | None = None) -> list[float]:
    """For tools in which every box has an angle: one that was never turned stays an upright box."""
    return turned(box, math.radians(degrees), pivot) if degrees % 360 else list(box)


def is_rectangle(outline: Sequence[float]) -> bool:
    """Whether these are four corners whose diagonals are equally long and halve each other."""
    if len(outline) != 8:
        return False
    a, b, c, d = (complex(x, y) for x, y in zip(outline[0::2], outline[1::2], strict=True))
    diagonal = abs(c - a)
    is_rounded_to_pixels = all(value == round(value) for value in outline)
    tolerance = _RECTANGLE_TOLERANCE * diagonal + (1.5 if is_rounded_to_pixels else 0.05)
    return abs(diagonal - abs(d - b)) <= tolerance and abs((a + c) - (b + d)) <= tolerance


def is_upright(outline: Sequence[float]) -> bool:
    """Whether a rectangle's first side runs along a row or a column."""
    return min(abs(outline[2] - outline[0]), abs(outline[3] - outline[1])) < 1e-3


def without_closing_point(outline: list[float]) -> list[float]:
    return outline[:-2] if len(outline) > 2 and outline[:2] == outline[-2:] else outline


def points(values: Sequence[float]) -> list[list[float]]:
    """x1, y1, x2, y2, ... in twos."""
    return [[x, y] for x, y in zip(values[0::2], values[1::2], strict=True)]


def centre(box: Sequence[float]) -> list[float]:
    left, top, right, bottom = box
    return [(left + right) / 2, (top + bottom) / 2]
