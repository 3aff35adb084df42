"""From a layer's geometries to points and boxes in the pixels of the maps that they lie on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from duskdet.cameras.pairs import open_map
from duskdet.datasets.folder import DataFolder, ImagePair
from duskdet.datasets.vectors import crs
from duskdet.datasets.vectors.layers import Layer
from duskdet.errors import InputError
from duskdet.ops import boxes
from duskdet.types import Array, PairFiles

_POINT, _LINE, _POLYGON, _FIRST_COLLECTION = 0, 1, 3, 4
"""shapely's type ids."""


@dataclass(frozen=True, eq=False)
class Raster:
    pair: ImagePair
    crs_wkt: str | None
    to_map: Array
    """3x3, from pixels to the map's own coordinates."""

    @classmethod
    def of(cls, pair: ImagePair) -> "Raster | None":
        """None if the pair is not georeferenced, or cannot be read."""
        if not pair.sizes:
            return None
        # An infrared image without coordinates is registered to the visible one, which has them.
        opened = open_map(pair.files)
        if opened is None and pair.files.visible and pair.files.infrared:
            opened = open_map(PairFiles(pair.files.id, pair.files.visible))
        if opened is None:
            return None
        with closing(opened):
            if (place := opened.georeference) is None:
                return None
            return cls(pair, place.crs.to_wkt() if place.crs else None, np.reshape(tuple(place.transform), (3, 3)))

    @cached_property
    def frame(self) -> shapely.Polygon:
        return shapely.box(0, 0, *self.pair.size_of(None))

    @cached_property
    def footprint(self) -> shapely.Polygon:
        return shapely.transform(self.frame, lambda pixels: boxes.project(pixels, self.to_map))

    def to_pixels(self, geometries: Array) -> Array:
        return shapely.transform(geometries, lambda places: boxes.project(places, np.linalg.inv(self.to_map)))


@dataclass(frozen=True, eq=False)
class Parts:
    """A layer's separate points and polygons. A feature may have several."""

    geometries: Array
    feature: Array
    """The index of the feature that each belongs to."""

    @classmethod
    def of(cls, layer: Layer) -> "Parts":
        geometries, feature = layer.geometries, np.arange(len(layer.geometries))
        while (shapely.get_type_id(geometries) >= _FIRST_COLLECTION).any():
            geometries, parents = shapely.get_parts(geometries, return_index=True)
            feature = feature[parents]
        geometries = geometries.copy()
        is_outline = (shapely.get_type_id(geometries) == _LINE) & (shapely.get_num_points(geometries) > 3)
        for index in np.flatnonzero(is_outline & shapely.is_closed(geometries)):
            geometries[index] = shapely.Polygon(geometries[index].coords)
        usable = np.isin(shapely.get_type_id(geometries), (_POINT, _POLYGON)) & ~shapely.is_empty(geometries)
        if not np.isfinite(shapely.get_coordinates(geometries[usable])).all():
            raise InputError(layer.path, "holds a coordinate that is not a finite number")
        return cls(shapely.force_2d(geometries[usable]), feature[usable])

    def with_close_parts_joined(self) -> "Parts":
        """A feature's polygons are one object if the gap is small beside them, as where a branch hides a car."""
        polygons = np.flatnonzero(shapely.get_type_id(self.geometries) == _POLYGON)
        shared = polygons[np.bincount(self.feature, minlength=1)[self.feature[polygons]] > 1]
        if not len(shared):
            return self
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        own = self.geometries[shared]
        first, second = shapely.STRtree(own).query(own, "dwithin", np.sqrt(shapely.area(own)) / 8)
        same = self.feature[shared[first]] == self.feature[shared[second]]
        links = coo_array((np.ones(same.sum()), (first[same], second[same])), (len(own), len(own)))
        group = connected_components(links, directed=False)[1]
        order = np.argsort(group, kind="stable")
        joined = shapely.multipolygons(own[order], indices=group[order])
        leaders = shared[np.unique(group, return_index=True)[1]]
        geometries, keep = self.geometries.copy(), np.ones(len(self.geometries), bool)
        keep[shared] = False
        geometries[leaders], keep[leaders] = joined, True
        return Parts(geometries[keep], self.feature[keep])


@dataclass(frozen=True, eq=False)
class OnRaster:
    """Those of a layer's parts that touch one map."""

    index: Array
    geometries: Array
    """In the map's pixels."""


