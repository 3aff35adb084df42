"""What grey pictures tell about the camera that took them: its polarity, and whether it is the thermal one.

Both tests speak only where the evidence is strong, so what is usual is left alone.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import cv2
import numpy as np

from duskdet.ops import palettes, thermal
from duskdet.ops.preprocess import resize, scaled_size
from duskdet.types import Array, Pair, size_of

_GRID = (160, 128)
_SEVERAL = 4
_MAX_CHROMA = 2
"""Of a grey picture after compression. A colour camera has more even by night."""
_PALE, _NEARLY_WHITE = 140, 210


@dataclass(frozen=True)
class Tones:
    """Of an 8-bit infrared picture."""

    background: float
    """The median grey level."""
    spots: float
    """The skew of small features: above 0 if those that stand out most are bright, as warm objects are."""
    sky: float
    """How much brighter the top is than the bottom, in standard deviations. The sky is cold."""
    likeness: float | None
    """The correlation of a pale picture with the visible one, if any. It is high for near-infrared light."""

    @classmethod
    def of(cls, pair: Pair) -> "Tones | None":
        """None unless it is a picture. Counts and degrees always rise with the temperature."""
        if not _is_picture(pair):
            return None
        assert pair.infrared is not None
        grey = resize(_content(pair, pair.infrared), _GRID)
        spots = _standardised(grey.astype(np.float32) - cv2.medianBlur(grey, 15))
        rows = _standardised(grey).mean(1)
        likeness = None
        if pair.visible is not None and may_be_black_hot(pair):
            visible = cv2.cvtColor(resize(_content(pair, pair.visible), _GRID), cv2.COLOR_RGB2GRAY)
            likeness = float((_local_contrast(grey) * _local_contrast(visible)).mean())
        sky = rows[:40].mean() - rows[-40:].mean()
        return cls(float(np.median(grey)), float((spots * spots * spots).mean()), float(sky), likeness)

    def inverted(self) -> "Tones":
        return Tones(255 - self.background, -self.spots, -self.sky, None)


def may_be_black_hot(pair: Pair) -> bool:
    """A test of microseconds that clears most white-hot pictures."""
    if pair.infrared is None or pair.infrared.dtype != np.uint8:
        return False
    sample = _content(pair, pair.infrared)[8::16, 8::16]
    return bool(2 * np.count_nonzero(sample > _PALE) > sample.size)


def is_black_hot(pictures: Sequence[Tones], so_far: bool = False) -> bool:
    """Whether dark spots stand on a nearly white ground, or on a pale one under a bright sky.

    A camera that was black-hot `so_far` stays so on less evidence.
    """
    background, spots, sky = np.median([astuple(tones)[:3] for tones in pictures], axis=0)
    likenesses = [tones.likeness for tones in pictures if tones.likeness is not None]
    # Near-infrared light, too, shows dark shadows on bright ground.
    several = len(pictures) >= _SEVERAL
    if likenesses and np.median(likenesses) > (0.45 if so_far or several else 0.29):
        return False
    if so_far:
        return bool(spots < 0.5 and (background > 190 or (background > _PALE and sky > 0.5)))
    # One picture alone must show it more plainly, and have a visible image to rule out near-infrared.
    max_spots, min_sky = (-2.0, 1.0) if several else (-2.5, 1.3)
    if (several or likenesses) and background > _PALE and spots < max_spots and sky > min_sky:
        return True
    return bool(background > _NEARLY_WHITE and spots < -1)


def has_both_polarities(pictures: Sequence[Tones]) -> bool:
    """Whether some are plainly black-hot and others plainly white-hot."""
    black = sum(is_black_hot([tones]) for tones in pictures)
    white = sum(is_black_hot([tones.inverted()]) for tones in pictures)
    return min(black, white) >= max(1, len(pictures) / 6)


def may_be_swapped(pair: Pair) -> bool:
    """Colour gives the visible camera away, and depth the infrared one. Otherwise only sharpness can."""
    if pair.visible is None or not palettes.is_grey(pair.visible, _MAX_CHROMA):
        return False
    return _is_picture(pair) and not thermal.fault(pair.visible)


def are_swapped(advantages: Sequence[Array | None]) -> bool:
    """From each pair's `detail_advantage`: whether the 'infrared' pictures have far sharper and stronger detail."""
    known = [advantage for advantage in advantages if advantage is not None]
    if len(known) <= len(advantages) * 3 / 4:
        return False
    sharper, stronger, wider = np.median(known, axis=0)
    # Single pairs scatter widely, so a few must be far more telling than many.
    uncertainty = max(1.0, 2.4 / len(known) ** 0.35)
    far_sharper = sharper > 0.1 and 2 * sharper + stronger > 1.7 * uncertainty
    far_richer = sharper > -0.3 and sharper + stronger + wider > 1.9 * uncertainty
    return bool(far_sharper or far_richer)


def leans_swapped(advantage: Array | None) -> bool:
    return advantage is not None and bool(advantage.sum() > 0)


def detail_advantage(pair: Pair) -> Array | None:
    """Of the infrared picture over the visible one, at the resolution of the smaller. None unless both are grey."""
    if not may_be_swapped(pair):
        return None
    assert pair.visible is not None and pair.infrared is not None
    greys = _content(pair, pair.infrared), cv2.cvtColor(_content(pair, pair.visible), cv2.COLOR_RGB2GRAY)
    width = min(640, *(grey.shape[1] for grey in greys))
    infrared, visible = (_detail(resize(grey, scaled_size(size_of(grey), width / grey.shape[1]))) for grey in greys)
    return infrared - visible


def _detail(grey: Array) -> Array:
    """In octaves: how much of the strongest edges lies in the finest detail, how strong that is, and the range."""
    values = grey.astype(np.float32)
    blurred = {sigma: cv2.GaussianBlur(values, (0, 0), sigma) for sigma in (1, 2, 4)}
    fine, coarse = np.abs(values - blurred[1])[::2, ::2], np.abs(blurred[2] - blurred[4])[::2, ::2]
    strong, strongest = np.quantile(fine, [0.99, 0.999]) + 1e-3
    darkest, brightest = np.quantile(grey[::4, ::4], [0.005, 0.995])
    return np.log2([strongest / (np.quantile(coarse, 0.999) + 1e-3), strong, brightest - darkest + 1])


def _is_picture(pair: Pair) -> bool:
    infrared = pair.infrared
    if infrared is None or infrared.dtype != np.uint8 or pair.infrared_levels or min(infrared.shape) < 64:
        return False
    return not thermal.fault(infrared)


def _content(pair: Pair, pixels: Array) -> Array:
    if not pair.content:
        return pixels
    left, top, right, bottom = pair.content
    return pixels[top:bottom, left:right]


def _standardised(values: Array) -> Array:
    centred = values.astype(np.float32) - np.float32(values.mean())
    return centred / (centred.std() + 1e-6)


def _local_contrast(grey: Array) -> Array:
    small = resize(grey, (_GRID[0] // 2, _GRID[1] // 2)).astype(np.float32)
    return _standardised(small - cv2.blur(small, (9, 9)))
