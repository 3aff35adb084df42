"""Infrared values to the 8 bits that a network sees, and telling a dead camera from a quiet scene."""

import cv2
import numpy as np

from duskdet.spec import ThermalRule
from duskdet.types import Array

SAMPLED_PIXELS = 3000
NOISE_SPREADS = 24
"""The spread is at least this many times the noise, so that a flat scene stays flat."""
MIN_COUNTS = 12
_BYTE_VALUES = np.arange(256, dtype=np.float32)
_MIN_PIXELS_FOR_TABLE = 1 << 16
DARK = 8
_JPEG_RIPPLE = 2


def sample_step(pixels: Array) -> int:
    return max(1, int((pixels.shape[0] * pixels.shape[1] / SAMPLED_PIXELS) ** 0.5))


def measure(infrared: Array, zero_is_missing: bool = False) -> tuple[float, float]:
    """Median and spread (2nd to 98th percentile) from a grid of pixels.

    A few hot or dead pixels move neither. Nor does the filling of parts that the camera did not see.
    """
    step = sample_step(infrared)
    grid = infrared[::step, ::step].astype(np.float32)
    if zero_is_missing:
        grid[grid == 0] = np.nan
    values = _sorted_numbers(grid)
    if len(values) and (filling := _filling(grid, values, infrared.dtype)) is not None:
        grid[filling] = np.nan
        values = _sorted_numbers(grid)
    if not (count := len(values)):
        return 0.0, 1.0
    median = float(values[count // 2])

    beside = infrared[::step, 1::step]
    noise = _sorted_numbers(np.abs(grid[:, : beside.shape[1]] - beside))
    # The mean of the smaller steps, unlike their median, does not jump with the rounding of the values.
    quiet = noise[: max(1, len(noise) * 3 // 4)]
    grain = 1.4 * float(quiet.sum()) / max(len(quiet), 1)
    min_spread = 1e-4 * abs(median) + 1e-12 if infrared.dtype.kind == "f" else MIN_COUNTS
    return median, max(float(values[count * 49 // 50] - values[count // 50]), NOISE_SPREADS * grain, min_spread)


def _sorted_numbers(grid: Array) -> Array:
    values = np.sort(grid, axis=None)
    if len(values) and -np.inf < values[0] <= values[-1] < np.inf:
        return values
    return values[np.isfinite(values)]


def _filling(grid: Array, values: Array, dtype: np.dtype[np.generic]) -> Array | None:
    """Where the grid holds no measurement, though the file does not say so. `values` are its numbers, sorted."""
    ripple = _JPEG_RIPPLE if dtype == np.uint8 else 0
    edge = len(values) // 100
    for end, inward in ((values[0], values[edge]), (values[-1], values[-1 - edge])):
        if abs(inward - end) > ripple:
            continue
        at_end = np.abs(grid - end) <= ripple
        if dtype != np.uint8 and _is_far_off(float(end), values):
            return at_end
        black_or_white = abs(end) <= ripple or (dtype == np.uint8 and end >= 255 - ripple)
        if black_or_white and (bars := _bars(at_end)) is not None:
            return bars
    return None


def _is_far_off(value: float, values: Array) -> bool:
    """Whether a gap wider than the range of the scene lies between it and the other values, as with 0 among counts."""
    scene = values[values != value]
    if len(scene) < len(values) / 20:
        return False
    low, high = float(scene[len(scene) // 200]), float(scene[-1 - len(scene) // 200])
    return low < high and max(low - value, value - high) > high - low


def _bars(blank: Array) -> Array | None:
    """Whole rows and columns that are blank, if they end as sharply as bars do and a cold sky does not."""
    rows, columns = blank.all(axis=1, keepdims=True), blank.all(axis=0, keepdims=True)
    if not (rows.any() or columns.any()):
        return None
    bars = np.asarray(rows | columns)
    if bars.mean() > 0.7:
        return None
    bordering = (cv2.dilate(bars.view(np.uint8), np.ones((3, 3), np.uint8)) > 0) & ~bars
    return bars if blank[bordering].mean() < 0.3 else None


def scale_infrared(infrared: Array, rule: ThermalRule, levels: tuple[float, float] | None = None) -> Array:
    """8 bits from counts, degrees or a picture alike. 0 means no data."""
    if infrared.dtype == np.uint8 and rule.keep_8bit:
        return infrared
    median, spread = levels or measure(infrared)

    def bytes_of(values: Array) -> Array:
        scaled = np.subtract(values, median, dtype=np.float32)
        with np.errstate(over="ignore"):
            scaled *= 2 / spread
        np.arcsinh(scaled, out=scaled)
        scaled *= rule.gain
        scaled += rule.level + 0.5
        scaled.clip(1, 255, out=scaled)
        if infrared.dtype.kind == "f":
            scaled[~np.isfinite(values.astype(np.float32, copy=False))] = 0
        elif levels:
            # On a map, 0 is the usual filling of areas that were not flown.
            scaled[values == 0] = 0
        return scaled.astype(np.uint8)

    if infrared.dtype == np.uint8:
        return cv2.LUT(infrared, bytes_of(_BYTE_VALUES))
    if infrared.dtype == np.uint16 and infrared.size > _MIN_PIXELS_FOR_TABLE:
        return bytes_of(np.arange(int(infrared.max()) + 1, dtype=np.uint16)).take(infrared)
    return bytes_of(infrared)


def fault(pixels: Array) -> str | None:
    """'black', 'saturated' or 'blank' if the whole image shows nothing. One small target makes it a picture."""
    step = 4 * sample_step(pixels)
    # The coarse grid clears nearly every image in microseconds.
    if not _narrow_range(pixels[::step, ::step]):
        return None
    cause = _narrow_range(pixels)
    return None if cause == "black" and pixels.ndim == 2 and _shows_a_scene(pixels) else cause


def _narrow_range(pixels: Array) -> str | None:
    if pixels.dtype.kind == "f":
        pixels = pixels[np.isfinite(pixels)]
        return "blank" if not pixels.size or pixels.min() == pixels.max() else None
    low, high = int(pixels.min()), int(pixels.max())
    if high <= DARK:
        return "black"
    if low >= np.iinfo(pixels.dtype).max - DARK:
        return "saturated"
    return "blank" if high - low <= 1 else None


def _shows_a_scene(infrared: Array) -> bool:
    """Whether patches differ by more than noise explains. Small values may be whole degrees on a cold day."""
    values = infrared.astype(np.float32)
    noise = np.abs(np.diff(values, axis=1)).sum() / values.size
    return bool(np.ptp(cv2.blur(values, (5, 5))) > max(2, 4 * noise))
