"""Which part of the sensor a radiometric JPEG's picture shows.

Cameras zoom the picture and keep the counts of the whole sensor. Their zoom tag may be absent, include the lens, or
say nothing of a shift, so the picture itself is looked for among the counts.
"""

import cv2
import numpy as np

from duskdet.ops import thermal
from duskdet.ops.edges import edge_field, peak_offset
from duskdet.ops.preprocess import resize, scaled_size, stretch, translation
from duskdet.spec import ThermalRule
from duskdet.types import Array, Size, size_of

Box = tuple[float, float, float, float]
"""Left, top, right and bottom in the sensor's pixels."""

_ZOOMS = 1.04 ** np.arange(-8, 55)
"""0.73 to 8.3. Below 1 the picture shows more than the sensor, as a photograph with an inset does."""
_COARSE, _QUICK, _FINE = 96, 160, 256
_REACH = 8
"""At `_QUICK`. On a moving drone the picture is a frame later than the counts, and shifted by that."""
_SAME_ZOOM, _NEAR_ZOOM, _MIN_MATCH = 0.7, 0.35, 0.25
"""Correlations of edges."""


def shown_window(counts: Array, picture: Array) -> Box:
    """The whole sensor, unless a part of it matches the picture clearly better."""
    width, height = size_of(counts)
    whole = (0.0, 0.0, float(width), float(height))
    if min(width, height, *size_of(picture)) < 32:
        return whole
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) if picture.shape[2] == 3 else picture[..., 0]
    edges = _edges_at(grey, _QUICK)
    heat = thermal.scale_infrared(resize(counts, size_of(edges)), ThermalRule())
    score, window = _match(heat, edges, (0, 0, *size_of(heat)), _REACH)
    if _NEAR_ZOOM <= score < _SAME_ZOOM:
        zoomed = [_match(heat, edges, _zoomed(window, zoom), reach=2) for zoom in (0.97, 1.03)]
        is_unzoomed = score > max(zoomed)[0]
    else:
        is_unzoomed = score >= _SAME_ZOOM
    window = _scaled(window, size_of(heat), (width, height))
    if not is_unzoomed:
        found_score, found = _search(counts, grey)
        if found_score >= _MIN_MATCH:
            window = found
        elif score < _NEAR_ZOOM:
            window = whole
    moved = np.abs(np.subtract(window, whole)).max() > max(1, 0.003 * width)
    return window if moved else whole


def _search(counts: Array, grey: Array) -> tuple[float, Box]:
    """The best window at any zoom, and how well it matches."""
    heat = thermal.scale_infrared(counts, ThermalRule())
    coarse, fine = (_edges_at(grey, side) for side in (_COARSE, _FINE))
    small = resize(heat, scaled_size(size_of(heat), min(1, 4 * _COARSE / heat.shape[1])))
    guesses = (_match(small, coarse, _zoomed((0, 0, *size_of(small)), zoom), reach=_COARSE // 4) for zoom in _ZOOMS)
    score, window = 0.0, _scaled(max(guesses)[1], size_of(small), size_of(heat))
    for step in (0.015, 0.004):
        score, window = max(_match(heat, fine, _zoomed(window, 1 + step * count), reach=6) for count in range(-2, 3))
    return score, window


def cut_out(counts: Array, window: Box, size: Size) -> Array:
    """The counts behind each pixel of a picture of this size."""
    return resize(counts, size) if window == (0, 0, *size_of(counts)) else _resample(counts, window, size, margin=0)


def _edges_at(grey: Array, side: int) -> Array:
    return edge_field(resize(grey, scaled_size(size_of(grey), side / max(grey.shape))))


def _scaled(window: Box, source: Size, target: Size) -> Box:
    left, top, right, bottom = (np.array(window) * np.tile(np.divide(target, source), 2)).tolist()
    return left, top, right, bottom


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
    surface = cv2.matchTemplate(around, picture_edges, cv2.TM_CCORR_NORMED)
    _, score, _, (column, row) = cv2.minMaxLoc(surface)
    x, y = float(column), float(row)
    if 0 < column < 2 * reach and 0 < row < 2 * reach:
        x += peak_offset(*surface[row, column - 1 : column + 2])
        y += peak_offset(*surface[row - 1 : row + 2, column])
    left, top, right, bottom = window
    across, down = (x - reach) * (right - left) / size[0], (y - reach) * (bottom - top) / size[1]
    return score, (left + across, top + down, right + across, bottom + down)
