"""Reflected light of any depth, visible or near-infrared, to 8 bits."""

import cv2
import numpy as np

from duskdet.ops.thermal import sample_step
from duskdet.types import Array

WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)
"""Of 8, 10, 12, 14 and 16 bits."""
_MAX_REFLECTANCE = 1.5
"""Glints and calibration errors lift a reflectance above 1."""
_GLINT_SHARE = 0.02
_OUTLIER_SHARE, _OUTLIER_PIXELS = 0.0005, 64


def white_level(visible: Array) -> float:
    """The value that stands for white: the top of the smallest usual range that holds the image.

    A few outlying pixels decide nothing, and neither do those at the limit of their type, which are fill or faults.
    """
    if visible.dtype == np.uint8:
        return 255
    limit = np.inf if visible.dtype.kind == "f" else np.iinfo(visible.dtype).max
    ordinary = visible < limit
    count = np.count_nonzero(ordinary)
    bands = np.atleast_3d(visible).shape[2]
    outliers = int(max(count * _OUTLIER_SHARE, min(_OUTLIER_PIXELS * bands, count / 50)))

    def above(level: float) -> int:
        return int(np.count_nonzero((visible > level) & ordinary))

    if visible.dtype.kind == "f" and above(_MAX_REFLECTANCE) <= max(outliers, count * _GLINT_SHARE):
        return 1
    for white in WHITE_LEVELS:
        if above(white) <= outliers:
            return white
    return float(np.partition(visible[ordinary], count - outliers - 1)[count - outliers - 1])


def scale_reflectance(pixels: Array, white: float) -> Array:
    """Linearly from 0 to `white`. No data becomes 0."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == np.uint16:
        return cv2.convertScaleAbs(pixels, alpha=255 / white).reshape(pixels.shape)
    scaled = np.nan_to_num(pixels.astype(np.float32), posinf=0).clip(0, white) * (255 / white)
    return (scaled + 0.5).astype(np.uint8)


def is_reflectance(infrared: Array, visible_white: float | None = None) -> bool:
    """Whether a band of more than 8 bits is near-infrared light, and not heat.

    Shadows take reflected light close to 0, whereas counts and kelvins stand on a high pedestal. Degrees Celsius
    do not, but they stay below 100. `visible_white` is that of the visible bands of the same file.
    """
    step = sample_step(infrared)
    values = infrared[::step, ::step]
    values = np.sort(values[np.isfinite(values) & (values != 0)])
    if not len(values):
        return False
    low, high = float(values[len(values) // 50]), float(values[len(values) * 49 // 50])
    if low < -0.1 * high or _MAX_REFLECTANCE < high < 100:
        return False
    shares_their_range = visible_white == white_level(values[:, None])
    return low < (0.85 if shares_their_range else 0.6) * high
