"""GeoPackage and shapefile, through GDAL: polygons or points in the maps' own coordinate system.

GDAL writes in the system's temporary folder, and the file is then copied. It would take a `!` in the user's path for an
archive, and a GeoPackage is a database, which network drives do not lock reliably.
"""

import errno
import shutil
import sqlite3
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import numpy as np

from duskdet.io import files
from duskdet.results.geometry import Layer, is_placed
from duskdet.results.rows import Result
from duskdet.spec import ModelSpec
from duskdet.types import Array, Detections

SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
"""The files that lie beside a .shp."""
_LAYER = "detections"
_FIELDS = ["id", "class", "score", "x1", "y1", "x2", "y2"]
_BATCH = 100_000
"""Features held in memory. GDAL indexes the first batch of a GeoPackage twice as fast as the later ones."""
_WKB_POINT = np.dtype([("byte_order", "u1"), ("kind", "<u4"), ("xy", "<f8", (1, 2))])
_WKB_POLYGON = np.dtype([("byte_order", "u1"), ("kind", "<u4"), ("counts", "<u4", 2), ("xy", "<f8", (5, 2))])


@dataclass(frozen=True, eq=False)
class _Piece:
    id: str
    found: Detections
    coordinates: Array


def write_geopackage(out: Path, results: Iterable[Result], spec: ModelSpec, layer: Layer) -> None:
    with TemporaryDirectory() as folder:
        draft = Path(folder, f"{_LAYER}.gpkg")
        with files.naming(out, stand_in=draft):
            # Version 1.2 opens in every QGIS and ArcGIS without a warning.
            _write(draft, "GPKG", _batches(results, layer), spec, layer, {"VERSION": "1.2"})
            if not _is_fully_indexed(draft):
                raise _failure(draft, "it was cut short")
        _publish({out: draft})


def write_shapefile(out: Path, results: Iterable[Result], spec: ModelSpec, layer: Layer) -> None:
    with TemporaryDirectory() as folder:
        draft = Path(folder, f"{_LAYER}.shp")
        with files.naming(out, stand_in=draft):
            _write(draft, "ESRI Shapefile", _batches(results, layer), spec, layer, {})
            if not is_whole_shapefile(draft):
                raise _failure(draft, "it was cut short")
        suffixes = [suffix for suffix in SHAPEFILE_PARTS if layer.crs or suffix != ".prj"]
        _publish({out: draft} | {out.with_suffix(suffix): draft.with_suffix(suffix) for suffix in suffixes})


def _publish(drafts: dict[Path, Path]) -> None:
    """No file takes its name until all are copied, and the first takes it last."""
    with ExitStack() as stack:
        for path, draft in drafts.items():
            temporary = stack.enter_context(files.atomic(path))
            with draft.open("rb") as source, temporary.open("wb") as target:
                shutil.copyfileobj(source, target)


def _batches(results: Iterable[Result], layer: Layer) -> Iterator[list[_Piece]]:
    """At least one, so that a file without detections has its layer too."""
    nothing = _Piece("", Detections.empty(), np.zeros((0, 1 if layer.points else 5, 2)))
    batch, count = [nothing], 0
    for result in results:
        # GDAL takes only valid text, which a file's name need not be.
        pair_id = result.id.encode(errors="backslashreplace").decode()
        for part in filter(None, result.parts):
            if count >= _BATCH:
                yield batch
                batch, count = [], 0
            batch.append(_Piece(pair_id, part, layer.coordinates(result, part)))
            count += len(part)
    yield batch


def _write(
    path: Path, driver: str, batches: Iterable[list[_Piece]], spec: ModelSpec, layer: Layer, options: dict[str, str]
) -> None:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    names, written = np.array(spec.classes, object), 0
    try:
        for batch in batches:
            found = Detections.concatenate([piece.found for piece in batch])
            ids = np.concatenate([np.full(len(piece.found), piece.id, object) for piece in batch])
            score, box = found.score.astype(np.float64).round(4), found.xyxy.astype(np.float64).round(2)
            with warnings.catch_warnings(action="ignore"):
                pyogrio.raw.write(
                    path,
                    _as_wkb(np.concatenate([piece.coordinates for piece in batch]), layer.points),
                    [ids, names[found.class_id], score, *np.ascontiguousarray(box.T)],
                    _FIELDS,
                    layer=_LAYER,
                    driver=driver,
                    geometry_type="Point" if layer.points else "Polygon",
                    crs=layer.crs,
                    encoding="UTF-8",
                    append=written > 0,
                    dataset_options=options,
                )
            written += len(found)
        # GDAL passes over an error in closing a file.
        stored = pyogrio.read_info(path, force_feature_count=True)
    except (DataSourceError, DataLayerError) as error:
        raise _failure(path, str(error).splitlines()[0].rpartition(": ")[2]) from None
    if stored["features"] != written or (layer.crs and stored["crs"] is None):
        raise _failure(path, "it was cut short")


def _failure(path: Path, cause: str) -> OSError:
    return OSError(errno.EIO, f"cannot be written ({cause}); is the disk of {gettempdir()} full?", str(path))


def _as_wkb(coordinates: Array, points: bool) -> Array:
    """Well-known binary. As every geometry has one length, NumPy lays it out much faster than shapely."""
    table = np.empty(len(coordinates), _WKB_POINT if points else _WKB_POLYGON)
    table["byte_order"], table["kind"], table["xy"] = 1, 1 if points else 3, coordinates
    if not points:
        table["counts"] = 1, 5
    geometries = table.view(f"V{table.itemsize}").astype(object)
    geometries[~is_placed(coordinates)] = None
    return geometries


def _is_fully_indexed(path: Path) -> bool:
    """GDAL builds the spatial index as it closes the file. A GIS does not draw features that the index lacks."""
    query = f"SELECT (SELECT count(geom) FROM {_LAYER}) = (SELECT count(*) FROM rtree_{_LAYER}_geom_rowid)"
    try:
        with closing(sqlite3.connect(path)) as database:
            return bool(database.execute(query).fetchone()[0])
    except sqlite3.Error:
        return False


def is_whole_shapefile(main: Path) -> bool:
    """Whether its files are as long as their headers say. GDAL neither notices a short one nor fails to write it."""
    index, table = main.with_suffix(".shx"), main.with_suffix(".dbf")
    stated = {main: _stated_length(main), index: _stated_length(index), table: _stated_table_length(table)}
    return all(0 < length <= part.stat().st_size for part, length in stated.items())


def _stated_length(path: Path) -> int:
    """Of a .shp or .shx file, whose header counts 16-bit words."""
    with path.open("rb") as file:
        return 2 * int.from_bytes(file.read(28)[24:], "big")


def _stated_table_length(path: Path) -> int:
    with path.open("rb") as file:
        header = file.read(12)
    records, header_length, record_length = (
        int.from_bytes(field, "little") for field in (header[4:8], header[8:10], header[10:12])
    )
    return header_length + records * record_length
