"""Telling what an image's bands are, whether they came from a file or from the caller."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from duskdet.errors import InputError
from duskdet.ops.visible import scale_visible, white_level
from duskdet.types import Array

MAX_PIXELS = 250_000_000
"""Of an image that is decoded whole. TIFFs are read by window, and may be far larger."""


def check_size(source: Path | str, width: int, height: int, limit: int = MAX_PIXELS) -> None:
    if width * height > limit:
        raise InputError(source, f"has {width} x {height} pixels, past the limit of {limit // 10**6:,} megapixels")


@dataclass(frozen=True, eq=False)
class Bands:
    source: Path | str
    pixels: Array
    """(H, W, bands), colours in the order R, G, B. Floats hold NaN where there is no data."""
    counts: Array | None = None
    """The sensor counts behind a radiometric JPEG."""
    white: float | None = None
    """The value of white, where the whole map is known but `pixels` is one window."""
    mask: bool | None = None
    """Likewise, whether a fourth band is only a mask."""

    @property
    def last_is_mask(self) -> bool:
        """Whether the band after the grey or the colours holds nothing but 0 and the largest value."""
        if self.mask is not None or self.pixels.shape[2] not in (2, 4):
            return bool(self.mask)
        last = self.pixels[..., -1]
        top = np.iinfo(last.dtype).max if last.dtype.kind in "iu" else 1
        return self.pixels.shape[2] == 2 or all(
            ((part == 0) | (part == 255) | (part == top)).all() for part in (last[::16, ::16], last)
        )

    @property
    def has_infrared_band(self) -> bool:
        return self.pixels.shape[2] == 4 and not self.last_is_mask

    @property
    def colourful(self) -> bool:
        """More colour than compression gives a grey picture."""
        if self.pixels.shape[2] < 3:
            return False
        sample = self.pixels[::8, ::8, :3].astype(np.float32)
        chroma = np.nan_to_num(np.abs(np.diff(sample, axis=2)).sum(2))
        return bool((chroma > 0.05 * white_level(self.pixels[::8, ::8, :3])).mean() > 0.1)

    @property
    def false_colour(self) -> bool:
        return self.counts is None and self.colourful

    def visible(self) -> Array:
        self._check_count()
        if self.pixels.dtype == np.uint8 and self.pixels.shape[2] == 4:
            return cv2.cvtColor(self.pixels, cv2.COLOR_RGBA2RGB)
        colours = self.pixels[..., :3] if self.pixels.shape[2] >= 3 else self.pixels[..., :1].repeat(3, axis=2)
        return np.ascontiguousarray(scale_visible(colours, self.white))

    def infrared(self) -> Array:
        self._check_count()
        if self.counts is not None:
            return self.counts
        if self.has_infrared_band:
            return np.ascontiguousarray(self.pixels[..., 3])
        if self.pixels.shape[2] < 3:
            grey = np.ascontiguousarray(self.pixels[..., 0])
        elif self.pixels.dtype == np.uint8:
            grey = cv2.cvtColor(np.ascontiguousarray(self.pixels[..., :3]), cv2.COLOR_RGB2GRAY)
        else:
            grey = self.pixels[..., :3].mean(2).astype(self.pixels.dtype)
        if self.last_is_mask and not self.pixels[..., -1].all():
            return np.where(self.pixels[..., -1] > 0, grey, np.float32("nan"))
        return grey

    def stacked(self) -> tuple[Array, Array]:
        if not self.has_infrared_band:
            count = self.pixels.shape[2]
            held = "its fourth band is a mask (only 0 and 255)" if count == 4 else f"it has {count} band(s)"
            raise InputError(self.source, f"is not R, G, B and infrared: {held}; give it as the visible image")
        return self.visible(), self.infrared()

    def _check_count(self) -> None:
        if self.pixels.shape[2] > 4:
            raise InputError(self.source, f"has {self.pixels.shape[2]} bands; keep only R, G, B and infrared")
