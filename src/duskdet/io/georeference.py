"""Where a raster's pixels lie: in a map's coordinates, on the earth, and how large they are."""

import logging
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from rasterio import Affine, warp

from duskdet.ops import boxes
from duskdet.types import Array, Size

WGS84 = "OGC:CRS84"
_METRES_PER_DEGREE = 111_195
_MAX_CONTROL_POINT_ERROR_PX = 3
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Georeference:
    crs: Any
    """A rasterio CRS, or None if the file has a grid but names no system."""
    transform: Any
    """Affine, from pixels to the map's coordinates."""

    @property
    def on_earth(self) -> bool:
        """Whether it has longitudes and latitudes. A site's local grid has none."""
        return bool(self.crs and (self.crs.is_geographic or self.crs.is_projected))

    @property
    def matrix(self) -> Array:
        """`transform` as 3x3."""
        return np.reshape(tuple(self.transform), (3, 3))

    def to_map(self, points: Array) -> Array:
        """(N, 2) pixels to the map's own coordinates."""
        return boxes.project(points.astype(np.float64), self.matrix)

    def to_lonlat(self, points: Array) -> Array:
        """(..., 2) pixels to WGS 84 longitude and latitude."""
        x, y = self.to_map(points.reshape(-1, 2)).T
        longitude, latitude = np.array(warp.transform(self.crs, WGS84, x, y))
        return np.column_stack([_near(longitude, 0), latitude]).reshape(points.shape)

    def to_pixels(self, points: Array, crs: Any = WGS84) -> Array:
        """(N, 2) coordinates in this system to pixels. On a local grid they must be the map's own."""
        x, y = points.T
        if self.on_earth:
            x, y = np.array(warp.transform(crs, self.crs, x, y))
            # A map across the antimeridian counts on past 180 degrees.
            if self.crs.is_geographic and abs(self.transform.a) < 0.01:
                x = _near(x, self.transform.c)
        return boxes.project(np.column_stack([x, y]), np.reshape(tuple(~self.transform), (3, 3)))

    def pixel_m(self, size: Size) -> tuple[float, float]:
        """A pixel's width and height on the ground at the middle of the map, whatever its unit and distortion."""
        points = np.array(size) / 2 + np.array([[0, 0], [1, 0], [0, 1]])
        places = self.to_lonlat(points) if self.on_earth else self.to_map(points)
        steps = places[1:] - places[0]
        if self.on_earth or (self.crs is None and _look_like_degrees(places[0], steps)):
            steps[:, 0] = _near(steps[:, 0], 0) * np.cos(np.radians(places[0, 1]))
            steps *= _METRES_PER_DEGREE
        elif self.crs:
            steps *= self.crs.units_factor[1]
        width = float(np.hypot(*steps[0]))
        return width, float(abs(np.linalg.det(steps))) / width


def _near(longitudes: Array, middle: float) -> Array:
    """The same meridians, within 180 degrees of this one."""
    return longitudes - 360 * np.rint((longitudes - middle) / 360)


def _look_like_degrees(place: Array, steps: Array) -> bool:
    return bool(np.abs(steps).max() < 1e-3 and abs(place[0]) <= 360 and abs(place[1]) < 90)


def georeference_of(raster: Any, path: Path) -> Georeference | None:
    """From an open rasterio file's grid, or else from its ground control points."""
    grid = raster.transform
    counts_pixels = (grid.a, grid.b, grid.c, grid.d, abs(grid.e)) == (1, 0, 0, 0, 1) and grid.f in (0, raster.height)
    if not counts_pixels and not grid.is_degenerate:
        return Georeference(raster.crs or None, grid)
    points, crs = raster.gcps
    if not points:
        return None
    pixels = np.array([[point.col, point.row, 1] for point in points])
    places = np.array([[point.x, point.y] for point in points])
    if crs and crs.is_geographic:
        places[:, 0] = _near(places[:, 0], places[0, 0])
    fit, _, rank, _ = np.linalg.lstsq(pixels, places)
    if rank < 3 or np.linalg.matrix_rank(fit[:2]) < 2:
        _warn_once(path, "its control points lie in one line")
        return None
    error = np.linalg.norm((pixels @ fit - places) @ np.linalg.inv(fit[:2]), axis=1).max()
    if error > _MAX_CONTROL_POINT_ERROR_PX:
        _warn_once(path, f"its control points are up to {error:.0f} px off any regular grid")
        return None
    return Georeference(crs or None, Affine(*fit.T.ravel()))


@lru_cache(maxsize=256)
def _warn_once(path: Path, cause: str) -> None:
    log.warning("%s: %s, so it counts as not georeferenced; gdalwarp can resample it onto a grid", path, cause)
