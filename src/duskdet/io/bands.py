"""From an image's bands, whether they came from a file or from the caller, to a visible and an infrared image."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from duskdet.errors import InputError
from duskdet.io.band_layout import Layout, Names, layout_of
from duskdet.io.lazy import lazy
from duskdet.ops import palettes, thermal
from duskdet.ops.palettes import Palette
from duskdet.ops.visible import is_reflectance, scale_reflectance, white_level
from duskdet.types import INFERRED, Array, Encoding, Pair, Size

MAX_PIXELS = 250_000_000
"""Of an image that is decoded whole. TIFFs are read by window, and may be far larger."""


def check_size(source: Path | str, width: int, height: int, limit: int = MAX_PIXELS) -> None:
    if width * height > limit:
        raise InputError(source, f"has {width} x {height} pixels, past the limit of {limit // 10**6:,} megapixels")


@dataclass(frozen=True, eq=False)
class Bands:
    source: Path | str
    pixels: Array
    """(H, W, bands) as stored."""
    counts: Array | None = None
    """The sensor counts behind each pixel of a radiometric JPEG."""
    counts_window: tuple[float, float, float, float] | None = None
    """The part of the sensor that its picture shows: left, top, right and bottom in the sensor's pixels."""
    valid: Array | None = None
    """(H, W) bool: False where the file's no-data value or mask says that there is nothing."""
    tags: Names = ()
    """What the file calls its bands."""
    encoding: Encoding = INFERRED
    whole: "Bands | None" = None
    """A sample of the map or video that this is a part of. What is inferred from it holds for every part."""
    pixel_m: tuple[float, float] | None = None
    """A pixel's width and height on the ground."""
    is_stacked: bool = False
    """Whether the user says that it holds both cameras."""
    full_size: Size | None = None
    """Of the image or window, if it was read with fewer pixels."""

    @lazy
    def as_stacked(self) -> "Bands":
        return self if self.is_stacked else replace(self, is_stacked=True, whole=self.whole and self.whole.as_stacked)

    @lazy
    def layout(self) -> Layout:
        if self.whole:
            return self.whole.layout
        return layout_of(self.pixels, self.tags, self.encoding.bands, self.source, self.is_stacked)

    @property
    def has_infrared_band(self) -> bool:
        """Whether it holds both cameras."""
        return self.layout.infrared is not None and bool(self.layout.colours)

    @lazy
    def seen(self) -> Array | None:
        """(H, W) bool: where there is data. None for everywhere."""
        seen = self.valid
        if self.layout.mask is not None:
            opaque = self.pixels[..., self.layout.mask] > 0
            # A picture that is transparent all over has a spare band rather than a mask.
            if self.whole or opaque.any():
                seen = opaque if seen is None else seen & opaque
        return None if seen is None or seen.all() else seen

    @lazy
    def white(self) -> float:
        """The value of white in the colour bands."""
        if self.whole:
            return self.whole.white
        if self.pixels.dtype == np.uint8:
            return 255
        colours = self._colours if self.seen is None else self._colours[self.seen][None]
        if not (stated := self.encoding.white_level):
            return max(white_level(colours), self.encoding.min_white_level)
        if np.count_nonzero(colours > stated) > colours.size / 2:
            raise InputError(self.source, f"most of its values lie above the stated white level, {stated:g}")
        return stated

    @lazy
    def _colours(self) -> Array:
        """(H, W, 3) in the order R, G, B, or (H, W, 1) grey."""
        chosen = self.layout.colours or [self.layout.infrared or 0]
        if chosen == list(range(self.pixels.shape[2])):
            return self.pixels
        if chosen == [0, 1, 2] and self.pixels.dtype == np.uint8 and self.pixels.shape[2] == 4:
            return cv2.cvtColor(self.pixels, cv2.COLOR_RGBA2RGB)
        return self.pixels.take(chosen, axis=2)

    @lazy
    def is_grey(self) -> bool:
        """Whether its colour bands, apart from any infrared one, show no colour."""
        if self.whole:
            return self.whole.is_grey
        colours = self._colours
        if colours.shape[2] == 1:
            return True
        if colours.dtype != np.uint8:
            colours = scale_reflectance(colours[::8, ::8], white_level(colours[::8, ::8]))
        return palettes.is_grey(colours)

    @lazy
    def palette(self) -> Palette | None:
        """Of a false-colour picture that is used as the infrared image. None if it is grey, or has better to offer."""
        if self.whole:
            return self.whole.palette
        if self.counts is not None or self.layout.infrared is not None or self.is_grey:
            return None
        picture, stated = self.visible(), self.encoding.palette
        if self.seen is not None:
            picture = in_rows(picture[self.seen])
        if palette := palettes.identify(picture, stated):
            return palette
        if stated:
            raise InputError(self.source, f"its colours are not those of the stated palette, {stated}")
        raise InputError(
            self.source,
            "is in colour but follows no palette, like a photograph: are the two cameras swapped? If it is a thermal "
            f"picture in which brighter is warmer, set the palette to '{palettes.BRIGHTNESS}'",
        )

    def visible(self) -> Array:
        """(H, W, 3) uint8 RGB, black where there is no data."""
        colours = scale_reflectance(self._colours, self.white)
        if colours.shape[2] == 1:
            colours = cv2.cvtColor(colours, cv2.COLOR_GRAY2RGB)
        if self.seen is not None:
            colours = cv2.bitwise_and(colours, colours, mask=self.seen.astype(np.uint8))
        return np.ascontiguousarray(colours)

    def infrared(self) -> Array:
        """(H, W), higher where it is warmer. No data is NaN; in 8 bits it is 0, and every other value is above."""
        if self.counts is not None:
            return self.counts
        values = self._infrared_as_stored()
        if self.encoding.polarity == "black-hot":
            values = inverted(values)
        if self.seen is None:
            return np.ascontiguousarray(values)
        if values.dtype == np.uint8:
            return np.maximum(values, 1) * self.seen
        return np.where(self.seen, values.astype(np.float32), np.float32("nan"))

    def _infrared_as_stored(self) -> Array:
        if self.layout.infrared is not None:
            return self.pixels[..., self.layout.infrared]
        if self.palette:
            return self.palette.undo(self.visible())
        colours = self._colours
        if colours.shape[2] == 1:
            return colours[..., 0]
        if colours.dtype == np.uint8:
            return cv2.cvtColor(np.ascontiguousarray(colours), cv2.COLOR_RGB2GRAY)
        return colours.mean(2).astype(colours.dtype)

    @lazy
    def infrared_levels(self) -> tuple[float, float] | None:
        """The median and spread for the thermal rule, where `infrared()` alone would give the wrong ones."""
        if self.whole:
            return self.whole.levels_of_map
        if self.seen is None or self.pixels.dtype != np.uint8 or self.counts is not None:
            return None
        return self.levels_of_map

    @lazy
    def levels_of_map(self) -> tuple[float, float]:
        values = self.infrared()
        return thermal.measure(values, zero_is_missing=values.dtype.kind != "f")

    @lazy
    def infrared_white(self) -> float | None:
        """The value of white, if the infrared band is reflected light of more than 8 bits."""
        if self.whole:
            return self.whole.infrared_white
        band = self.layout.infrared
        kind = "infrared" if band is None else self.layout.names[band]
        if self.pixels.dtype == np.uint8 or kind == "thermal":
            return None
        values = self.infrared()
        visible_white = self.white if self.has_infrared_band else None
        if kind != "nir" and not is_reflectance(values, visible_white):
            return None
        return self.encoding.white_level or max(white_level(values), visible_white or 0)


