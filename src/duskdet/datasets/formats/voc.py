"""Pascal VOC XML, with the outlines and oriented boxes that labelling tools and DroneVehicle add to it."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

from duskdet.datasets.description import VocPixels
from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import Format, ImageLabels, Label, warning
from duskdet.datasets.formats.parsing import is_true, read_xml, root_tag
from duskdet.datasets.inferences import Inference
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
            continue
        if not name:
            raise InputError(path, "an object has no name")
        level = item.findtext("occlusion", "").strip()
        occlusion = int(level) if level in ("0", "1", "2") else None
        labels.append(Label(name, coordinates, None, is_true(item.findtext("difficult")), occlusion))
    stated = [root.findtext(f"size/{side}", "").strip() for side in ("width", "height")]
    convention, inferences = folder.description.voc_pixels, []
    boxes = [label.coordinates for label in labels if len(label.coordinates) == 4]
    if convention is None and boxes and all(value.is_integer() for box in boxes for value in box):
        convention = _convention(root, boxes)
        inferences.append(Inference("voc_pixels", convention, "by the files' writer and numbers"))
    if convention:
        labels = [_on_pixel_edges(label, convention) for label in labels]
    stated_size = numbers(stated, path) if all(stated) else None
    return ImageLabels(labels, size=stated_size, problems=problems, inferences=inferences)


def _values(element: Element, tags: tuple[str, ...], path: Path) -> list[float]:
    return numbers([element.findtext(tag, f"(no {tag})") for tag in tags], path)


def _coordinates(item: Element, path: Path) -> list[float] | None:
    box, polygon, oriented = item.find("bndbox"), item.find("polygon"), item.find("robndbox")
    if oriented is not None:
        *centre_and_size, radians = _values(oriented, ("cx", "cy", "w", "h", "angle"), path)
        return outlines.turned(outlines.from_centre_and_size(*centre_and_size), radians)
    if box is None:
        if polygon is None:
            return None
        outline = _outline(polygon, path)
        return outline if len(outline) == 8 else outlines.envelope(outline)
    if box.find("xmin") is None and box.find("w") is not None:
        return outlines.from_corner_and_size(*_values(box, ("x", "y", "w", "h"), path))
    edges = _values(box, _EDGES, path)
    # Roboflow gives an oriented box as an outline beside its upright box, and CVAT as an attribute.
    if polygon is not None and len(polygon) in (8, 10):
        outline = outlines.without_closing_point(_outline(polygon, path))
        if outlines.is_rectangle(outline) and not outlines.is_upright(outline):
            return outline
    degrees = item.findtext("attributes/attribute[name='rotation']/value")
    return outlines.turned_by_degrees(edges, numbers([degrees], path)[0]) if degrees else edges


def _outline(polygon: Element, path: Path) -> list[float]:
    texts = {child.tag: child.text for child in polygon}
    count = max(3, sum(re.fullmatch(r"x\d+", tag) is not None for tag in texts))
    tags = [f"{axis}{number}" for number in range(1, count + 1) for axis in "xy"]
    return numbers([texts.get(tag, f"(no {tag})") for tag in tags], path)


def _on_pixel_edges(label: Label, convention: VocPixels) -> Label:
    if len(label.coordinates) != 4:
        return label
    left, top, right, bottom = label.coordinates
    if convention != "edges":
        left, top = left - 1, top - 1
    if convention == "edges-from-1":
        right, bottom = right - 1, bottom - 1
    # Whatever the convention, a box whose two ends are one pixel holds that pixel.
    if right == left:
        right += 1
    if bottom == top:
        bottom += 1
    return label._replace(coordinates=[left, top, right, bottom])


def _convention(root: Element, boxes: Sequence[Sequence[float]]) -> VocPixels:
    """The specification counts pixels from 1 and includes both ends, but most tools write the edges from 0."""
    if any(min(box) < 1 for box in boxes):
        return "edges"
    database = root.findtext("source/database", "").lower()
    if "roboflow" in database:
        # Its library, supervision, names the folder VOC and follows the specification.
        return "inclusive" if root.findtext("folder") == "VOC" else "edges-from-1"
    follows_specification = re.search(r"voc\s?20\d\d|pascal", database) is not None
    has_single_pixel = any(left == right or top == bottom for left, top, right, bottom in boxes)
    return "inclusive" if follows_specification or has_single_pixel else "edges"


FORMAT = Format((".xml",), recognises, read_one=read)
