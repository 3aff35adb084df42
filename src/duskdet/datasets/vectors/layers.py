"""The layers of a GeoJSON file, a GeoPackage or a shapefile.

GDAL opens whatever a file turns out to be, and follows links in it. So it never sees GeoJSON, and of the others only
a checked copy without its coordinate system. The copy also keeps SQLite from touching the user's GeoPackage.
"""

import re
import sqlite3
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import shapely
from pyproj import CRS
from shapely.errors import ShapelyError
from shapely.geometry import shape as geometry_of

from duskdet.datasets.formats.parsing import expecting, read_json
from duskdet.datasets.vectors import crs
from duskdet.errors import InputError
from duskdet.io import files
from duskdet.results.formats.gis import SHAPEFILE_PARTS, is_whole_shapefile
from duskdet.types import Array

_SHAPEFILE_START = (9994).to_bytes(4, "big")
_SPATIAL_INDEX = re.compile(r'CREATE VIRTUAL TABLE ("[^"]+"|\w+) USING rtree\s*\([\w\s,]+\)', re.IGNORECASE)
_MAX_SIDECAR_BYTES = 1 << 16


@dataclass(frozen=True, eq=False)
class Layer:
    path: Path
    name: str
    crs: CRS | None
    """None if the file states none. Its coordinates are then taken as the map's own."""
    geometries: Array
    """Of shapely, one for each feature; None where a feature has none."""
    fields: dict[str, list[Any]]
    """A value for each feature, None where it is empty."""


def read_layers(path: Path) -> list[Layer]:
    if path.suffix.lower() == ".gpkg":
        return _geopackage(path)
    if path.suffix.lower() == ".shp":
        return [_shapefile(path)]
    return [_geojson(path)]


def _geojson(path: Path) -> Layer:
    document = read_json(path)
    if not isinstance(document, dict) or document.get("type") not in ("FeatureCollection", "Feature"):
        raise InputError(path, "is not GeoJSON: it is neither a FeatureCollection nor a Feature")
    with expecting("GeoJSON", path), np.errstate(invalid="ignore"):
        features = document["features"] if document["type"] == "FeatureCollection" else [document]
        try:
            geometries = [geometry_of(feature["geometry"]) if feature["geometry"] else None for feature in features]
        except (ShapelyError, RecursionError) as error:
            raise InputError(path, f"holds a geometry that is not valid GeoJSON ({error})") from None
        properties = [feature.get("properties") or {} for feature in features]
        keys = dict.fromkeys(key for own in properties for key in own)
        fields = {key: [_value(own.get(key)) for own in properties] for key in keys}
        column = np.array(geometries, object)
        return Layer(path, path.stem, _geojson_crs(document.get("crs"), column, path), column, fields)


def _geojson_crs(stated: dict[str, Any] | None, geometries: Array, path: Path) -> CRS | None:
    properties = (stated or {}).get("properties") or {}
    if stated and "code" in properties:
        return crs.from_name(f"{stated['type']}:{properties['code']}", path)
    if name := properties.get("name") or properties.get("href"):
        return crs.from_name(str(name), path)
    # The standard says WGS 84, but GDAL also names no system where the layer's has no code.
    vertices = shapely.get_coordinates(geometries)
    return None if len(vertices) and (np.abs(vertices) > 360).any(1).mean() > 0.5 else crs.WGS84


def _shapefile(path: Path) -> Layer:
    parts = (path.with_suffix(spelling) for suffix in SHAPEFILE_PARTS for spelling in (suffix.upper(), suffix))
    beside = {part.suffix.lower(): part for part in (*parts, path) if part.is_file()}
    if missing := [suffix for suffix in (".shx", ".dbf") if suffix not in beside]:
        raise InputError(path, f"is only a part of a shapefile: {path.stem}{missing[0]} is missing")
    system = None
    if ".prj" in beside and (text := files.read_bytes(beside[".prj"], _MAX_SIDECAR_BYTES).strip()):
        system = crs.from_wkt(text.decode("utf-8-sig", "replace"), beside[".prj"])
    with TemporaryDirectory() as folder:
        copy = Path(folder, "layer.shp")
        for suffix in beside.keys() & {".shp", ".shx", ".dbf", ".cpg"}:
            _copy(beside[suffix], copy.with_suffix(suffix))
        with copy.open("rb") as file:
            if file.read(4) != _SHAPEFILE_START:
                raise InputError(path, "is not a shapefile")
        if not is_whole_shapefile(copy):
            raise InputError(path, "is truncated, or its .shx or .dbf file is")
        return Layer(path, path.stem, system, *_read_with_gdal(copy, "layer", path))


