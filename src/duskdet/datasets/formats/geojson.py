"""GeoJSON points and polygons, placed on georeferenced rasters by their coordinates."""

from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from duskdet.cameras.pairs import open_map
from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats.base import DEFAULT_CLASS, Format, ImageLabels, Label, LabelFile, warning
from duskdet.datasets.formats.parsing import read_json
from duskdet.errors import InputError
from duskdet.ops import boxes
from duskdet.types import Array

_CLASS_KEYS = ("class", "label", "category", "class_name")


def recognises(path: Path, start: str) -> bool:
    return path.suffix.lower() == ".geojson" or '"Feature' in start


def read(path: Path, folder: DataFolder) -> LabelFile:
    from rasterio.errors import CRSError

    document = read_json(path)
    if not isinstance(document, dict) or document.get("type") not in ("FeatureCollection", "Feature"):
        return LabelFile([])
    try:
        return _place(folder, path, document)
    except (KeyError, TypeError, AttributeError, ValueError, IndexError, CRSError) as error:
        raise InputError(path, f"is not valid GeoJSON ({type(error).__name__}: {error})") from None


def _outlines(geometry: dict[str, Any], path: Path) -> list[Array]:
    kind, coordinates = geometry["type"], geometry.get("coordinates")
    if not coordinates:
        return []
    if kind in ("Point", "MultiPoint"):
        shapes = [[point] for point in ([coordinates] if kind == "Point" else coordinates)]
    elif kind in ("Polygon", "MultiPolygon"):
        shapes = [[point for polygon in ([coordinates] if kind == "Polygon" else coordinates) for point in polygon[0]]]
    else:
        raise InputError(path, f"holds a {kind}; labels must be points or polygons")
    return [np.array([point[:2] for point in shape], float) for shape in shapes]


def _crs(document: dict[str, Any], path: Path) -> str:
    """Only an EPSG code is passed on to PROJ, which would follow a file name or URL."""
    name = str(((document.get("crs") or {}).get("properties") or {}).get("name", "CRS84"))
    if name.endswith("CRS84"):
        return "OGC:CRS84"
    if "EPSG" not in name.upper() or not (code := name.replace("/", ":").rpartition(":")[2]).isdecimal():
        raise InputError(path, f"names the unknown coordinate system '{name}'; save it in WGS 84")
    return f"EPSG:{code}"


def _place(folder: DataFolder, path: Path, document: dict[str, Any]) -> LabelFile:
    names, outlines = [], []
    for feature in document.get("features", [document]):
        properties = {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
        name = next((str(properties[key]) for key in _CLASS_KEYS if properties.get(key) is not None), DEFAULT_CLASS)
        for outline in _outlines(feature["geometry"], path) if feature.get("geometry") else []:
            names.append(name)
            outlines.append(outline)
    pairs = folder.find(folder.name_of(path)) or folder.pairs
    if not outlines:
        return LabelFile([ImageLabels([], pair) for pair in pairs])
    crs, vertices = _crs(document, path), np.concatenate(outlines)
    if not np.isfinite(vertices).all() or (crs == "OGC:CRS84" and (np.abs(vertices) > (360, 90)).any()):
        raise InputError(path, "its coordinates are not longitude, latitude, and it names no other system")
    starts = np.cumsum([0, *map(len, outlines)])
    placed = np.zeros(len(outlines), bool)
    images = []
    for pair in pairs:
        if (opened := open_map(pair.files)) is None or opened.georeference is None:
            raise InputError(pair.files.path, f"is not georeferenced, so {path.name} cannot be placed on it")
        with closing(opened):
            pixels = opened.georeference.to_pixels(vertices, crs)
        on_map = np.logical_or.reduceat(boxes.inside(pixels, (0, 0, *opened.size)), starts[:-1])
        placed |= on_map
        labels = []
        for index in np.flatnonzero(on_map):
            outline = pixels[starts[index] : starts[index + 1]]
            if len(outline) > 1:
                outline = cv2.boxPoints(cv2.minAreaRect((outline - outline[0]).astype(np.float32))) + outline[0]
            labels.append(Label(names[index], outline.ravel().tolist()))
        images.append(ImageLabels(labels, pair))
    if not placed.any():
        raise InputError(path, "none of its features lies on a raster; are longitude and latitude swapped?")
    if placed.all():
        return LabelFile(images)
    left_out = warning(path, f"{np.count_nonzero(~placed)} features lie on no raster and are left out")
    return LabelFile(images, problems=[left_out])


FORMAT = Format((".geojson", ".json"), recognises, read_many=read, files_add_up=True)
