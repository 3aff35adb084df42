"""One camera's frames, as the model takes them."""

from dataclasses import dataclass, replace

import numpy as np

from duskdet.errors import InputError
from duskdet.io.bands import Bands
from duskdet.types import Array, Camera, Encoding

_FRAMES_PER_PALETTE = 30
"""Finding a palette takes longer than detection, but a pilot may switch it in mid-flight."""


@dataclass(frozen=True, eq=False)
class Frame:
    id: str
    time_s: float
    pixels: Array | None
    """None for a frame that is damaged or missing."""


class FrameConverter:
    """Turns one video's decoded pixels into a `Pair`'s visible or infrared images."""

    def __init__(self, name: str, camera: Camera, encoding: Encoding) -> None:
        self._name, self._camera, self._encoding = name, camera, encoding
        self._sample: Bands | None = None
        """The frame whose palette serves for those after it."""
        self._served = 0
        self._unknown = _FRAMES_PER_PALETTE
        """Frames in a row that follow no palette. The very first frame must follow one."""

    def __call__(self, pixels: Array) -> Array | None:
        """None for a frame that makes no sense."""
        if self._camera == "visible" and pixels.ndim == 3 and pixels.dtype == np.uint8:
            return pixels
        bands = Bands(self._name, np.atleast_3d(pixels), encoding=self._encoding)
        if self._camera == "visible":
            # A dark frame is not to be brightened for lack of anything white in it.
            self._encoding = replace(self._encoding, min_white_level=bands.white)
            return bands.visible()
        if bands.is_grey:
            self._sample, self._unknown = None, 0
            return bands.infrared()
        return self._without_palette(bands)

    def _without_palette(self, bands: Bands) -> Array | None:
        if self._sample is None or self._served == _FRAMES_PER_PALETTE:
            try:
                infrared = bands.infrared()
            except InputError:
                # A damaged frame may have any colours, so only a second of such frames is an error.
                self._unknown += 1
                if self._unknown > _FRAMES_PER_PALETTE:
                    raise
            else:
                self._sample, self._served, self._unknown = bands, 0, 0
                return infrared
        else:
            self._served += 1
        return replace(bands, whole=self._sample).infrared() if self._sample else None
