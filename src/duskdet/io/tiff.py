"""One TIFF in any band layout, read whole or by window, and optionally resampled onto another's grid."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.vrt import WarpedVRT

from duskdet.errors import InputError
from duskdet.io.bands import Bands, check_size
from duskdet.ops.visible import white_level
from duskdet.types import Array, Size, Window

MAX_MAP_PIXELS = 100_000_000_000
_SAMPLE_SIDE = 96

# Most TIFFs are plain pictures. The filter is global because `catch_warnings` is not safe across threads.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class Tiff:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._open = ExitStack()
        with self._reading():
            # Naming the driver keeps a disguised virtual raster from pointing GDAL at other files or hosts.
            self.source = self._page(path.resolve())
            check_size(path, *self.size, MAX_MAP_PIXELS)
            names = self.source.subdatasets if self.source.count == 1 else []
            pages = [self._page(name) for name in names[:5]]
        self._pages = [page for page in pages if page.shape == self.source.shape] or [self.source]
        if sum(page.count for page in self._pages) > 4 or "complex" in self.source.dtypes[0]:
            self.close()
            raise InputError(path, "has more than four bands or pages; keep only R, G, B and infrared")
        self._fill = self.source.nodata

    def _page(self, name: Path | str) -> Any:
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
            with rasterio.Env(GDAL_CACHEMAX=192 << 20):
                yield
        except RasterioError:
            raise InputError(self.path, "the TIFF is truncated or damaged") from None

    @property
    def size(self) -> Size:
        return self.source.width, self.source.height

    @property
    def georeferenced(self) -> bool:
        return self.source.crs is not None and not self.source.transform.is_identity

    @property
    def orientation(self) -> int:
        from PIL import Image

        tags = Image.Exif()
        try:
            with self.path.open("rb") as file:
                tags.load_from_fp(file)
                return int(tags.get(274, 1))
        except (OSError, SyntaxError, ValueError, TypeError, struct.error):
            return 1

    def resample_onto(self, other: "Tiff") -> None:
        """From now on, windows are those of `other`, matched by their coordinates."""
        grid = {key: getattr(other.source, key) for key in ("crs", "transform", "width", "height")}
        if all(getattr(self.source, key) == value for key, value in grid.items()):
            return
        byte = self.source.dtypes[0] == "uint8"
        fill = {"nodata": self._fill or 0} if byte else {"nodata": np.nan, "dtype": "float32"}
        with self._reading():
            self._pages = [WarpedVRT(page, resampling=Resampling.bilinear, **grid, **fill) for page in self._pages]
        for page in self._pages:
            self._open.callback(page.close)
        self.source, self._fill = self._pages[0], fill["nodata"]

    def read(self, window: Window | None = None) -> Bands:
        if window is None:
            check_size(self.path, *self.size)
            return Bands(self.path, self._pixels((0, 0, *self.size)))
        return replace(self.sample, pixels=self._pixels(window))

    @cached_property
    def sample(self) -> Bands:
        """Patches from all over the image, stacked, with what holds for the whole of it."""
        width, height = self.size
        across, down = min(_SAMPLE_SIDE, width), min(_SAMPLE_SIDE, height)
        patches: list[Array] = []
        # A map may be mostly empty, so the grid is made finer until it meets data.
        for count in (6, 24):
            lefts, tops = (
                np.linspace(0, free, count + 2).astype(int)[1:-1] for free in (width - across, height - down)
            )
            patches = [self._pixels((left, top, left + across, top + down)) for top in tops for left in lefts]
            if filled := [patch for patch in patches if np.nan_to_num(patch[..., :3]).any()]:
                patches = filled
                break
        bands = Bands(self.path, np.concatenate(patches))
        mask = bands.last_is_mask if filled else self.source.colorinterp[-1] == ColorInterp.alpha
        return replace(bands, white=white_level(bands.pixels[..., :3]), mask=mask)

    def _pixels(self, window: Window) -> Array:
        left, top, right, bottom = window
        with self._reading():
            planes = [plane for page in self._pages for plane in page.read(window=((top, bottom), (left, right)))]
            if self.source.colorinterp[0] == ColorInterp.palette:
                colours = self.source.colormap(1)
                return np.array([colours[index][:3] for index in range(len(colours))], np.uint8)[planes[0]]
        # NumPy moves interleaved bytes one at a time, which would take longer than the network.
        pixels = np.atleast_3d(cv2.merge(planes)) if planes[0].dtype == np.uint8 else np.stack(planes, axis=-1)
        if self._fill is not None and (missing := (pixels == self._fill).all(2)).any():
            if pixels.dtype != np.uint8:
                pixels = pixels.astype(np.float32)
            pixels[missing] = 0 if pixels.dtype == np.uint8 else np.nan
        return pixels
