"""Points or boxes in CSV: one file per image, or one file for all with a column of image names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import DEFAULT_CLASS, Format, ImageLabels, Label, LabelFile
from duskdet.datasets.inferences import Inference
from duskdet.errors import InputError
from duskdet.io import files, tables
from duskdet.io.tables import Header, Table
from duskdet.types import Size

_SIZES = (("width", "height"), ("w", "h"), ("bboxwidth", "bboxheight"), ("boxwidth", "boxheight"))
_CENTRES = (
    ("cx", "cy"), ("xcenter", "ycenter"), ("xcentre", "ycentre"), ("centerx", "centery"), ("centrex", "centrey"),
    ("xc", "yc"),
)  # fmt: skip
_TOP_LEFTS = (("left", "top"), ("xmin", "ymin"), ("x1", "y1"), ("bboxx", "bboxy"), ("bboxleft", "bboxtop"))
_POINTS = (("x", "y"), *_CENTRES, ("col", "row"), ("column", "row"), ("pointx", "pointy"), ("pixelx", "pixely"))
_GEOMETRIES: dict[str, Sequence[tuple[str, ...]]] = {
    "corners": [
        tuple(f"{axis}{number}" for number in "1234" for axis in "xy"),
        tuple(f"corner{number}{axis}" for number in "1234" for axis in "xy"),
    ],
    "edges": [
        ("xmin", "ymin", "xmax", "ymax"),
        ("minx", "miny", "maxx", "maxy"),
        ("x1", "y1", "x2", "y2"),
        ("x0", "y0", "x1", "y1"),
        ("left", "top", "right", "bottom"),
        ("xtl", "ytl", "xbr", "ybr"),
    ],
    "corner and size": [(*corner, *size) for corner in _TOP_LEFTS for size in _SIZES],
    "centre and size": [(*centre, *size) for centre in _CENTRES for size in _SIZES],
    "point and size": [("x", "y", *size) for size in _SIZES],
    "point": _POINTS,
}
"""The columns that can give each kind of geometry. The first that a table has is used."""
_OTHER_COLUMNS = {
    "class": (
        "class", "classname", "label", "labelname", "category", "categoryname", "species", "classid", "categoryid",
    ),
    "image": (
        "image", "filename", "file", "filepath", "imagename", "imagepath", "imagefile", "imageid", "img", "imgname",
        "imgpath", "path", "photo",
    ),
    "score": ("score", "confidence", "conf"),
    "angle": ("angle", "rotation", "theta"),
}  # fmt: skip
_OWN_COLUMNS = ("id", "class", "score", "x1", "y1", "x2", "y2", "x", "y")
"""How duskdet's results begin."""
_RETINANET_COLUMNS = ("image", "xmin", "ymin", "xmax", "ymax", "class")
"""Of a table without a header."""
_MAY_HOLD_CLASS = re.compile(r"name|type|tag|object|object(name|type)|.*(class|label|species|category)(e?s)?")
"""Headings that may as well stand over ids or notes."""


@dataclass(frozen=True)
class _Columns:
    geometry: str
    coordinates: tuple[str, ...]
    others: dict[str, str]
    """The table's own name for each of `_OTHER_COLUMNS` that it has."""


def _columns(columns: Sequence[str]) -> _Columns | None:
    others = {role: name for role, names in _OTHER_COLUMNS.items() for name in reversed(names) if name in columns}
    if tuple(columns[:2]) == _OWN_COLUMNS[:2] and set(_OWN_COLUMNS[3:]) <= set(columns):
        others["image"] = "id"
    for geometry, choices in _GEOMETRIES.items():
        for choice in choices:
            if set(choice) <= set(columns):
                return _Columns(geometry, choice, others)
    return None


def _header(text: str) -> Header | None:
    if header := tables.find_header(text, lambda columns: _columns(columns) is not None):
        return header
    first_row = tables.find_header(text, _is_retinanet_row)
    return Header(first_row.line - 1, first_row.delimiter, _RETINANET_COLUMNS) if first_row else None


def _is_retinanet_row(keys: Sequence[str]) -> bool:
    """As column keys, which have lost their punctuation."""
    if len(keys) < len(_RETINANET_COLUMNS) or any(keys[len(_RETINANET_COLUMNS) :]):
        return False
    is_image = keys[0].endswith(tuple(suffix[1:] for suffix in files.IMAGE_SUFFIXES))
    return is_image and all(key[:1].isdecimal() for key in keys[1:5]) and bool(keys[5])