def _geopackage(path: Path) -> list[Layer]:
    with TemporaryDirectory() as folder:
        copy = Path(folder, "layers.gpkg")
        _copy(path, copy)
        # While QGIS has the file open, the latest edits are in this log.
        if (log := path.with_name(f"{path.name}-wal")).is_file():
            _copy(log, copy.with_name(f"{copy.name}-wal"))
        try:
            with closing(sqlite3.connect(copy, isolation_level=None)) as database:
                _keep_only_tables(database, path)
                systems = _take_out_systems(database, path)
        except sqlite3.Error as error:
            raise InputError(path, f"is not a whole GeoPackage ({error})") from None
        return [
            Layer(path, name if len(systems) > 1 else path.stem, system, *_read_with_gdal(copy, name, path))
            for name, system in systems.items()
        ]


def _keep_only_tables(database: sqlite3.Connection, path: Path) -> None:
    """Views, triggers and virtual tables are programs, which GDAL would run with access to other files."""
    database.executescript("PRAGMA trusted_schema = OFF; PRAGMA journal_mode = DELETE; PRAGMA synchronous = OFF")
    for kind, name, page, sql in database.execute("SELECT type, name, rootpage, sql FROM sqlite_master").fetchall():
        if kind in ("view", "trigger"):
            quoted = name.replace('"', '""')
            database.execute(f'DROP {kind} IF EXISTS "{quoted}"')
        elif not (kind == "index" or page or _SPATIAL_INDEX.fullmatch(sql or "")):
            raise InputError(path, f"holds the virtual table '{name}', which is refused; export the layer anew")


def _take_out_systems(database: sqlite3.Connection, path: Path) -> dict[str, CRS | None]:
    """The coordinate system of each layer, of which none is left in the file."""
    rows = database.execute(
        "SELECT table_name, organization, organization_coordsys_id, definition FROM gpkg_geometry_columns"
        " JOIN sqlite_master ON name = table_name COLLATE NOCASE LEFT JOIN gpkg_spatial_ref_sys USING (srs_id)"
    ).fetchall()
    systems: dict[str, CRS | None] = {}
    for name, organization, code, definition in rows:
        if str(organization).upper() in ("EPSG", "ESRI"):
            systems[name] = crs.from_name(f"{organization}:{code}", path)
        elif str(definition).upper().startswith(("UNDEFINED", "NONE", "LOCAL_CS")):
            systems[name] = None
        else:
            systems[name] = crs.from_wkt(str(definition), path)
    database.execute("DELETE FROM gpkg_spatial_ref_sys")
    return systems


def _copy(source: Path, target: Path) -> None:
    with files.naming(target):
        target.write_bytes(files.read_bytes(source, files.MAX_TABLE_BYTES))


def _read_with_gdal(copy: Path, layer: str, path: Path) -> tuple[Array, dict[str, list[Any]]]:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with warnings.catch_warnings(action="ignore"):
            about, _, geometries, columns = pyogrio.raw.read(copy, layer, force_2d=True, datetime_as_string=True)
            shapes = shapely.from_wkb(geometries, on_invalid="ignore")
    except (DataSourceError, DataLayerError, ShapelyError, UnicodeError, LookupError) as error:
        cause = str(error).replace(str(copy), path.name)
        raise InputError(path, f"cannot be read ({cause[:200]})") from None
    return shapes, {name: _values(column.tolist()) for name, column in zip(about["fields"], columns, strict=True)}


def _values(column: Sequence[Any]) -> list[Any]:
    return [_value(value) for value in column]


def _value(value: Any) -> Any:
    """Empty cells come as None, NaN or blank text, and whole numbers beside them as floats."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return None if isinstance(value, float) and np.isnan(value) else value
