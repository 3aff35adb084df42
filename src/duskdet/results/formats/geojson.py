"""GeoJSON: polygons or points in WGS 84, a feature to a line."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from duskdet.results.geometry import Layer, is_placed
from duskdet.results.rows import Result, fill, open_text
from duskdet.spec import ModelSpec
from duskdet.types import Array, Detections

_POSITION = "[%.8f, %.8f]"
_POINT = '{"type": "Point", "coordinates": ' + _POSITION + "}"
_POLYGON = '{"type": "Polygon", "coordinates": [[' + ", ".join([_POSITION] * 5) + "]]}"
_FEATURE = '{"type": "Feature", "geometry": %s, "properties": {"id": %s, "class": %s, "score": %.4f'
_BOX = ', "box": [%.2f, %.2f, %.2f, %.2f]'
_CORNERS = ', "corners": [[%.2f, %.2f], [%.2f, %.2f], [%.2f, %.2f], [%.2f, %.2f]]'


def write(path: Path, results: Iterable[Result], spec: ModelSpec, layer: Layer) -> None:
    names = np.array([json.dumps(name) for name in spec.classes], object)
    with open_text(path) as stream:
        stream.write('{"type": "FeatureCollection", "features": [')
        separator = "\n"
        for result in results:
            for part in filter(None, result.parts):
                stream.write(separator + ",\n".join(_features(result, part, names, layer.in_wgs84())))
                separator = ",\n"
        stream.write("\n]}\n")


def _features(result: Result, found: Detections, names: Array, layer: Layer) -> list[str]:
    coordinates = layer.coordinates(result, found)
    geometries = np.array(fill(_POINT if layer.points else _POLYGON, coordinates), object)
    geometries[~is_placed(coordinates)] = "null"
    ids = np.full(len(found), json.dumps(result.id), object)
    columns = [geometries, ids, names[found.class_id], found.score, found.xyxy]
    if found.corners is None:
        return fill(_FEATURE + _BOX + "}}", *columns)
    return fill(_FEATURE + _BOX + _CORNERS + "}}", *columns, found.corners)
