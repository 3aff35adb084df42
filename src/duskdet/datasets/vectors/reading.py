"""A folder's layers as labels. They are read together, since what one means depends on the others."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely

from duskdet.datasets.folder import DataFolder, ImagePair
from duskdet.datasets.formats.base import DEFAULT_CLASS, ImageLabels, Label, LabelFile, warning
from duskdet.datasets.inferences import Inference
from duskdet.datasets.problems import as_problem
from duskdet.datasets.vectors import fields, placing, roles
from duskdet.datasets.vectors.layers import read_layers
from duskdet.datasets.vectors.placing import PlacedLayer, Raster
from duskdet.errors import InputError
from duskdet.types import Array, Problem

_FORMAT_NAMES = {".gpkg": "geopackage", ".shp": "shapefile"}


@dataclass
class _File:
    """What has been read of one file so far."""

    labels: dict[ImagePair, list[Label]] = field(default_factory=dict)
    says_empty: set[ImagePair] = field(default_factory=set)
    """The maps that it is named after and has nothing on."""
    classes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    inferences: list[Inference] = field(default_factory=list)


def read_files(paths: Sequence[Path], folder: DataFolder) -> dict[Path, LabelFile]:
    found = {path: _File() for path in (*paths, *roles.area_files(folder))}
    rasters = placing.rasters_of(folder)
    if not rasters:
        # Such as a flight's path, or the finds in its photos. If there are no other labels, this becomes the error.
        cause = f"is left out: {folder.pairs[0].files.path.name} is not georeferenced, and nor is any other image"
        return {path: LabelFile([], problems=[warning(path, cause)]) for path in paths}
    layers: list[PlacedLayer] = []
    for path, file in found.items():
        with _noting_errors(file):
            layers += [PlacedLayer.of(layer, folder, rasters) for layer in read_layers(path)]
    predictions = [placed for placed in layers if fields.is_model_output(placed.layer)]
    drawn = _one_version_each([placed for placed in layers if not fields.is_model_output(placed.layer)], found)
    area_layers: list[PlacedLayer] = []
    with _noting_errors(found[paths[0]]):
        area_layers = roles.area_layers(drawn, folder)
    found[paths[0]].inferences += roles.inferences_of(area_layers, folder)
    drawn = [placed for placed in drawn if placed not in area_layers and placed.layer.path in paths]

    outlines = roles.outlines_of(area_layers)
    layer_classes = roles.classes_from_names(drawn)
    drawn_files = {placed.layer.path for placed in drawn if placed.on}
    for placed in drawn:
        with _noting_errors(file := found[placed.layer.path]):
            file.problems += _left_out(placed, has_other_labels=bool(drawn_files))
            outlines += _add_labels(placed, _class_names(placed, folder, layer_classes.get(placed), file), file)
    # Predictions are set aside later, by their file. Those in a GeoPackage that also holds labels must go now.
    for placed in (placed for placed in predictions if placed.layer.path not in drawn_files):
        with _noting_errors(file := found[placed.layer.path]):
            _add_labels(placed, _class_names(placed, folder, None, _File()), file)
    if area_layers and not any(file.labels for file in found.values()):
        layer = area_layers[0].layer
        cause = f"'{layer.name}' outlines the labelled area, but no layer holds labels"
        found[layer.path].problems.append(warning(layer.path, cause))
    _mention_the_other_maps(found, drawn, rasters)
    areas = roles.joined(outlines)
    return {path: _label_file(path, file, areas) for path, file in found.items()}


@contextmanager
def _noting_errors(file: _File) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        file.problems.append(as_problem(error))


def _one_version_each(layers: Sequence[PlacedLayer], found: Mapping[Path, _File]) -> list[PlacedLayer]:
    """A layer that was exported in two formats must not count twice."""
    first_of: dict[tuple[Path, str], PlacedLayer] = {}
    for placed in sorted(layers, key=lambda placed: placed.layer.path.suffix.lower() != ".gpkg"):
        layer = placed.layer
        first = first_of.setdefault((layer.path.parent, layer.name), placed).layer
        if len(first.geometries) != len(layer.geometries):
            cause = f"is another version of '{first.name}' in {first.path.name}; name one of them as `labels`"
            found[layer.path].problems.append(Problem("error", str(layer.path), cause))
    return list(first_of.values())


def _class_names(placed: PlacedLayer, folder: DataFolder, layer_class: str | None, file: _File) -> list[str]:
    """One for each feature."""
    layer, stated = placed.layer, folder.description.class_field
    if not placed.on:
        return []
    column = next(iter(fields.named(layer, [stated])), None) if stated else fields.class_field(layer)
    if stated and column is None:
        raise InputError(layer.path, f"class_field: it has no values in '{stated}', among {', '.join(layer.fields)}")
    if column is None:
        name = layer_class or DEFAULT_CLASS
        if layer_class:
            file.inferences.append(Inference("classes", name, "the name of a layer that has no class field"))
        if possible := fields.possible_class_fields(layer):
            advice = f"if {' or '.join(map(repr, possible[:4]))} holds the classes, name it as `class_field`"
            file.problems.append(warning(layer.path, f"all its features are of the class '{name}'; {advice}"))
        return [name] * len(layer.geometries)
    if not stated:
        file.inferences.append(Inference("class_field", column, "a usual name for it"))
    values = layer.fields[column]
    if empty := values.count(None):
        file.problems.append(
            warning(layer.path, f"{empty} features have no '{column}', and count as '{DEFAULT_CLASS}'")
        )
    are_numbers = all(value is None or str(value).isdecimal() for value in values)
    listed = folder.class_lists.near(layer.path) if are_numbers else {}
    file.classes += (listed[number] for number in sorted(listed))
    name_of = {str(number): name for number, name in listed.items()}
    if listed and (unknown := {str(value) for value in values if value is not None} - name_of.keys()):
        raise InputError(layer.path, f"'{column}' holds {min(unknown)}, but the class list has no such number")
    return [DEFAULT_CLASS if value is None else name_of.get(str(value), str(value)) for value in values]


def _add_labels(placed: PlacedLayer, names: Sequence[str], file: _File) -> list[tuple[Raster, Array]]:
    """Returns the polygons whose class says that they outline the labelled area, and are no labels."""
    index, feature = placed.index, placed.parts.feature
    part_names = np.array(names, object)[feature[index]]
    in_pixels, is_area = placed.in_pixels, np.zeros(len(feature), bool)
    for name in filter(roles.names_an_area, set(part_names)):
        is_area[index[part_names == name]] = roles.are_large(in_pixels[part_names == name])
    is_label = ~is_area[index]
    oriented = placing.is_oriented(in_pixels[is_label], placed.parts.geometries[index[is_label]])
    is_on_several_maps = np.bincount(index, minlength=len(feature)) > 1
    scores, ignored = fields.scores(placed.layer), fields.ignored(placed.layer)
    outlines = []
    for raster, own in placed.on.items():
        outlines.append((raster, own.geometries[is_area[own.index]]))
        parts, geometries = own.index[~is_area[own.index]], own.geometries[~is_area[own.index]]
        belongs_next_door = is_on_several_maps[parts] & ~shapely.intersects(raster.frame, shapely.centroid(geometries))
        rows = zip(feature[parts].tolist(), placing.coordinates(geometries, oriented), belongs_next_door, strict=True)
        file.labels.setdefault(raster.pair, []).extend(
            Label(names[row], coordinates, ignored=bool(ignored[row] or next_door), score=scores[row])
            for row, coordinates, next_door in rows
        )
    return outlines


def _left_out(placed: PlacedLayer, has_other_labels: bool) -> Iterator[Problem]:
    layer, parts = placed.layer, placed.parts
    within = "" if layer.name == layer.path.stem else f"in '{layer.name}', "
    if len(layer.geometries) and not placed.on and not has_other_labels:
        yield Problem("error", str(layer.path), within + _why_nothing_is_placed(placed))
        return
    if unusable := len(layer.geometries) - len(np.unique(parts.feature)):
        yield warning(layer.path, f"{within}{unusable} features are neither points nor polygons, and are left out")
    if elsewhere := len(parts.feature) - len(np.unique(placed.index)):
        yield warning(layer.path, f"{within}{elsewhere} features lie on no raster and are left out")


def _why_nothing_is_placed(placed: PlacedLayer) -> str:
    if not len(placed.parts.feature):
        return "no feature is a point or a polygon, as labels must be"
    if placed.layer.crs is None:
        return "it names no coordinate system, and its coordinates are not longitude, latitude or those of a raster"
    if placed.layer.crs.is_geographic:
        return "none of its features lies on a raster; are longitude and latitude swapped?"
    return f"none of its features lies on a raster; are they really in {placed.layer.crs.name}?"


def _mention_the_other_maps(
    found: Mapping[Path, _File], drawn: Sequence[PlacedLayer], rasters: Mapping[ImagePair, Raster]
) -> None:
    """A layer speaks for every map that it could lie on. Whether a bare one is background is decided later."""
    bare = set(rasters).difference(*(found[placed.layer.path].labels for placed in drawn))
    for placed in sorted(drawn, key=lambda placed: not placed.named_rasters):
        if placed.named_rasters:
            own = {raster.pair for raster in placed.named_rasters} & bare
        else:
            own = set(bare) if placed.on else set()
        file = found[placed.layer.path]
        file.labels |= {pair: [] for pair in own}
        if placed.named_rasters:
            file.says_empty |= own
        bare -= own


def _label_file(path: Path, file: _File, areas: Mapping[ImagePair, shapely.Geometry]) -> LabelFile:
    images = [
        ImageLabels(labels, pair, from_layer=True, area=areas.get(pair), is_complete=pair in file.says_empty)
        for pair, labels in file.labels.items()
    ]
    format = _FORMAT_NAMES.get(path.suffix.lower(), "geojson") if images else None
    return LabelFile(images, file.classes, file.problems, file.inferences, format)
