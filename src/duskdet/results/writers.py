"""Choosing the format of a result file, and writing it whole or not at all."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from duskdet.errors import InputError, UsageError
from duskdet.io import files
from duskdet.results.formats import coco, csv, geojson, gis, jsonl, kml, yolo
from duskdet.results.geometry import Layer
from duskdet.results.rows import Result
from duskdet.spec import ModelSpec

Format = Literal["jsonl", "csv", "geojson", "gpkg", "shp", "kml", "coco", "yolo", "mot"]
MAP_FORMATS: tuple[Format, ...] = ("geojson", "gpkg", "shp", "kml")
"""Those that need a position for what they hold."""
_BY_SUFFIX: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".csv": "csv",
    ".geojson": "geojson",
    ".gpkg": "gpkg",
    ".shp": "shp",
    ".kml": "kml",
    ".json": "coco",
    ".txt": "mot",
}
_IN_PIXELS: dict[Format, Callable[[Path, Iterable[Result], ModelSpec], None]] = {
    "jsonl": jsonl.write,
    "csv": csv.write,
    "coco": coco.write,
    "yolo": yolo.write,
}
_IN_WGS84 = {"geojson": geojson.write, "kml": kml.write}
_THROUGH_GDAL = {"gpkg": gis.write_geopackage, "shp": gis.write_shapefile}


def format_of(out: Path, allowed: tuple[Format, ...], asked: Format | None = None) -> Format:
    if asked is not None and asked not in allowed:
        raise UsageError(f"there is no format '{asked}' here; choose one of {', '.join(allowed)}")
    chosen = asked or _BY_SUFFIX.get(out.suffix.lower())
    if chosen is None or chosen not in allowed:
        suffixes = ", ".join(suffix for suffix, name in _BY_SUFFIX.items() if name in allowed)
        folder = ", or be a folder for --format yolo" if "yolo" in allowed else ""
        raise UsageError(f"{out}: the name of the output must end in one of {suffixes}{folder}")
    if chosen == "shp" and out.suffix.lower() != ".shp":
        raise UsageError(f"{out}: the name of a shapefile must end in .shp")
    if chosen != "yolo" and out.is_dir():
        raise InputError(out, "is a folder; name a file")
    return chosen


def needs_the_earth(format: Format, layer: Layer) -> bool:
    """Whether every feature needs a longitude and latitude. A site's local grid has none, but will do for some."""
    return format in _IN_WGS84 or (format in _THROUGH_GDAL and not layer.is_own_system)


def companions(out: Path, format: Format) -> list[Path]:
    """The files that are written beside `out`."""
    return [out.with_suffix(suffix) for suffix in gis.SHAPEFILE_PARTS] if format == "shp" else []


def write(out: Path, format: Format, results: Iterable[Result], spec: ModelSpec, layer: Layer | None = None) -> None:
    """Without a `layer`, features are in WGS 84."""
    layer = layer or Layer(points=spec.box_type == "points")
    if format in _THROUGH_GDAL:
        _THROUGH_GDAL[format](out, results, spec, layer)
        return
    with files.atomic(out) as temporary:
        if format in _IN_WGS84:
            _IN_WGS84[format](temporary, results, spec, layer)
        else:
            _IN_PIXELS[format](temporary, results, spec)