def pair_of(visible: Bands | None, infrared: Bands | None, stacked: Bands | None = None, id: str = "") -> Pair:
    """The pair in these two images, or in the stacked one."""
    if stacked:
        visible = infrared = stacked = stacked.as_stacked
        if not stacked.has_infrared_band:
            names = ", ".join(stacked.layout.names)
            held = "its fourth band is a mask" if stacked.layout.mask == 3 else f"its bands are {names}"
            raise InputError(stacked.source, f"is not R, G, B and infrared: {held}; give it as the visible image")
    given = [bands for bands in (visible, infrared) if bands]
    first = given[0]
    if (stated := first.encoding.bands) and not any(bands.layout.names[: len(stated)] == stated for bands in given):
        count = first.pixels.shape[2]
        raise InputError(first.source, f"has {count} band(s), but {len(stated)} are named: {','.join(stated)}")
    width_m, height_m = first.pixel_m or (1, 1)
    return Pair(
        visible.visible() if visible else None,
        infrared.infrared() if infrared else None,
        id=id,
        ground_m=(width_m * height_m) ** 0.5 if first.pixel_m else None,
        infrared_levels=infrared.infrared_levels if infrared else None,
        infrared_white=infrared.infrared_white if infrared else None,
        pixel_aspect=height_m / width_m,
        is_window=first.whole is not None,
        full_size=first.full_size,
    )


def inverted(infrared: Array) -> Array:
    """Black-hot to white-hot."""
    return np.invert(infrared) if infrared.dtype.kind == "u" else -infrared


def in_rows(pixels: Array, width: int = 96) -> Array:
    """A list of pixels, (N, bands), as an image in which neighbours stay side by side."""
    width = max(1, min(width, len(pixels)))
    return pixels[: len(pixels) // width * width].reshape(-1, width, pixels.shape[1])
