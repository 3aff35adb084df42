"""The finds as files for the field: GeoJSON for a GIS, KMZ for Google Earth, GPX for a handheld, and CSV."""

import csv
import io
import json
import zipfile
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import shapely

from duskdet.io import files
from duskdet.results.formats.csv import as_text
from duskdet.results.formats.kml import NOT_ALLOWED_IN_XML
from duskdet.surveying.coverage import Coverage
from duskdet.surveying.crops import SIDE, Crops
from duskdet.surveying.state import Find, Photo

Row = dict[str, Any]
_COLUMNS = (
    "id",
    "class",
    "score",
    "latitude",
    "longitude",
    "error_m",
    "sightings",
    "covering_photos",
    "temperature_c",
    "time",
    "review",
    "photos",
)


def row_of(find: Find, photos: Sequence[Photo]) -> Row:
    """All that the results say of a find, by `_COLUMNS`."""
    longitude, latitude = find.position or (None, None)
    time = photos[find.sightings[0].photo].time
    return {
        "id": find.id,
        "class": find.class_name,
        "score": find.score,
        "latitude": latitude,
        "longitude": longitude,
        "error_m": find.error_m,
        "sightings": len(find.sightings),
        "covering_photos": find.covering,
        "temperature_c": find.temperature_c,
        "time": time.isoformat() if time else None,
        "review": "accepted" if find.accepted else "unreviewed",
        "photos": [photos[sighting.photo].name for sighting in find.sightings],
    }


def write_field_files(folder: Path, rows: Sequence[Row], crops: Crops, coverage: Coverage) -> None:
    files.write(folder / "finds.geojson", _collection(map(_feature, rows)))
    files.write(folder / "coverage.geojson", _collection(coverage_features(coverage)))
    files.write(folder / "finds.csv", _csv(rows))
    files.write(folder / "finds.gpx", _gpx(rows))
    with files.atomic(folder / "finds.kmz") as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr("doc.kml", _kml(rows, crops), zipfile.ZIP_DEFLATED)
        for name in sorted({name for names in crops.values() for name in names.values()}):
            archive.write(folder / name, name)


def _collection(features: Iterable[Row]) -> str:
    lines = ",\n".join(map(json.dumps, features))
    return f'{{"type": "FeatureCollection", "features": [\n{lines}\n]}}\n'


def _feature(row: Row) -> Row:
    point = {"type": "Point", "coordinates": [row["longitude"], row["latitude"]]}
    properties = {name: value for name, value in row.items() if name not in ("latitude", "longitude")}
    return {"type": "Feature", "geometry": None if row["latitude"] is None else point, "properties": properties}


def coverage_features(coverage: Coverage) -> list[Row]:
    kinds = {"covered": coverage.covered, "not covered": coverage.missed, "flight path": coverage.paths}
    return [
        {"type": "Feature", "geometry": _geometry(geometry), "properties": {"kind": kind}}
        for kind, geometries in kinds.items()
        for geometry in geometries
    ]


def _geometry(geometry: shapely.Geometry) -> Row:
    return shapely.geometry.mapping(shapely.transform(geometry, lambda degrees: degrees.round(7)))


def _text(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(value)
    if isinstance(value, float):
        return f"{value:.7f}".rstrip("0").removesuffix(".")
    return "" if value is None else str(value)


def _csv(rows: Sequence[Row]) -> str:
    stream = io.StringIO()
    table = csv.DictWriter(stream, _COLUMNS)
    table.writeheader()
    for row in rows:
        cells = {name: _text(value) for name, value in row.items()}
        table.writerow(cells | {name: as_text(cells[name]) for name in ("class", "photos")})
    return stream.getvalue()


def _summary(row: Row) -> str:
    parts = [f"Score {row['score']:.2f}", f"seen in {row['sightings']} of {row['covering_photos']} photos"]
    parts.append("no position" if row["error_m"] is None else f"within {row['error_m']:g} m")
    if row["temperature_c"] is not None:
        parts.append(f"{row['temperature_c']:g} °C")
    return ", ".join([*parts, row["review"]])


def _child(parent: Element, tag: str, text: str, **attributes: str) -> None:
    SubElement(parent, tag, attributes).text = NOT_ALLOWED_IN_XML.sub("\ufffd", text)


def _gpx(rows: Sequence[Row]) -> bytes:
    root = Element("gpx", version="1.1", creator="duskdet", xmlns="http://www.topografix.com/GPX/1/1")
    for row in rows:
        if row["latitude"] is not None:
            waypoint = SubElement(root, "wpt", lat=_text(row["latitude"]), lon=_text(row["longitude"]))
            _child(waypoint, "name", f"{row['id']} {row['class']}")
            _child(waypoint, "desc", _summary(row))
            _child(waypoint, "src", row["photos"][0])
            _child(waypoint, "type", row["class"])
    return tostring(root, "utf-8", xml_declaration=True)


def _kml(rows: Sequence[Row], crops: Crops) -> bytes:
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = SubElement(root, "Document")
    _child(document, "name", "finds")
    # Without this style, Google Earth would read a class or a file's name as HTML in its balloon.
    _child(SubElement(SubElement(document, "Style", id="find"), "BalloonStyle"), "text", "$[description]")
    for row in rows:
        name = f"{row['id']} {row['class']}"
        pictures = "".join(f'<img src="{path}" width="{SIDE}"> ' for path in crops[row["id"]].values())
        lines = [f"<b>{escape(name)}</b>", pictures, escape(_summary(row)), escape(row["photos"][0])]
        placemark = SubElement(document, "Placemark")
        _child(placemark, "name", name)
        _child(placemark, "description", "<br>".join(lines))
        _child(placemark, "styleUrl", "#find")
        data = SubElement(placemark, "ExtendedData")
        for column in ("class", "score", "sightings", "error_m", "review", "photos"):
            _child(SubElement(data, "Data", name=column), "value", _text(row[column]))
        if row["latitude"] is not None:
            _child(SubElement(placemark, "Point"), "coordinates", f"{_text(row['longitude'])},{_text(row['latitude'])}")
    return tostring(root, "utf-8", xml_declaration=True)
