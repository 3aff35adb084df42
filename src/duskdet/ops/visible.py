"""Visible pixel values of any depth to 8 bits."""

import numpy as np

from duskdet.types import Array


def white_level(visible: Array) -> float:
    """The value that stands for white: the top of the smallest usual range that holds the image."""
    if visible.dtype == np.uint8:
        return 255
    top = float(np.max(visible, where=np.isfinite(visible), initial=0))
    if visible.dtype.kind == "f" and top <= 1.5:
        return 1
    return next((white for white in (255, 1023, 4095, 16383, 65535) if top <= white), top)


def scale_visible(visible: Array, white: float | None = None) -> Array:
    if visible.dtype == np.uint8:
        return visible
    scaled = np.nan_to_num(visible.astype(np.float32), posinf=0) * (255 / (white or white_level(visible)))
    return (scaled + 0.5).clip(0, 255).astype(np.uint8)
