"""What two pictures of one scene have in common: where edges run, whichever side is brighter."""

import cv2
import numpy as np

from duskdet.types import Array


def edge_field(grey: Array, valid: Array | None = None) -> Array:
    """(H, W, 2): the squared complex gradient at unit length. Squaring removes polarity."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.8)
    x, y = cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)
    xx, yy = x * x, y * y
    power = xx + yy
    usual = np.sort(power[::4, ::4] if valid is None else power[::4, ::4][valid[::4, ::4] > 0], axis=None)
    weight = 1 / (power + max(usual[len(usual) // 2] if len(usual) else 0, 4))
    if valid is None:
        valid = np.ones(grey.shape, np.uint8)
    # Eroding drops the false edges along the border of what was seen.
    inner = cv2.erode(valid, np.ones((5, 5), np.uint8), borderValue=(0,)).astype(np.float32)
    weight *= inner
    planes = [(xx - yy) * weight, 2 * x * y * weight]
    return cv2.merge([(plane - cv2.blur(plane, (15, 15))) * inner for plane in planes])


def peak_offset(before: float, peak: float, after: float) -> float:
    """Where a correlation truly peaks, from its best sample and the two beside it."""
    return float(np.clip((before - after) / (2 * (before - 2 * peak + after) - 1e-9), -1, 1))
