"""Detections as points or polygons on the ground."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from duskdet.ops import boxes
from duskdet.results.rows import Result
from duskdet.spec import ModelSpec
from duskdet.types import Array, Detections

if TYPE_CHECKING:
    from duskdet.io.georeference import Georeference


@dataclass(frozen=True)
class Layer:
    """What all the features of one file share."""

    points: bool
    is_own_system: bool = False
    """Whether the coordinates are the maps' own. If not, they are WGS 84."""
    crs: str | None = "EPSG:4326"
    """None for maps that have a grid but name no system."""

    @classmethod
    def of(cls, spec: ModelSpec, georeferences: Sequence["Georeference | None"]) -> "Layer":
        """A photo has no georeference, and gives points: the box of an upright object is no outline on the ground."""
        maps = [georeference for georeference in georeferences if georeference]
        if not maps or len(maps) < len(georeferences):
            return cls(points=True)
        points, crs = spec.box_type == "points", maps[0].crs
        if any(georeference.crs != crs for georeference in maps):
            return cls(points)
        return cls(points, is_own_system=True, crs=crs.to_wkt() if crs else None)

    def in_wgs84(self) -> "Layer":
        return Layer(self.points)

    def coordinates(self, result: Result, found: Detections) -> Array:
        """(N, 1, 2) points or (N, 5, 2) closed, counter-clockwise rings. NaN where the position is not known."""
        if self.points and not self.is_own_system:
            return result.lonlat(found)[:, None]
        assert result.georeference is not None
        pixels = found.centres[:, None] if self.points else boxes.corners_of(found)
        if self.is_own_system:
            places = result.georeference.to_map(pixels)
        else:
            places = _on_one_side_of_the_antimeridian(result.georeference.to_lonlat(pixels))
        return places if self.points else _rings(places)


def is_placed(coordinates: Array) -> Array:
    return np.isfinite(coordinates.sum((1, 2)))


def _on_one_side_of_the_antimeridian(lonlat: Array) -> Array:
    """Or a box that lies across it would reach round the whole earth."""
    turns = np.rint((lonlat[:, :, 0] - lonlat[:, :1, 0]) / 360)
    lonlat[:, :, 0] -= 360 * turns
    return lonlat


def _rings(corners: Array) -> Array:
    along, across = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 1]
    clockwise = along[:, 0] * across[:, 1] < along[:, 1] * across[:, 0]
    rings = corners[:, [0, 1, 2, 3, 0]]
    rings[clockwise] = rings[clockwise, ::-1]
    return rings
