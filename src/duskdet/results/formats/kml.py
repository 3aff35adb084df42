"""KML, for Google Earth: polygons or points in WGS 84."""

import html
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from duskdet.results.geometry import Layer, is_placed
from duskdet.results.rows import Result, fill, open_text
from duskdet.spec import ModelSpec
from duskdet.types import Array, Detections

NOT_ALLOWED_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<kml xmlns="http://www.opengis.net/kml/2.2">
<Document>
<name>detections</name>
<Style id="outline"><LineStyle><color>ff00beff</color><width>2</width></LineStyle>
<PolyStyle><fill>0</fill></PolyStyle></Style>
<Schema name="detections" id="detections"><SimpleField name="image" type="string"/>
<SimpleField name="class" type="string"/><SimpleField name="score" type="double"/></Schema>
"""
_POINT = "<Point><coordinates>%.8f,%.8f</coordinates></Point>"
_RING = "<LinearRing><coordinates>" + " ".join(["%.8f,%.8f"] * 5) + "</coordinates></LinearRing>"
_POLYGON = f"<Polygon><outerBoundaryIs>{_RING}</outerBoundaryIs></Polygon>"
_PLACEMARK = (
    '<Placemark><name>%s</name><styleUrl>#outline</styleUrl><ExtendedData><SchemaData schemaUrl="#detections">'
    '<SimpleData name="image">%s</SimpleData><SimpleData name="class">%s</SimpleData>'
    '<SimpleData name="score">%.4f</SimpleData></SchemaData></ExtendedData>%s</Placemark>\n'
)


def as_xml(text: str) -> str:
    return html.escape(NOT_ALLOWED_IN_XML.sub("\ufffd", text))


def write(path: Path, results: Iterable[Result], spec: ModelSpec, layer: Layer) -> None:
    names = np.array([as_xml(name) for name in spec.classes], object)
    with open_text(path) as stream:
        stream.write(_HEAD)
        for result in results:
            for part in filter(None, result.parts):
                stream.writelines(_placemarks(result, part, names, layer.in_wgs84()))
        stream.write("</Document>\n</kml>\n")


def _placemarks(result: Result, found: Detections, names: Array, layer: Layer) -> list[str]:
    coordinates = layer.coordinates(result, found)
    geometries = np.array(fill(_POINT if layer.points else _POLYGON, coordinates), object)
    geometries[~is_placed(coordinates)] = ""
    ids = np.full(len(found), as_xml(result.id), object)
    return fill(_PLACEMARK, names[found.class_id], ids, names[found.class_id], found.score, geometries)
