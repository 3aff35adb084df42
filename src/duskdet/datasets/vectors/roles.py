"""What each layer is for: whether it outlines the labelled area, and whether its name is a class."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import shapely

from duskdet.cameras.names import SPLIT_WORDS, fold
from duskdet.datasets.folder import DataFolder, ImagePair
from duskdet.datasets.formats.gis import LAYER_SUFFIXES
from duskdet.datasets.inferences import Inference
from duskdet.datasets.vectors import fields
from duskdet.datasets.vectors.layers import read_layers
from duskdet.datasets.vectors.placing import PlacedLayer, Raster, rasters_of
from duskdet.errors import InputError
from duskdet.types import Array

LayersByRaster = dict[Raster, list[PlacedLayer]]
_AREA_WORDS = frozenset(
    {"area", "areas", "aoi", "aois", "roi", "rois", "extent", "boundary", "bounds", "region", "regions", "coverage"}
)
_WORDS_FOR_ANY_LAYER = frozenset(
    {"label", "labels", "annotation", "annotations", "object", "objects", "points", "polygons", "boxes", "layer"}
    | {"new", "old", "more", "final", "copy", "part", "v", *SPLIT_WORDS}
)
_MIN_AREA_SIDE_PX = 64
"""Smaller polygons are objects, whatever they are called."""
_MIN_FEATURES_FOR_A_REGION = 5


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", fold(name))


def names_an_area(name: str) -> bool:
    """Such as `aoi`, `labelled_area_2` or `area of interest`, but not `study_area_trees`."""
    words = _words(name)
    return bool(words) and (words[-1] in _AREA_WORDS or words[-2:] == ["of", "interest"])


def are_large(in_pixels: Array) -> bool:
    return len(in_pixels) > 0 and bool(np.median(shapely.area(in_pixels)) >= _MIN_AREA_SIDE_PX**2)


def area_files(folder: DataFolder) -> list[Path]:
    """Wherever the labels are: the file that the description names, or else those that are named like an area."""
    stated = folder.description.labelled_area
    if stated and (folder.root / stated).is_file():
        return [folder.root / stated]
    vector_files = [path for path in folder.other_files if path.suffix.lower() in LAYER_SUFFIXES]
    if stated:
        return [path for path in vector_files if path.stem == stated or path.suffix.lower() == ".gpkg"]
    return [path for path in vector_files if names_an_area(path.stem)]


def area_layers(layers: Sequence[PlacedLayer], folder: DataFolder) -> list[PlacedLayer]:
    stated = folder.description.labelled_area
    if not stated:
        sharing = _by_raster(layers)
        return [placed for placed in layers if _looks_like_an_area(placed, sharing)]
    chosen = [placed for placed in layers if stated == placed.layer.name or folder.root / stated == placed.layer.path]
    if not chosen:
        raise InputError(folder.root, f"labelled_area: there is no file or layer '{stated}'")
    for placed in chosen:
        if not shapely.area(placed.in_pixels).any():
            raise InputError(placed.layer.path, f"labelled_area: '{placed.layer.name}' has no polygon on a map")
    return chosen


def _by_raster(layers: Sequence[PlacedLayer]) -> LayersByRaster:
    sharing = defaultdict(list)
    for placed in layers:
        for raster in placed.on:
            sharing[raster].append(placed)
    return sharing


def _looks_like_an_area(placed: PlacedLayer, sharing: LayersByRaster) -> bool:
    if not are_large(placed.in_pixels):
        return False
    is_named_after_a_map = bool(placed.named_rasters) and placed.layer.name == placed.layer.path.stem
    if names_an_area(placed.layer.name) and not is_named_after_a_map:
        return True
    return not fields.states_classes(placed.layer) and _holds_the_others(placed, sharing)


def _holds_the_others(placed: PlacedLayer, sharing: LayersByRaster) -> bool:
    """Whether nine in ten of the other layers' features on its maps lie in it, at least two to a polygon."""
    inside = total = 0
    for raster, own in placed.on.items():
        others = [other.on[raster].geometries for other in sharing[raster] if other is not placed]
        if others:
            centres = shapely.centroid(np.concatenate(others))
            inside += len(np.unique(shapely.STRtree(own.geometries).query(centres, "intersects")[0]))
            total += len(centres)
    return inside >= max(0.9 * total, 2 * len(placed.parts.geometries))


def joined(outlines: Iterable[tuple[Raster, Array]]) -> dict[ImagePair, shapely.Geometry]:
    """One area for each map, in its pixels. A map that an outline only borders on has none."""
    by_raster = defaultdict(list)
    for raster, polygons in outlines:
        by_raster[raster].append(shapely.make_valid(polygons))
    areas = {
        raster.pair: shapely.union_all(np.concatenate(parts)).intersection(raster.frame)
        for raster, parts in by_raster.items()
    }
    return {pair: area for pair, area in areas.items() if area.area >= 1}


def outlines_of(layers: Iterable[PlacedLayer]) -> list[tuple[Raster, Array]]:
    return [(raster, own.geometries) for placed in layers for raster, own in placed.on.items()]


def lone_area_layers(folder: DataFolder) -> list[PlacedLayer]:
    """For maps whose labels are in pixels, and so come with no layers."""
    paths = area_files(folder)
    rasters = rasters_of(folder) if paths else {}
    return area_layers(
        [PlacedLayer.of(layer, folder, rasters) for path in paths for layer in read_layers(path)], folder
    )


def inferences_of(areas: Sequence[PlacedLayer], folder: DataFolder) -> list[Inference]:
    if folder.description.labelled_area:
        return []
    reasons = {True: "by its name", False: "the labels lie in its polygons"}
    return [Inference("labelled_area", area.layer.name, reasons[names_an_area(area.layer.name)]) for area in areas]


def classes_from_names(layers: Sequence[PlacedLayer]) -> dict[PlacedLayer, str]:
    """`cars` beside `people` are classes. `north` beside `south` are not, as they cover different ground."""
    names = {placed: _class_in_name(placed) for placed in layers}
    for raster, own in _by_raster(layers).items():
        for first, second in combinations(own, 2):
            if names[first] != names[second] and not _lie_apart(first, second, raster):
                return {placed: name for placed, name in names.items() if name}
    return {}


def _class_in_name(placed: PlacedLayer) -> str:
    map_words = {word for raster in placed.on for word in _words(raster.pair.files.path.stem)}
    return " ".join(word for word in _words(placed.layer.name) if word not in _WORDS_FOR_ANY_LAYER | map_words)


def _lie_apart(first: PlacedLayer, second: PlacedLayer, raster: Raster) -> bool:
    features = [placed.on[raster].geometries for placed in (first, second)]
    if min(map(len, features)) < _MIN_FEATURES_FOR_A_REGION:
        return False
    hulls = [shapely.convex_hull(shapely.multipoints(shapely.centroid(own))) for own in features]
    return bool(shapely.area(shapely.intersection(*hulls)) < 0.05 * shapely.area(hulls).min())
