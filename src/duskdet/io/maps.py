"""Pairs of TIFFs on one grid, read whole or by window."""

import threading
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from rasterio import Affine, warp
from rasterio.enums import Resampling

from duskdet.errors import InputError
from duskdet.io.bands import Bands, check_size, pair_of
from duskdet.io.georeference import WGS84 as WGS84
from duskdet.io.georeference import Georeference as Georeference
from duskdet.io.tiff import Tiff
from duskdet.ops import boxes
from duskdet.ops.preprocess import translation
from duskdet.types import Array, Pair, PairFiles, Window

_ANY_GRID = np.array([[0.37, 0, 1234], [0, -0.37, 5678], [0, 0, 1]])
"""One that rasterio cannot mistake for the lack of a grid, as it would the identity."""
_ANY_PLANE = "EPSG:3857"
"""GDAL resamples only between named systems. For two grids in the same plane, any will do."""


class Map:
    """The TIFFs of one pair on one grid: that of the visible or stacked file. Safe to read from several threads.

    A separate infrared file is laid over it by the pair's rig, or failing that by the coordinates of both.
    """

    def __init__(self, files: PairFiles) -> None:
        self._files = files
        self._lock = threading.Lock()
        with ExitStack() as opening:
            paths = {role: getattr(files, role) for role in ("stacked", "visible", "infrared")}
            self._tiffs = {
                role: opening.enter_context(Tiff(path, files.encoding)) for role, path in paths.items() if path
            }
            self._first, *others = self._tiffs.values()
            self._second = others[0] if others else None
            self.size, self.georeference = self._first.size, self._first.georeference
            self.by_coordinates = not files.rigs and self._share_coordinates()
            if self.by_coordinates and self._infrared_window((0, 0, *self.size)) is None:
                raise InputError(others[0].path, f"covers none of the ground in {self._first.path}")
            self._open = opening.pop_all()

    def close(self) -> None:
        self._open.close()

    @property
    def on_one_grid(self) -> bool:
        return all(tiff.size == self.size for tiff in self._tiffs.values())

    @property
    def ground_m(self) -> float | None:
        """Metres per pixel: the side of a square as large as one."""
        pixel_m = self._first.pixel_m
        return (pixel_m[0] * pixel_m[1]) ** 0.5 if pixel_m else None

    def _share_coordinates(self) -> bool:
        ours, theirs = self.georeference, self._second and self._second.georeference
        if not ours or not theirs:
            return False
        if ours.on_earth == theirs.on_earth or ours.crs is None or theirs.crs is None:
            return True
        raise InputError(self._files.paths[1], f"cannot be laid over {self._first.path}: only one has a local grid")

    def read(self, window: Window | None = None, scale: float = 1) -> Pair:
        """A window that will be used at a smaller `scale` is read from the files' overviews, if they have some."""
        return self.read_with_bands(window, scale)[0]

    def read_with_bands(self, window: Window | None = None, scale: float = 1) -> tuple[Pair, dict[str, Bands]]:
        """The pair, and what it was made from."""
        second = self._second
        same_grid = second is None or (self.on_one_grid and second.georeference == self.georeference)
        resampled = bool(self._files.rigs) or (self.by_coordinates and not same_grid)
        with self._lock:
            shared = {1} if resampled else set.intersection(*(tiff.overviews for tiff in self._tiffs.values()))
            reduction = max((factor for factor in shared if factor * scale <= 1), default=1)
            bands = {
                role: tiff.read(window, reduction)
                for role, tiff in self._tiffs.items()
                if not (resampled and tiff is second)
            }
            if second and resampled:
                window = window or (0, 0, *self.size)
                needed = self._infrared_window(window) or (0, 0, 1, 1)
                check_size(second.path, needed[2] - needed[0], needed[3] - needed[1])
                bands["infrared"] = second.read(needed)
        # Bands, masks and palettes are made out on the infrared file's own pixels, before any are mixed.
        pair = pair_of(bands.get("visible"), bands.get("infrared"), bands.get("stacked"), self._files.id)
        if window and resampled:
            pair = self._resampled(pair, window, needed)
        return pair, bands

    def _infrared_pixels(self, points: Array) -> Array:
        """(N, 2) pixels of the map to pixels of the infrared file."""
        if self._files.rigs:
            return boxes.project(points, np.linalg.inv(self._files.rigs[0]))
        ours, theirs = self.georeference, self._second and self._second.georeference
        assert ours and theirs
        return theirs.to_pixels(ours.to_map(points), ours.crs or theirs.crs)

    def _infrared_window(self, window: Window) -> Window | None:
        """The part of the infrared file that this window needs. None if it needs none."""
        assert self._second
        points = self._infrared_pixels(_lattice(window))
        points = points[np.isfinite(points).all(1)]
        if not len(points):
            return None
        left, top = np.maximum(np.floor(points.min(0)) - 2, 0).astype(int).tolist()
        right, bottom = np.minimum(np.ceil(points.max(0)) + 2, self._second.size).astype(int).tolist()
        return (left, top, right, bottom) if right - left > 2 and bottom - top > 2 else None

    def _resampled(self, pair: Pair, window: Window, needed: Window) -> Pair:
        assert pair.infrared is not None
        if pair.infrared.dtype == np.uint8:
            values, no_data = pair.infrared, 0.0
        else:
            values, no_data = pair.infrared.astype(np.float32), np.nan
            if pair.infrared.dtype.kind != "f":
                values[values == 0] = np.nan
        placed = np.full(pair.size[::-1], no_data, values.dtype)
        grids = self._grids(window, needed)
        warp.reproject(values, placed, src_nodata=no_data, dst_nodata=no_data, resampling=Resampling.bilinear, **grids)
        return replace(pair, infrared=placed)

    def _grids(self, window: Window, needed: Window) -> dict[str, object]:
        """The arguments that tell GDAL where the part of the infrared file and the window of the map lie."""
        assert self._second
        ours, theirs = self.georeference, self._second.georeference
        if self.by_coordinates and ours and theirs and ours.on_earth and theirs.on_earth and ours.crs != theirs.crs:
            source_crs, source, target_crs, target = theirs.crs, theirs.matrix, ours.crs, ours.matrix
        else:
            lattice = _lattice(window)
            ones = np.ones((len(lattice), 1))
            theirs_to_ours = np.linalg.lstsq(
                np.hstack([self._infrared_pixels(lattice), ones]), np.hstack([lattice, ones])
            )
            source_crs = target_crs = _ANY_PLANE
            source, target = _ANY_GRID @ theirs_to_ours[0].T, _ANY_GRID
        return {
            "src_crs": source_crs,
            "src_transform": Affine(*(source @ translation(*needed[:2]))[:2].ravel()),
            "dst_crs": target_crs,
            "dst_transform": Affine(*(target @ translation(*window[:2]))[:2].ravel()),
        }


def _lattice(window: Window) -> Array:
    left, top, right, bottom = window
    return np.stack(np.meshgrid(np.linspace(left, right, 9), np.linspace(top, bottom, 9)), axis=-1).reshape(-1, 2)
