"""Pairs of TIFFs read by window, and their place on the earth."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from rasterio import warp

from duskdet.errors import InputError
from duskdet.io.tiff import Tiff
from duskdet.ops import boxes, thermal
from duskdet.types import Array, Pair, PairFiles, Size, Window

_METRES_PER_DEGREE = 111_195
WGS84 = "OGC:CRS84"


@dataclass(frozen=True)
class Georeference:
    crs: Any
    transform: Any

    def to_lonlat(self, points: Array) -> Array:
        """(..., 2) pixels to WGS 84 longitude and latitude."""
        flat = points.reshape(-1, 2).astype(np.float64)
        x, y = boxes.project(flat, np.reshape(tuple(self.transform), (3, 3))).T
        return np.column_stack(warp.transform(self.crs, WGS84, x, y)).reshape(points.shape)

    def to_pixels(self, points: Array, crs: str = WGS84) -> Array:
        places = np.column_stack(warp.transform(crs, self.crs, points[:, 0], points[:, 1]))
        return boxes.project(places, np.reshape(tuple(~self.transform), (3, 3)))

    def ground_m(self, size: Size) -> float:
        """Metres per pixel at the middle of the map, whatever the projection's own unit and distortion."""
        middle, right, below = self.to_lonlat(np.array(size) / 2 + np.array([[0, 0], [1, 0], [0, 1]]))
        steps = np.array([right - middle, below - middle]) * [np.cos(np.radians(middle[1])), 1]
        return float(abs(np.linalg.det(steps)) ** 0.5 * _METRES_PER_DEGREE)


class Map:
    """The TIFFs of one pair on one grid: that of the visible or stacked file. Safe to read from several threads."""

    def __init__(self, files: PairFiles) -> None:
        self._id = files.id
        self._tiffs = {
            role: Tiff(path) for role in ("stacked", "visible", "infrared") if (path := getattr(files, role))
        }
        self._lock = threading.Lock()
        first, *others = self._tiffs.values()
        self.size = first.size
        self.georeference = None
        if all(tiff.georeferenced for tiff in self._tiffs.values()) or (first.georeferenced and self.on_one_grid):
            if first.source.crs.is_geographic or first.source.crs.is_projected:
                self.georeference = Georeference(first.source.crs, first.source.transform)
            for other in (tiff for tiff in others if tiff.georeferenced):
                _check_overlap(first, other)
                other.resample_onto(first)

    def close(self) -> None:
        for tiff in self._tiffs.values():
            tiff.close()

    @property
    def on_one_grid(self) -> bool:
        return all(tiff.size == self.size for tiff in self._tiffs.values())

    @cached_property
    def ground_m(self) -> float | None:
        return self.georeference.ground_m(self.size) if self.georeference else None

    @cached_property
    def _infrared_levels(self) -> tuple[float, float]:
        tiff = self._tiffs.get("stacked") or self._tiffs.get("infrared")
        return thermal.measure(tiff.sample.infrared()) if tiff else (0, 1)

    def read(self, window: Window | None = None) -> Pair:
        with self._lock:
            bands = {role: tiff.read(window) for role, tiff in self._tiffs.items()}
            levels = self._infrared_levels if window else None
            ground_m = self.ground_m
        visible: Array | None
        infrared: Array | None
        if "stacked" in bands:
            visible, infrared = bands["stacked"].stacked()
        else:
            visible = bands["visible"].visible() if "visible" in bands else None
            infrared = bands["infrared"].infrared() if "infrared" in bands else None
        return Pair(visible, infrared, id=self._id, ground_m=ground_m, infrared_levels=levels)


def _check_overlap(first: Tiff, other: Tiff) -> None:
    theirs = np.reshape(warp.transform_bounds(other.source.crs, first.source.crs, *other.source.bounds), (2, 2))
    ours = np.reshape(first.source.bounds, (2, 2))
    if (np.minimum(ours.max(0), theirs.max(0)) <= np.maximum(ours.min(0), theirs.min(0))).any():
        raise InputError(other.path, f"covers none of the ground in {first.path}")
