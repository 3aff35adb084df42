"""A check of one pair against a known rig, cheap enough for every frame. It only flags a mismatch."""

import cv2
import numpy as np

from duskdet.ops.preprocess import stretch, translation
from duskdet.types import Array, Pair

CONFIRMED, CONTRADICTED = 2.0, -3.0
_WIDTH, _NUDGE = 128, 2
"""The nudge is 1.6% of the width: a little more than what counts as aligned."""


def margins(pair: Pair, rigs: list[Array | None]) -> list[float]:
    """For each rig, how much better the edges agree under it than after a nudge to any side, as a z-score.

    None stands for images that share their pixels.
    """
    assert pair.visible is not None and pair.infrared is not None
    width, height = pair.size
    size = _WIDTH, min(max(round(_WIDTH * height / width), 16), 4 * _WIDTH)
    # Green stands for grey, and is far cheaper.
    planes = np.empty((1 + len(rigs), size[1], size[0]), np.float32)
    planes[0] = _nearest(pair.visible, size)[..., 1]
    for plane, rig in zip(planes[1:], rigs, strict=True):
        plane[:] = _infrared_under(rig, pair, size)
    visible, *infrared = _directions(planes.reshape(len(planes), -1))
    return [_margin(visible, each) for each in infrared]


def _nearest(pixels: Array, size: tuple[int, int]) -> Array:
    """At a whole step, as for 640x480, this needs no copy."""
    step = pixels.shape[1] // size[0]
    if pixels.shape[:2] == (step * size[1], step * size[0]):
        return pixels[::step, ::step]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST)


def _infrared_under(rig: Array | None, pair: Pair, size: tuple[int, int]) -> Array:
    infrared = pair.infrared
    assert infrared is not None
    if infrared.dtype not in (np.uint8, np.uint16, np.float32):
        infrared = infrared.astype(np.float32)
    if rig is None:
        small = _nearest(infrared, size)
    else:
        route = translation(-0.5, -0.5) @ stretch(pair.size, size) @ rig @ translation(0.5, 0.5)
        small = cv2.warpPerspective(infrared, route, size, borderMode=cv2.BORDER_REPLICATE)
    return np.nan_to_num(small, posinf=0, neginf=0).clip(-1e9, 1e9) if small.dtype == np.float32 else small


def _directions(planes: Array) -> Array:
    """For images that each lie in one row: towards 1 on upright edges, towards -1 on level ones, and else 0."""
    across: Array = cv2.absdiff(planes[:, _WIDTH + 1 : 1 - _WIDTH], planes[:, _WIDTH - 1 : -1 - _WIDTH])
    down = cv2.absdiff(planes[:, 2 * _WIDTH :], planes[:, : -2 * _WIDTH])
    strength: Array = across + down
    for row in strength:
        row += 2 * cv2.mean(row[None])[0] + 1e-9
    across -= down
    across /= strength
    # Where one row ends and the next begins, both cameras would show the same false edge.
    across[:, ::_WIDTH] = across[:, _WIDTH - 1 :: _WIDTH] = 0
    return across


def _margin(visible: Array, infrared: Array) -> float:
    rows = _NUDGE * _WIDTH
    middle = infrared[rows:-rows]
    still, *nudged = (
        float(visible[rows + offset : rows + offset + len(middle)] @ middle)
        for offset in (0, _NUDGE, -_NUDGE, rows, -rows)
    )
    by_chance = (float(visible @ visible) * float(infrared @ infrared) / len(visible)) ** 0.5
    return (still - max(nudged)) / (by_chance + 1e-9)
