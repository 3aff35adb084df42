"""The frames of the drawn video: both cameras with their tracks, and the lines and zones with their counts."""

from dataclasses import replace

import cv2
import numpy as np

from duskdet.results import drawing
from duskdet.tracking.streams import Step
from duskdet.tracking.totals import LineTotal, ZoneTotal
from duskdet.types import Array

_LINE_COLOUR, _ZONE_COLOUR = (255, 60, 60), (80, 255, 160)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw(step: Step, lines: list[LineTotal], zones: list[ZoneTotal], points: bool) -> Array:
    """RGB. A camera that is away keeps its panel, which is black."""
    pair, cameras = step.pair, step.rig.sources
    assert pair is not None
    width, height = pair.size
    if pair.visible is None and "visible" in cameras:
        pair = replace(pair, visible=np.zeros((height, width, 3), np.uint8), infrared_to_visible=None)
    picture = drawing.draw(pair, step.found, points)
    if pair.infrared is None and "infrared" in cameras:
        picture = np.hstack([picture, np.zeros_like(picture)])
    for panel in np.hsplit(picture, len(cameras)):
        scale = panel.shape[1] / width
        for line, line_total in zip(step.rig.lines, lines, strict=True):
            _draw_line(panel, np.array(line) * scale, line_total)
        for zone, zone_total in zip(step.rig.zones, zones, strict=True):
            _draw_zone(panel, np.array(zone) * scale, zone_total)
    return picture


def _draw_line(panel: Array, ends: Array, total: LineTotal) -> None:
    """An arrow from its start, with each direction's count on the side that it leads to."""
    start, end = np.rint(ends).astype(int).tolist()
    length = max(float(np.linalg.norm(ends[1] - ends[0])), 1)
    cv2.arrowedLine(panel, start, end, _LINE_COLOUR, _thickness(panel), cv2.LINE_AA, tipLength=10 / length)
    along_x, along_y = (ends[1] - ends[0]) / length
    to_right = np.array([-along_y * 42, along_x * 12]) * _thickness(panel)
    _caption(panel, f"left {total['left']}", ends.mean(0) - to_right, _LINE_COLOUR)
    _caption(panel, f"right {total['right']}", ends.mean(0) + to_right, _LINE_COLOUR)


def _draw_zone(panel: Array, corners: Array, total: ZoneTotal) -> None:
    cv2.polylines(panel, [np.rint(corners).astype(np.int32)], True, _ZONE_COLOUR, _thickness(panel), cv2.LINE_AA)
    above = np.array([corners[:, 0].mean(), corners[:, 1].min() - 11 * _thickness(panel)])
    _caption(panel, f"zone {total['zone']}: {total['inside']} inside, {total['entered']} entered", above, _ZONE_COLOUR)


def _thickness(panel: Array) -> int:
    return 1 + max(panel.shape[:2]) // 900


def _caption(panel: Array, text: str, centre: Array, colour: drawing.Colour) -> None:
    """On black, and moved inside the panel."""
    thickness = _thickness(panel)
    (width, height), _ = cv2.getTextSize(text, _FONT, 0.45 * thickness, thickness)
    left = round(max(min(centre[0] - width / 2, panel.shape[1] - width - 2), 2))
    bottom = round(max(min(centre[1] + height / 2, panel.shape[0] - 5), height + 2))
    cv2.rectangle(panel, (left - 2, bottom - height - 2), (left + width + 2, bottom + 4), (0, 0, 0), cv2.FILLED)
    cv2.putText(panel, text, (left, bottom), _FONT, 0.45 * thickness, colour, thickness, cv2.LINE_AA)
