"""Pascal VOC XML, with the oriented boxes that roLabelImg, CVAT, X-AnyLabeling and DroneVehicle add to it."""

from pathlib import Path
from xml.etree.ElementTree import Element

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import Format, ImageLabels, Label, warning
from duskdet.datasets.formats.parsing import is_true, read_xml, root_tag
from duskdet.errors import InputError
from duskdet.io.tables import numbers
from duskdet.types import Size

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def recognises(path: Path, start: str) -> bool:
    return root_tag(start) == "annotation" or "<bndbox" in start.lower()


def read(path: Path, size: Size, folder: DataFolder) -> ImageLabels:
    root = read_xml(path)
    if root.tag != "annotation" and root.find("object") is None:
        raise InputError(path, f"is not a Pascal VOC file: its root is <{root.tag}>, not <annotation>")
    labels, problems = [], []
    for item in root.iterfind("object"):
        name = item.findtext("name", "").strip()
        coordinates = _coordinates(item, path)
        if coordinates is None:
            problems.append(warning(path, f"skipped a '{name}' that has no box"))
        elif not name:
            raise InputError(path, "an object has no name")
        else:
            labels.append(Label(name, coordinates, ignored=is_true(item.findtext("difficult"))))
    stated = [root.findtext(f"size/{side}", "").strip() for side in ("width", "height")]
    return ImageLabels(labels, size=numbers(stated, path) if all(stated) else None, problems=problems)


def _values(element: Element, tags: tuple[str, ...], path: Path) -> list[float]:
    return numbers([element.findtext(tag, f"(no {tag})") for tag in tags], path)


def _coordinates(item: Element, path: Path) -> list[float] | None:
    box, polygon, oriented = item.find("bndbox"), item.find("polygon"), item.find("robndbox")
    if oriented is not None:
        *centre_and_size, radians = _values(oriented, ("cx", "cy", "w", "h", "angle"), path)
        return outlines.turned(outlines.from_centre_and_size(*centre_and_size), radians)
    if polygon is not None:
        return _values(polygon, tuple(f"{axis}{n}" for n in range(1, 5) for axis in "xy"), path)
    if box is None:
        return None
    return _values(box, _EDGES, path)


FORMAT = Format((".xml",), recognises, read_one=read)
