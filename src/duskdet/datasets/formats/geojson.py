"""GeoJSON points and polygons, placed on georeferenced rasters by their coordinates."""

from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from duskdet.cameras.pairs import open_map
from duskdet.datasets.formats.coco import load_json
from duskdet.datasets.formats.points import DEFAULT_CLASS
from duskdet.datasets.formats.source import Label, Source
from duskdet.errors import InputError
from duskdet.ops import boxes
from duskdet.types import Array

_CLASS_KEYS = ("class", "label", "category", "class_name")


def read(source: Source) -> None:
    from rasterio.errors import CRSError

    for path in source.with_suffix(".geojson", ".json"):
        try:
            document = load_json(path)
            if isinstance(document, dict) and document.get("type") in ("FeatureCollection", "Feature"):
                _place(source, path, document)
        except InputError as error:
            source.error(error)
        except (KeyError, TypeError, AttributeError, ValueError, IndexError, CRSError) as error:
            source.error(InputError(path, f"is not valid GeoJSON ({type(error).__name__}: {error})"))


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


def _place(source: Source, path: Path, document: dict[str, Any]) -> None:
    names, outlines = [], []
    for feature in document.get("features", [document]):
        properties = {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
        name = next((str(properties[key]) for key in _CLASS_KEYS if properties.get(key) is not None), DEFAULT_CLASS)
        for outline in _outlines(feature["geometry"], path) if feature.get("geometry") else []:
            names.append(name)
            outlines.append(outline)
    subjects = source.find(path.stem, *source.place(path).words) or source.subjects
    for subject in subjects:
        subject.labelled = True
    if not outlines:
        return
    crs, vertices = _crs(document, path), np.concatenate(outlines)
    if not np.isfinite(vertices).all() or (crs == "OGC:CRS84" and (np.abs(vertices) > (360, 90)).any()):
        raise InputError(path, "its coordinates are not longitude, latitude, and it names no other system")
    starts = np.cumsum([0, *map(len, outlines)])
    placed = np.zeros(len(outlines), bool)
    for subject in subjects:
        if (opened := open_map(subject.files)) is None or opened.georeference is None:
            raise InputError(subject.files.path, f"is not georeferenced, so {path.name} cannot be placed on it")
        with closing(opened):
            pixels = opened.georeference.to_pixels(vertices, crs)
        on_map = np.logical_or.reduceat(boxes.inside(pixels, (0, 0, *opened.size)), starts[:-1])
        placed |= on_map
        for index in np.flatnonzero(on_map):
            outline = pixels[starts[index] : starts[index + 1]]
            if len(outline) > 1:
                outline = cv2.boxPoints(cv2.minAreaRect((outline - outline[0]).astype(np.float32))) + outline[0]
            subject.labels.append(Label(names[index], outline.ravel().tolist(), path))
    if not placed.any():
        raise InputError(path, "none of its features lies on a raster; are longitude and latitude swapped?")
    if not placed.all():
        source.warn(path, f"{np.count_nonzero(~placed)} features lie on no raster and are left out")
