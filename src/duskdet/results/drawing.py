"""Pictures for people: both cameras side by side with their boxes, and registration overlays."""

from collections.abc import Sequence

import cv2
import numpy as np

from duskdet.ops import boxes, thermal
from duskdet.ops.preprocess import resize, scaled_size, stretch, warp
from duskdet.spec import ThermalRule
from duskdet.types import Array, Detections, Pair, size_of

Colour = tuple[int, int, int]
PALETTE: tuple[Colour, ...] = (
    (255, 190, 0), (0, 200, 255), (255, 90, 160), (110, 230, 90),
    (190, 140, 255), (255, 120, 60), (60, 240, 200), (240, 240, 240),
)  # fmt: skip
LONGEST_SIDE = 2048


def views(pair: Pair, longest: int = LONGEST_SIDE) -> tuple[list[Array], float]:
    """Each camera that is present as RGB in the visible image's frame, and the scale of those pictures."""
    scale = min(1.0, longest / max(pair.size))
    size = scaled_size(pair.size, scale)
    pictures = [] if pair.visible is None else [resize(pair.visible, size).copy()]
    if pair.infrared is not None:
        grey = thermal.scale_infrared(pair.infrared, ThermalRule(), pair.infrared_levels)
        rig = pair.infrared_to_visible
        grey = resize(grey, size) if rig is None else warp(grey, stretch(pair.size, size) @ rig, size)
        pictures.append(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB))
    return pictures, scale


def outline(picture: Array, found: Detections, colours: Sequence[Colour], points: bool = False) -> None:
    thickness = 1 + max(picture.shape[:2]) // 900
    for corners, centre, colour in zip(boxes.corners_of(found), found.centres, colours, strict=True):
        if points:
            cv2.circle(picture, (round(centre[0]), round(centre[1])), 4 * thickness, colour, thickness, cv2.LINE_AA)
        else:
            cv2.polylines(picture, [np.rint(corners).astype(np.int32)], True, colour, thickness, cv2.LINE_AA)


def draw(pair: Pair, found: Detections, points: bool = False) -> Array:
    """RGB: the visible picture, and to its right the infrared one."""
    pictures, scale = views(pair)
    found = found.moved((scale, scale))
    colours = [PALETTE[index % len(PALETTE)] for index in (found.class_id if found.track is None else found.track)]
    for picture in pictures:
        outline(picture, found, colours, points)
    # Captions would hide a crowded scene.
    for index in range(len(found) if len(found) <= 60 and not points else 0):
        name = found.classes[found.class_id[index]]
        text = f"{name} {found.score[index]:.2f}" if found.track is None else f"{name} {found.track[index]}"
        origin = round(max(found.xyxy[index, 0], 0)), round(max(found.xyxy[index, 1] - 3, 10))
        for colour, offset in (((0, 0, 0), 1), (colours[index], 0)):
            place = origin[0] + offset, origin[1] + offset
            cv2.putText(pictures[0], text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour, 1, cv2.LINE_AA)
    return np.hstack(pictures)


def overlay(pair: Pair) -> Array:
    """The infrared image's edges on the visible one. Where the rig is right, they follow its outlines."""
    (visible, infrared), _ = views(pair, 1280)
    assert pair.infrared is not None
    grey = cv2.GaussianBlur(infrared[..., 0], (0, 0), max(1, visible.shape[1] / size_of(pair.infrared)[0]))
    strong = (
        max(float(np.quantile(np.abs(cv2.Sobel(grey, cv2.CV_32F, 1, 0))[grey > 0], 0.95)), 10) if grey.any() else 10
    )
    seen = cv2.erode((infrared[..., 0] > 0).astype(np.uint8), np.ones((9, 9), np.uint8))
    visible[(cv2.Canny(grey, strong / 2, strong) > 0) & (seen > 0)] = (255, 40, 200)
    return visible
