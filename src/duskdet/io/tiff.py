"""One TIFF in any band layout, read whole or by window."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from duskdet.errors import InputError
from duskdet.io.band_layout import Names, band_name
from duskdet.io.bands import MAX_PIXELS, Bands, check_size, in_rows
from duskdet.io.georeference import Georeference, georeference_of
from duskdet.io.lazy import lazy
from duskdet.machine import cores
from duskdet.types import INFERRED, Array, Encoding, Size, Window

MAX_MAP_PIXELS = 100_000_000_000
MAX_BANDS = 16
_PATCH_SIDE, _PATCHES_ACROSS, _MIN_PATCHES = 96, 6, 6
_ROW_STEP, _MAX_SAMPLED_PIXELS = 32, 1 << 19

# Most TIFFs are plain pictures. The filter is global because `catch_warnings` is not safe across threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class Tiff:
    def __init__(self, path: Path, encoding: Encoding = INFERRED) -> None:
        self.path, self._encoding = path, encoding
        with ExitStack() as self._open, self._reading():
            self.source = self._page(path.resolve())
            check_size(path, *self.size, MAX_MAP_PIXELS)
            names = self.source.subdatasets if self.source.count == 1 else []
            pages = [self._page(name) for name in names[: MAX_BANDS + 1]]
            self._pages = [page for page in pages if page.shape == self.source.shape] or [self.source]
            self._count = sum(page.count for page in self._pages)
            if self._count > MAX_BANDS:
                raise InputError(path, f"has more than {MAX_BANDS} bands or pages; keep only R, G, B and infrared")
            if "complex" in self.source.dtypes[0]:
                raise InputError(path, "holds complex numbers, not a picture")
            self._open = self._open.pop_all()

    def _page(self, name: Path | str) -> Any:
        # Naming the driver keeps a disguised virtual raster from pointing GDAL at other files or hosts.
        page = rasterio.open(name, driver="GTiff")
        if page.block_shapes[0][1] < page.width and "COMPRESSION" not in page.tags(ns="IMAGE_STRUCTURE"):
            # Read past GDAL's cache, tiles come much faster. Strips would hide that a file is cut short.
            page.close()
            with rasterio.Env(GTIFF_DIRECT_IO=True):
                page = rasterio.open(name, driver="GTiff")
        self._open.callback(page.close)
        return page

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._open.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            # GDAL's default cache is 5% of the memory. This holds a row of windows of a wide striped file.
            with rasterio.Env(GDAL_CACHEMAX=192 << 20, GDAL_NUM_THREADS=cores()):
                yield
        except RasterioError:
            raise InputError(self.path, "the TIFF is truncated or damaged") from None

    @property
    def size(self) -> Size:
        return self.source.width, self.source.height

    @lazy
    def georeference(self) -> Georeference | None:
        return georeference_of(self.source, self.path)

    @lazy
    def pixel_m(self) -> tuple[float, float] | None:
        return self.georeference.pixel_m(self.size) if self.georeference else None

    @lazy
    def orientation(self) -> int:
        from PIL import Image

        tags = Image.Exif()
        try:
            with self.path.open("rb") as file:
                tags.load_from_fp(file)
                return int(tags.get(274, 1))
        except (OSError, SyntaxError, ValueError, TypeError, struct.error):
            return 1

    @lazy
    def _white_is_zero(self) -> bool:
        return self.source.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES"

    @lazy
    def _colour_table(self) -> Array | None:
        if self.source.colorinterp[0] != ColorInterp.palette:
            return None
        colours = self.source.colormap(1)
        if self._white_is_zero and len(colours) > 2:
            return None
        return np.array([colours[index][:3] for index in range(len(colours))], np.uint8)

    @lazy
    def _tags(self) -> Names:
        """Descriptions if there are any, since writers fill in colour tags whatever the bands hold."""
        if len(self._pages) > 1 or self._colour_table is not None:
            return ()
        described = [band_name(text) for text in self.source.descriptions]
        tagged = [band_name(meaning.name) for meaning in self.source.colorinterp]
        usable = [None if tag in ("grey", "mask") or tag in described else tag for tag in tagged]
        return [description or tag for description, tag in zip(described, usable, strict=True)]

    def read(self, window: Window | None = None, reduction: int = 1) -> Bands:
        """`reduction` is one of `overviews`."""
        if window is None:
            check_size(self.path, *self.size, MAX_PIXELS * 5 // max(self._count, 5))
            return self._bands((0, 0, *self.size))
        return replace(self._bands(window, reduction), whole=self.sample)

    @lazy
    def overviews(self) -> set[int]:
        """The factors by which the file holds itself reduced, and 1. Of a colour table's numbers, a mean is no use."""
        with self._reading():
            is_plain = len(self._pages) == 1 and self._colour_table is None
            return {1, *(self.source.overviews(1) if is_plain else ())}

    @lazy
    def sample(self) -> Bands:
        """Pixels with data from all over the image, from which to infer what holds for the whole of it."""
        width, height = self.size
        across, down = min(_PATCH_SIDE, width), min(_PATCH_SIDE, height)
        is_small = width * height <= (_PATCHES_ACROSS * _PATCH_SIDE) ** 2
        lefts = np.linspace(0, width - across, _PATCHES_ACROSS + 2).astype(int)[1:-1]
        tops = np.linspace(0, height - down, _PATCHES_ACROSS + 2).astype(int)[1:-1]
        windows = [(left, top, left + across, top + down) for top in tops for left in lefts]
        patches = [self._bands(window) for window in ([(0, 0, width, height)] if is_small else windows)]
        parts = [part for patch in patches if len(part := _with_data(patch))]
        if len(parts) < _MIN_PATCHES and not is_small:
            parts += self._from_rows()
        if not parts:
            return patches[0]
        return replace(patches[0], pixels=in_rows(np.concatenate(parts), across), valid=None)

    def _from_rows(self) -> list[Array]:
        """A map that is mostly empty is searched row by row, which misses no patch that could hold an object."""
        width, height = self.size
        parts: list[Array] = []
        step = _ROW_STEP
        for top in range(0, height, _ROW_STEP):
            if top % step == 0 and len(part := _with_data(self._bands((0, top, width, top + 1)))):
                parts.append(part)
                if len(parts) > 1 and sum(map(len, parts)) > _MAX_SAMPLED_PIXELS:
                    parts, step = parts[::2], 2 * step
        return parts

    def _bands(self, window: Window, reduction: int = 1) -> Bands:
        left, top, right, bottom = window
        part = (top, bottom), (left, right)
        shape = -((top - bottom) // reduction), -((left - right) // reduction)
        full_size = (right - left, bottom - top) if reduction > 1 else None
        with self._reading():
            planes = [plane for page in self._pages for plane in page.read(window=part, out_shape=shape)]
            has_mask = self.source.mask_flag_enums[0] == [MaskFlags.per_dataset]
            valid = self.source.read_masks(1, window=part, out_shape=shape) > 0 if has_mask else None
            if self.source.nodata is not None:
                filled = np.logical_or.reduce([plane != self.source.nodata for plane in planes])
                valid = filled if valid is None else valid & filled
            if self._colour_table is not None:
                pixels = self._colour_table[planes[0]]
            else:
                if self._white_is_zero:
                    planes[0] = self._right_way_up(planes[0])
                pixels = _interleaved(planes)
        return Bands(
            self.path,
            pixels,
            valid=valid,
            tags=self._tags,
            encoding=self._encoding,
            pixel_m=self.pixel_m,
            full_size=full_size,
        )

    def _right_way_up(self, plane: Array) -> Array:
        if plane.dtype.kind != "u":
            return -plane
        bits = int(self.source.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8 * plane.itemsize))
        return 2**bits - 1 - plane


def _interleaved(planes: list[Array]) -> Array:
    # NumPy moves interleaved bytes one at a time, which would take longer than the network.
    return np.atleast_3d(cv2.merge(planes)) if planes[0].dtype == np.uint8 else np.stack(planes, axis=-1)


def _with_data(bands: Bands) -> Array:
    """(N, bands): its pixels, less those that are masked, zero, or the same all over as filling is."""
    pixels = bands.pixels.reshape(-1, bands.pixels.shape[2])
    kept = np.logical_or.reduce([(band > 0) | (band < 0) for band in pixels.T])
    if bands.valid is not None:
        kept &= bands.valid.ravel()
    if not kept.any() or (pixels[kept] == pixels[kept.argmax()]).all():
        return pixels[:0]
    return pixels[kept]
