"""Which part of the sensor a radiometric JPEG's picture shows.

Cameras zoom the picture and keep the counts of the whole sensor. Their zoom tag may be absent, include the lens, or
say nothing of a shift, so the picture itself is looked for among the counts.
"""

import cv2
import numpy as np

from duskdet.ops import thermal
from duskdet.ops.edges import edge_field
from duskdet.ops.preprocess import resize, scaled_size, stretch, translation
from duskdet.spec import ThermalRule
from duskdet.types import Array, Size, size_of

Box = tuple[float, float, float, float]
"""Left, top, right and bottom in the sensor's pixels."""

_ZOOMS = 1.04 ** np.arange(-8, 55)
"""0.73 to 8.3. Below 1 the picture shows more than the sensor, as a photograph with an inset does."""
_COARSE, _QUICK, _FINE = 96, 160, 256
_SAME_VIEW, _MIN_MATCH = 0.7, 0.25
"""Correlations of edges."""


def shown_window(counts: Array, picture: Array) -> Box:
    """The whole sensor, unless a part of it matches the picture clearly better."""
    width, height = size_of(counts)
    whole = (0.0, 0.0, float(width), float(height))
    if min(width, height, *size_of(picture)) < 32:
        return whole
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) if picture.shape[2] == 3 else picture[..., 0]
    if _correlation(counts, _edges_at(grey, _QUICK)) >= _SAME_VIEW:
        return whole

    heat = thermal.scale_infrared(counts, ThermalRule())
    coarse, fine = (_edges_at(grey, side) for side in (_COARSE, _FINE))
    small = resize(heat, scaled_size((width, height), min(1, 4 * _COARSE / width)))
    guesses = (_match(small, coarse, _zoomed((0, 0, *size_of(small)), zoom), reach=_COARSE // 4) for zoom in _ZOOMS)
    left, top, right, bottom = np.multiply(max(guesses)[1], width / small.shape[1]).tolist()
    score, window = 0.0, (left, top, right, bottom)
    for step in (0.015, 0.004):
        score, window = max(_match(heat, fine, _zoomed(window, 1 + step * count), reach=6) for count in range(-2, 3))
    moved = np.abs(np.subtract(window, whole)).max() > max(1, 0.005 * width)
    return window if moved and score >= max(_MIN_MATCH, 1.2 * _correlation(counts, fine)) else whole


def cut_out(counts: Array, window: Box, size: Size) -> Array:
    """The counts behind each pixel of a picture of this size."""
    return resize(counts, size) if window == (0, 0, *size_of(counts)) else _resample(counts, window, size, margin=0)


def _edges_at(grey: Array, side: int) -> Array:
    return edge_field(resize(grey, scaled_size(size_of(grey), side / max(grey.shape))))


def _correlation(counts: Array, picture_edges: Array) -> float:
    """If the picture shows the whole sensor."""
    edges = edge_field(thermal.scale_infrared(resize(counts, size_of(picture_edges)), ThermalRule()))
    return float(np.vdot(edges, picture_edges) / (np.linalg.norm(edges) * np.linalg.norm(picture_edges) + 1e-9))


def _zoomed(window: Box, zoom: float) -> Box:
    left, top, right, bottom = window
    across, down = (right - left) * (1 - 1 / zoom) / 2, (bottom - top) * (1 - 1 / zoom) / 2
    return left + across, top + down, right - across, bottom - down


def _resample(image: Array, window: Box, size: Size, margin: int) -> Array:
    """The window at this size, with `margin` more pixels on every side."""
    left, top, right, bottom = window
    route = translation(margin, margin) @ np.diag([size[0] / (right - left), size[1] / (bottom - top), 1])
    route = route @ translation(-left, -top)
    if route[0, 0] < 0.7:
        smaller = scaled_size(size_of(image), route[0, 0])
        route, image = route @ stretch(smaller, size_of(image)), resize(image, smaller)
    route = translation(-0.5, -0.5) @ route @ translation(0.5, 0.5)
    canvas = size[0] + 2 * margin, size[1] + 2 * margin
    return cv2.warpAffine(image, route[:2], canvas, borderMode=cv2.BORDER_REPLICATE)


def _match(heat: Array, picture_edges: Array, window: Box, reach: int) -> tuple[float, Box]:
    """The best correlation within `reach` picture pixels of this window, and the window that gives it."""
    size = size_of(picture_edges)
    around = edge_field(_resample(heat, window, size, reach))
    _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(around, picture_edges, cv2.TM_CCORR_NORMED))
    left, top, right, bottom = window
    across, down = (x - reach) * (right - left) / size[0], (y - reach) * (bottom - top) / size[1]
    return score, (left + across, top + down, right + across, bottom + down)
