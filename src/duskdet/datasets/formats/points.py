"""Points in CSV: one file per image with columns x and y, or one file for all with a column of image names."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from duskdet.datasets.formats.source import COMMENT, Label, Source, numbers
from duskdet.errors import InputError
from duskdet.io import files

SUFFIXES = (".csv", ".tsv")
DEFAULT_CLASS = "object"
_COLUMNS = {
    "x": ("x", "cx", "col", "column"),
    "y": ("y", "cy", "row"),
    "class": ("class", "label", "category"),
    "image": ("image", "filename", "file", "filepath", "imagename", "imagepath", "imageid"),
}
_MAX_TITLE_ROWS = 20


def read(source: Source) -> None:
    own = []
    for path in source.with_suffix(*SUFFIXES):
        if source.find(path.stem):
            own.append(path)
            continue
        try:
            for image, label in _rows(path):
                if image is None:
                    source.warn(path, "is left out: no image has its name, and it has no column 'image'")
                    break
                if subject := source.claim(image, path, label.line):
                    subject.labels.append(label)
                else:
                    source.warn(path, f"the row is left out: there is no image '{image}'", label.line)
        except InputError as error:
            source.error(error)
    source.read_each(own, lambda path, _: [label for _, label in _rows(path)])
    for subject in source.subjects:
        # Point sets have no file for an image without objects.
        subject.labelled = True


def _header(text: str, path: Path) -> tuple[int, str, dict[str, int]]:
    """The header's line number, the delimiter, and the index of each known column."""
    for line, row in enumerate(text.splitlines()[:_MAX_TITLE_ROWS], 1):
        for delimiter in ",;\t|":
            cells = [
                re.sub(r"\(.*\)|\[.*\]|[\W_]+px$|[\W_]", "", cell.lower())
                for cell in next(csv.reader([row], delimiter=delimiter), [])
            ]
            found = {key: [cells.index(name) for name in names if name in cells] for key, names in _COLUMNS.items()}
            if found["x"] and found["y"]:
                if twice := [key for key, at in found.items() if at and cells.count(cells[at[0]]) > 1]:
                    raise InputError(path, f"has two columns named {twice[0]}", line)
                return line, delimiter, {key: at[0] for key, at in found.items() if at} | {"count": len(cells)}
    raise InputError(path, "has no header row with the columns x and y")


def _rows(path: Path) -> Iterator[tuple[str | None, Label]]:
    text = files.read_text(path, files.MAX_TABLE_BYTES)
    if not text.strip():
        return
    try:
        header, delimiter, columns = _header(text, path)
        table = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        for cells in table:
            line = table.line_num
            if line <= header or not "".join(cells).strip() or COMMENT.match(cells[0]):
                continue
            if "".join(cells[columns["count"] :]).strip():
                raise InputError(path, "has more cells than the header; are decimal commas unquoted?", line)
            row = {key: cells[index].strip() if index < len(cells) else "" for key, index in columns.items()}
            if delimiter == "," and any(re.fullmatch(r"[1-9]\d{0,2},\d{3}", row[axis]) for axis in "xy"):
                raise InputError(
                    path, "a comma before three digits may mark decimals or thousands; use a point or none", line
                )
            point = numbers([row[axis].replace(",", ".") for axis in "xy"], path, line)
            yield row.get("image"), Label(row.get("class") or DEFAULT_CLASS, point, path, line)
    except csv.Error as error:
        raise InputError(path, f"is not valid CSV ({error})") from None
