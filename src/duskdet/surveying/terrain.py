"""The ground as it is known beforehand: flat, or from an elevation model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from duskdet.errors import InputError
from duskdet.surveying.pose import LocalFrame
from duskdet.surveying.views import Lines
from duskdet.types import Array

_MARGIN_M = 1500
"""How far beyond the flight the elevation model is read."""
_MAX_SIDE = 3000
_STEPS = 48
_METRES_PER_FOOT = 0.3048


class Terrain(Protocol):
    def height(self, places: Array) -> Array:
        """At (N, 2) places of the local frame."""

    def meet(self, lines: Lines, lift: Array | float = 0) -> Array:
        """The height at which each line first meets the ground, if that is raised by `lift`."""

    def knows(self, places: Array) -> Array:
        """A mask. Elsewhere `height` is the nearest that is known."""


class Flat:
    """As high as the take-off point."""

    def height(self, places: Array) -> Array:
        return np.zeros(len(places))

    def meet(self, lines: Lines, lift: Array | float = 0) -> Array:
        return np.zeros(len(lines.origin)) + lift

    def knows(self, places: Array) -> Array:
        return np.ones(len(places), bool)


@dataclass(frozen=True, eq=False)
class ElevationModel:
    heights: Array
    """Metres, in rows from south to north."""
    known: Array
    corner: Array
    """East and north of the first cell's centre."""
    step_m: float

    @classmethod
    def read(cls, path: Path, frame: LocalFrame, places: Array) -> "ElevationModel":
        """Resample the part around some places onto the local frame."""
        from scipy import ndimage

        low, high = places.min(0) - _MARGIN_M, places.max(0) + _MARGIN_M
        step_m = max(1.0, float((high - low).max()) / _MAX_SIDE)
        heights = _resampled(path, frame, low, high, step_m)
        known = np.isfinite(heights)
        if known.any() and not known.all():
            heights = heights[tuple(ndimage.distance_transform_edt(~known, None, False, True))]
        return cls(heights, known, low + step_m / 2, step_m)

    def _cells(self, places: Array) -> Array:
        return ((places - self.corner) / self.step_m).T[::-1]

    def height(self, places: Array) -> Array:
        from scipy import ndimage

        return ndimage.map_coordinates(self.heights, self._cells(places), float, order=1, mode="nearest")

    def knows(self, places: Array) -> Array:
        from scipy import ndimage

        return ndimage.map_coordinates(self.known, self._cells(places), order=0, mode="constant")

    def meet(self, lines: Lines, lift: Array | float = 0) -> Array:
        """Walk down each line in steps that shrink with its clearance, so that it passes through no ridge."""
        height = lines.origin[:, 2].copy()
        # This pace cannot overshoot ground that rises at 45 degrees or less, and comes back from steeper.
        pace = 1 / (1 + np.linalg.norm(lines.slope, axis=1))
        for step in range(8 * _STEPS):
            clearance = height - self.height(lines.at(height)) - lift
            height -= pace * clearance
            if not (np.abs(clearance) > (0.01 if step < _STEPS else 0.5)).any():
                break
        return height


def check_elevation(path: Path) -> None:
    """Refuse a file that is no elevation model, before any work is done."""
    _resampled(path, LocalFrame(0, 0), np.zeros(2), np.ones(2), 1)


def _resampled(path: Path, frame: LocalFrame, low: Array, high: Array, step_m: float) -> Array:
    """Heights in metres, NaN where the file has none."""
    import rasterio
    from rasterio.warp import Resampling, reproject

    if not path.is_file():
        raise InputError(path, "no such file")
    columns, rows = np.ceil((high - low) / step_m).astype(int)
    west, south = frame.to_degrees(low)
    across, up = (frame.to_degrees(low + step_m) - (west, south) + 180) % 360 - 180
    grid = rasterio.Affine(across, 0, west, 0, -up, south + rows * up)
    heights = np.full((rows, columns), np.nan, np.float32)
    try:
        with rasterio.open(path, driver="GTiff") as source:
            if not source.crs:
                raise InputError(path, "is not georeferenced, so it cannot serve as an elevation model")
            if source.count > 2:
                raise InputError(path, f"has {source.count} bands; an elevation model has one, of heights")
            reproject(
                rasterio.band(source, 1),
                heights,
                dst_transform=grid,
                dst_crs="EPSG:4326",
                dst_nodata=np.nan,
                resampling=Resampling.bilinear,
            )
            in_feet = (source.units[0] or "").lower().endswith(("ft", "foot", "feet"))
            heights = (heights * source.scales[0] + source.offsets[0]) * (_METRES_PER_FOOT if in_feet else 1)
    except (rasterio.errors.RasterioError, rasterio._err.CPLE_BaseError) as error:
        raise InputError(path, f"cannot be read as a GeoTIFF ({error})") from None
    # Files often mark voids with -9999 or -32768 without declaring it.
    heights[(heights < -500) | (heights > 9000)] = np.nan
    return heights[::-1]
