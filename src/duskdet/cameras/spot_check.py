"""A check of one pair against a known rig, cheap enough for every frame. It raises doubts, and decides nothing."""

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
    visible = _directions(cv2.cvtColor(cv2.resize(pair.visible, size), cv2.COLOR_RGB2GRAY))
    return [_margin(visible, _directions(_infrared_under(rig, pair, size))) for rig in rigs]


def _infrared_under(rig: Array | None, pair: Pair, size: tuple[int, int]) -> Array:
    infrared = pair.infrared
    assert infrared is not None
    if infrared.dtype not in (np.uint8, np.uint16, np.float32):
        infrared = infrared.astype(np.float32)
    if rig is None:
        small = cv2.resize(infrared, size)
    else:
        route = translation(-0.5, -0.5) @ stretch(pair.size, size) @ rig @ translation(0.5, 0.5)
        small = cv2.warpPerspective(infrared, route, size, borderMode=cv2.BORDER_REPLICATE)
    return np.nan_to_num(small, posinf=0, neginf=0).clip(-1e9, 1e9) if small.dtype == np.float32 else small


def _directions(grey: Array) -> Array:
    """Row after row: towards 1 on upright edges, towards -1 on level ones, and 0 where there is none."""
    values = grey.astype(np.float32)
    across: Array = cv2.absdiff(values[1:-1, 2:], values[1:-1, :-2])
    down = cv2.absdiff(values[2:, 1:-1], values[:-2, 1:-1])
    strength: Array = across + down
    strength += 2 * cv2.mean(strength)[0] + 1e-9
    across -= down
    across /= strength
    return across.ravel()


def _margin(visible: Array, infrared: Array) -> float:
    rows = _NUDGE * (_WIDTH - 2)
    middle = infrared[rows:-rows]
    still, *nudged = (
        float(visible[rows + offset : rows + offset + len(middle)] @ middle)
        for offset in (0, _NUDGE, -_NUDGE, rows, -rows)
    )
    by_chance = (float(visible @ visible) * float(infrared @ infrared) / len(visible)) ** 0.5
    return (still - max(nudged)) / (by_chance + 1e-9)
