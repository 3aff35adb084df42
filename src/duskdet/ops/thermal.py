"""Pixel values to the 8 bits that a network sees, and telling a dead camera from a quiet scene."""

import cv2
import numpy as np

from duskdet.spec import ThermalRule
from duskdet.types import Array

_NOISE_SPREADS = 24
"""The spread is at least this many times the noise, so that a flat scene stays flat."""
_MIN_COUNTS = 12
_BYTE_VALUES = np.arange(256, dtype=np.float32)


def _sample_step(pixels: Array) -> int:
    return max(1, int((pixels.shape[0] * pixels.shape[1] / 3000) ** 0.5))


def measure(infrared: Array) -> tuple[float, float]:
    """Median and spread (2nd to 98th percentile) from a grid of pixels. A few hot or dead ones move neither."""
    step = _sample_step(infrared)
    values = infrared[::step, ::step].astype(np.float32)
    beside = infrared[::step, 1::step]
    noise = np.sort(np.abs(values[:, : beside.shape[1]] - beside), axis=None)
    values = np.sort(values, axis=None)
    least = float(_MIN_COUNTS)
    if infrared.dtype.kind == "f":
        values, noise = values[np.isfinite(values)], noise[np.isfinite(noise)]
        least = 1e-4 * float(np.abs(values).mean() if len(values) else 0) + 1e-12
    if not len(values):
        return 0.0, 1.0
    count = len(values)
    # The mean of the smaller steps, unlike their median, does not jump with the rounding of the values.
    quiet = noise[: max(1, len(noise) * 3 // 4)]
    grain = 1.4 * float(quiet.sum()) / max(len(quiet), 1)
    spread = max(float(values[count * 49 // 50] - values[count // 50]), _NOISE_SPREADS * grain, least)
    return float(values[count // 2]), spread


def scale_infrared(infrared: Array, rule: ThermalRule, levels: tuple[float, float] | None = None) -> Array:
    """8 bits from counts, degrees or a picture alike. 0 means no data."""
    eight_bit = infrared.dtype == np.uint8
    if eight_bit and rule.keep_8bit:
        return infrared
    median, spread = levels or measure(infrared)
    values = _BYTE_VALUES if eight_bit else infrared.astype(np.float32)
    scaled = np.arcsinh((values - median) * (2 / spread)) * rule.gain + (rule.level + 0.5)
    scaled = np.minimum(np.maximum(scaled, 1), 255)
    if infrared.dtype.kind == "f":
        scaled[~np.isfinite(values)] = 0
    elif levels:
        # On a map, 0 is the usual filling of areas that were not flown.
        scaled[values == 0] = 0
    return cv2.LUT(infrared, scaled.astype(np.uint8)) if eight_bit else scaled.astype(np.uint8)


def fault(pixels: Array) -> str | None:
    """'black', 'saturated' or 'blank' if the whole image shows nothing. One small target makes it a picture."""
    step = 4 * _sample_step(pixels)
    # The coarse look clears nearly every image in microseconds.
    return _fault(pixels) if _fault(pixels[::step, ::step]) else None


def _fault(pixels: Array) -> str | None:
    if pixels.dtype.kind == "f":
        pixels = pixels[np.isfinite(pixels)]
        return "blank" if not pixels.size or pixels.min() == pixels.max() else None
    low, high = int(pixels.min()), int(pixels.max())
    if high <= 8:
        return "black"
    if low >= np.iinfo(pixels.dtype).max - 8:
        return "saturated"
    return "blank" if high - low <= 1 else None