@dataclass(frozen=True, eq=False)
class PlacedLayer:
    layer: Layer
    parts: Parts
    on: dict[Raster, OnRaster]
    named_rasters: Sequence[Raster]
    """Those that the file is named after. If there are any, it is for them alone."""

    @classmethod
    def of(cls, layer: Layer, folder: DataFolder, rasters: Mapping[ImagePair, Raster]) -> "PlacedLayer":
        named = folder.find(folder.name_of(layer.path))
        candidates = [rasters[pair] for pair in named or rasters if pair in rasters]
        if not candidates:
            image = (named or folder.pairs)[0].files.path
            raise InputError(image, f"is not georeferenced, so {layer.path.name} cannot be placed on it")
        parts = Parts.of(layer).with_close_parts_joined()
        return cls(layer, parts, _place(layer, parts, candidates), candidates if named else ())

    @property
    def in_pixels(self) -> Array:
        """What lies on each map, one map after the other."""
        return np.concatenate([np.zeros(0, object), *(own.geometries for own in self.on.values())])

    @property
    def index(self) -> Array:
        """Which part each of `in_pixels` is."""
        return np.concatenate([np.zeros(0, np.int64), *(own.index for own in self.on.values())])


def rasters_of(folder: DataFolder) -> dict[ImagePair, Raster]:
    return {pair: raster for pair in folder.pairs if (raster := Raster.of(pair))}


def _place(layer: Layer, parts: Parts, rasters: Sequence[Raster]) -> dict[Raster, OnRaster]:
    by_system = defaultdict(list)
    for raster in rasters:
        by_system[raster.crs_wkt].append(raster)
    placed = {}
    for wkt, group in by_system.items():
        target = crs.from_wkt(wkt, group[0].pair.files.path) if wkt else None
        geometries = _reprojected(parts.geometries, layer.crs, target, group[0].to_map[0, 2], layer.path)
        hit, index = shapely.STRtree(geometries).query([raster.footprint for raster in group], "intersects")
        numbers, starts = np.unique(hit, return_index=True)
        for number, own in zip(numbers, np.split(index, starts)[1:], strict=True):
            own.sort()
            placed[group[number]] = OnRaster(own, group[number].to_pixels(geometries[own]))
    return placed


def _reprojected(geometries: Array, source: CRS | None, target: CRS | None, map_x: float, path: Path) -> Array:
    """None in place of a geometry that is too far away to have coordinates in the target system."""
    if source is None or target is None or source.is_engineering or target.is_engineering:
        return geometries
    try:
        transformer = Transformer.from_crs(source, target, always_xy=True)
    except ProjError:
        raise InputError(path, f"its coordinates in '{source.name}' cannot be turned into '{target.name}'") from None
    vertices, owner = shapely.get_coordinates(geometries, return_index=True)
    moved = np.column_stack(transformer.transform(*vertices.T))
    lost = ~np.isfinite(moved).all(1)
    moved[lost] = 0
    if target.is_geographic:
        # A map may count its longitudes past 180 degrees.
        moved[:, 0] -= 360 * np.rint((moved[:, 0] - map_x) / 360)
    reprojected = shapely.set_coordinates(geometries.copy(), moved)
    reprojected[owner[lost]] = None
    return reprojected


def is_oriented(in_pixels: Array, as_stored: Array) -> bool:
    """Whether these polygons are turned rectangles, exact or drawn by hand. Other outlines stand for upright boxes."""
    is_polygon = shapely.area(in_pixels) > 0
    if not is_polygon.any():
        return False
    in_pixels, as_stored = in_pixels[is_polygon], as_stored[is_polygon]
    rectangle_area = shapely.area(shapely.oriented_envelope(in_pixels))
    fill = shapely.area(in_pixels) / rectangle_area
    # The tightest rectangle's share of the upright one: for a square, 0.97 at one degree and 0.75 at ten.
    tightness = rectangle_area / shapely.area(shapely.envelope(in_pixels))
    # What was drawn upright in another projection is a little askew on the map.
    drawn_upright = shapely.area(as_stored) > 0.99 * shapely.area(shapely.envelope(as_stored))
    is_exact = fill > 0.98
    if is_exact.mean() > 0.9 and (is_exact & (tightness < 0.97) & ~drawn_upright).any():
        return True
    return bool(((fill > 0.85) & (tightness < 0.75)).mean() > 0.25)


def coordinates(in_pixels: Array, oriented: bool) -> list[list[float]]:
    """As a `Label` has them."""
    envelopes = shapely.bounds(in_pixels).tolist()
    is_point = (shapely.get_type_id(in_pixels) == _POINT).tolist()
    found = [envelope[:2] if point else envelope for envelope, point in zip(envelopes, is_point, strict=True)]
    if oriented:
        has_area = np.flatnonzero(shapely.area(in_pixels) > 0)
        rings = shapely.get_coordinates(shapely.oriented_envelope(in_pixels[has_area])).reshape(-1, 10)
        for index, corners in zip(has_area, rings[:, :8].tolist(), strict=True):
            found[index] = corners
    return found