def _with_class_and_image(table: Table, columns: _Columns, stated: str | None) -> _Columns:
    """Where no heading is one of the usual ones, the cells tell: a class has a name without digits."""
    others = dict(columns.others)
    if stated:
        if tables.column_key(stated) not in table.header.columns:
            raise InputError(table.path, f"has no column '{stated}', which class_field names")
        others["class"] = tables.column_key(stated)
    for column in table.header.columns:
        if column in others.values() or not _MAY_HOLD_CLASS.fullmatch(column):
            continue
        cells = [row[column] for _, row in islice(table.rows([column]), 100) if row[column]]
        if cells and all(files.is_image(Path(cell)) for cell in cells):
            others.setdefault("image", column)
        elif cells and not any(character.isdecimal() for cell in cells for character in cell):
            others.setdefault("class", column)
    return replace(columns, others=others)


def geometry_of(text: str) -> str | None:
    header = _header(text)
    columns = _columns(header.columns) if header else None
    return columns.geometry if columns else None


def recognises(path: Path, start: str) -> bool:
    return geometry_of(start) is not None


def read_one(path: Path, size: Size, folder: DataFolder) -> ImageLabels:
    images = read_many(path, folder).images
    labels = [label for image in images for label in image.labels]
    return replace(images[0], labels=labels) if images else ImageLabels([])


def read_many(path: Path, folder: DataFolder) -> LabelFile:
    text = files.read_text(path, files.MAX_TABLE_BYTES)
    if not text.strip():
        return LabelFile([])
    header = _header(text)
    if header is None or (columns := _columns(header.columns)) is None:
        raise InputError(path, "has no header row with the columns x and y, or xmin, ymin, xmax and ymax")
    table = Table(path, text, header)
    columns = _with_class_and_image(table, columns, folder.description.class_field)
    rows = _rows(table, columns)
    inferences = []
    if "class" in columns.others and not folder.description.class_field and header.columns != _RETINANET_COLUMNS:
        inferences.append(Inference("class_field", columns.others["class"], "by the table's header"))
    geometry = columns.geometry
    if geometry == "point and size" and _sizes_are_the_images(rows, folder):
        geometry = "point"
    elif geometry == "edges" and columns.others.get("image") == "id" and _are_equal_squares(rows):
        geometry = "square around a point"
    anchor = folder.description.box_anchor
    is_assumed = geometry == "point and size" and anchor is None
    if geometry == "point and size":
        geometry = "centre and size" if anchor == "centre" else "corner and size"
    images = []
    for image, own in rows.items():
        labels = [label._replace(coordinates=_coordinates(label.coordinates, geometry)) for label in own]
        images.append(ImageLabels(labels, image, anchor_is_assumed=is_assumed, inferences=inferences))
    return LabelFile(images)


def _rows(table: Table, columns: _Columns) -> dict[str, list[Label]]:
    """By image, with the coordinates as they stand in the table."""
    labels: dict[str, list[Label]] = defaultdict(list)
    for line, cells in table.rows([*columns.coordinates, *columns.others.values()]):
        row = {role: _unescaped(cells[name]) for role, name in columns.others.items()}
        own = labels[row.get("image", table.path.stem)]
        coordinates = [cells[name] for name in columns.coordinates]
        if "image" in row and not any(coordinates) and not row.get("class"):
            continue  # An image without objects.
        if columns.geometry.endswith("size") and row.get("angle") and table.numbers([row["angle"]], line)[0]:
            cause = "has an angle, whose unit and direction are unknown; give the corners as x1, y1 to x4, y4"
            raise InputError(table.path, cause, line)
        score = _score(row.get("score", ""))
        own.append(Label(row.get("class") or DEFAULT_CLASS, table.numbers(coordinates, line), line, score=score))
    return labels


def _score(cell: str) -> float | None:
    """A person's rating, such as `high` or 3, is no model's score."""
    text = cell.replace(",", ".")
    return float(text) if re.fullmatch(r"0?\.\d+|[01](\.0*)?", text) else None


def _unescaped(cell: str) -> str:
    """duskdet puts an apostrophe before a name that a spreadsheet would run as a formula."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def _sizes_are_the_images(rows: dict[str, list[Label]], folder: DataFolder) -> bool:
    """Whether `width` and `height` are those of the images, beside points."""
    for image, labels in rows.items():
        for pair in folder.namesakes(folder.parse(image)):
            if labels:
                return tuple(labels[0].coordinates[2:]) in pair.sizes.values()
    return False


def _are_equal_squares(rows: dict[str, list[Label]]) -> bool:
    """So duskdet writes the results of a model for points."""
    boxes = [label.coordinates for labels in rows.values() for label in labels]
    sides = [side for left, top, right, bottom in boxes for side in (right - left, bottom - top)]
    return len(boxes) > 1 and max(sides) - min(sides) < 0.03


def _coordinates(values: Sequence[float], geometry: str) -> Sequence[float]:
    if geometry == "corner and size":
        return outlines.from_corner_and_size(*values)
    if geometry == "centre and size":
        return outlines.from_centre_and_size(*values)
    if geometry == "square around a point":
        return outlines.centre(values)
    return values[:2] if geometry == "point" else values


FORMAT = Format((".csv", ".tsv"), recognises, read_one, read_many, omits_empty_images=True)
