"""Pascal VOC XML, as LLVIP and M3FD use it, and with DroneVehicle's polygons."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from duskdet.datasets.formats.source import Label, Source, Subject, numbers
from duskdet.errors import InputError
from duskdet.io import files

MAX_DEPTH = 32
_BOX = ("xmin", "ymin", "xmax", "ymax")
_POLYGON = tuple(f"{axis}{index}" for index in range(1, 5) for axis in "xy")


def read(source: Source) -> None:
    def parse(path: Path, subject: Subject) -> list[Label]:
        root = _document(path)
        stated = [root.findtext(f"size/{side}", "").strip() for side in ("width", "height")]
        if all(stated):
            check_stated_size(numbers(stated, path), subject, path)
        labels = []
        for item in root.iterfind("object"):
            polygon = item.find("polygon")
            shape, keys = (item.find("bndbox"), _BOX) if polygon is None else (polygon, _POLYGON)
            name = item.findtext("name", "").strip()
            if shape is None:
                source.warn(path, f"skipped a '{name}' that has no box")
            elif not name:
                raise InputError(path, "an object has no name")
            else:
                difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
                values = numbers([shape.findtext(key, f"(no {key})") for key in keys], path)
                labels.append(Label(name, values, path, ignored=difficult))
        return labels

    source.read_each([path for path in source.with_suffix(".xml") if not path.name.endswith(".aux.xml")], parse)


def check_stated_size(stated: list[float], subject: Subject, path: Path) -> None:
    """Labels drawn on an image of another size would silently land in the wrong place."""
    size = round(stated[0]), round(stated[1])
    if 0 in size or size == subject.size:
        return
    subject.camera = next((camera for camera, actual in subject.sizes.items() if actual == size), None)
    if subject.camera is None:
        actual = "x".join(map(str, subject.size))
        raise InputError(path, f"is for a {size[0]}x{size[1]} image, but {subject.files.path} is {actual} as displayed")


def _document(path: Path) -> Element:
    try:
        root: Element = ElementTree.fromstring(files.read_bytes(path, files.MAX_TEXT_BYTES).lstrip())
    except DefusedXmlException:
        raise InputError(path, "declares XML entities, which are refused") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(path, f"is not well-formed XML ({error})") from None
    level = [root]
    for _ in range(MAX_DEPTH):
        for element in level:
            element.tag = element.tag.rpartition("}")[2].lower()
        if not (level := [child for element in level for child in element]):
            break
    else:
        raise InputError(path, f"nests elements past the limit of {MAX_DEPTH} levels")
    if root.tag != "annotation" and root.find("object") is None:
        raise InputError(path, f"is not a Pascal VOC file: its root is <{root.tag}>, not <annotation>")
    return root
