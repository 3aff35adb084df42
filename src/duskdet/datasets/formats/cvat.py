"""CVAT's own XML, for images and for video."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import Format, ImageLabels, Label, LabelFile, skipped_shapes
from duskdet.datasets.formats.parsing import expecting, is_true, read_xml, root_tag
from duskdet.io.files import MAX_TABLE_BYTES
from duskdet.io.tables import numbers

_SHAPES_WITHOUT_BOX = ("polyline", "cuboid")


def recognises(path: Path, start: str) -> bool:
    return root_tag(start) == "annotations" and "<bndbox" not in start


def read(path: Path, folder: DataFolder) -> LabelFile:
    root = read_xml(path, MAX_TABLE_BYTES)
    with expecting("CVAT", path):
        images = []
        for image in root.iterfind("image"):
            labels = [label for shape in image for label in _labels(shape, shape.get("label", ""), path)]
            size = _values(image, "width height", path) if image.get("width") else None
            name = image.attrib["name"]
            # A project's export keeps each subset's images in a folder of that name.
            subset = image.get("subset", "default")
            images.append(ImageLabels(labels, name if subset == "default" else f"{subset}/{name}", size))
        images += _video_frames(root, path, folder)
    classes = [label.findtext("name", "") for label in root.iterfind("meta/*/labels/label") if _is_class(label)]
    skipped = [shape.tag for shape in root.iterfind("*/*") if shape.tag in _SHAPES_WITHOUT_BOX]
    return LabelFile(images, classes, skipped_shapes(path, skipped))


def _is_class(label: Element) -> bool:
    """A skeleton's points and the tags of whole images are declared as labels too."""
    return bool(label.findtext("name")) and not label.findtext("parent") and label.findtext("type") != "tag"


def _video_frames(root: Element, path: Path, folder: DataFolder) -> list[ImageLabels]:
    """The export lists a track's shape in every frame, interpolated or not, and calls the frames `frame_000000`."""
    if root.find("track") is None:
        return []
    labels: dict[int, list[Label]] = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track.iterfind("*[@frame]"):
            labels[int(shape.attrib["frame"])] += _labels(shape, track.attrib["label"], path)
    stated = [root.findtext(f"meta//original_size/{side}") for side in ("width", "height")]
    size = numbers(stated, path) if all(stated) else None
    last = int(root.findtext("meta/*/stop_frame") or max(labels, default=0))
    first = int(root.findtext("meta/*/start_frame") or 0)
    has_own_names = any(pair.files.path.stem.startswith("frame_") for pair in folder.pairs)
    if not has_own_names and len(folder.pairs) == last + 1:
        # The task was made of the user's images, in the order of their names.
        return [ImageLabels(labels[frame], folder.pairs[frame], size) for frame in range(first, last + 1)]
    step = int((root.findtext("meta/*/frame_filter") or "1").removeprefix("step="))
    frames = {*labels, *range(first, last + 1, step)[: len(folder.pairs)]}
    return [ImageLabels(labels[frame], f"frame_{frame:06d}", size) for frame in sorted(frames)]


def _values(shape: Element, attributes: str, path: Path) -> list[float]:
    return numbers([shape.attrib[attribute] for attribute in attributes.split()], path)


def _points(shape: Element, path: Path) -> list[float]:
    return numbers(re.split("[,;]", shape.attrib["points"]), path)


def _labels(shape: Element, name: str, path: Path) -> list[Label]:
    if is_true(shape.get("outside")):
        return []
    flags = {attribute.get("name", "").lower(): attribute.text for attribute in shape.iterfind("attribute")}
    ignored = any(is_true(flags.get(flag)) for flag in ("difficult", "iscrowd", "is_crowd", "ignore", "ignored"))
    degrees = numbers([shape.get("rotation", 0)], path)[0]
    if shape.tag == "points":
        return [Label(name, point, ignored=ignored) for point in outlines.points(_points(shape, path))]
    if shape.tag == "polygon":
        return [Label.of_polygon(name, _points(shape, path), ignored=ignored)]
    if shape.tag == "box":
        box = outlines.turned_by_degrees(_values(shape, "xtl ytl xbr ybr", path), degrees)
    elif shape.tag == "ellipse":
        x, y, across, down = _values(shape, "cx cy rx ry", path)
        box = outlines.turned_by_degrees(outlines.from_centre_and_size(x, y, 2 * across, 2 * down), degrees)
    elif shape.tag == "mask":
        box = outlines.from_corner_and_size(*_values(shape, "left top width height", path))
    elif shape.tag == "skeleton":
        joints = [value for joint in shape.iterfind("points[@outside='0']") for value in _points(joint, path)]
        if shape.get("points"):
            joints = _points(shape, path)
        if not joints:
            return []
        box = outlines.around_joints(joints)
    else:
        return []
    return [Label(name, box, ignored=ignored)]


FORMAT = Format((".xml",), recognises, read_many=read)
