"""CSV: a row for each detection."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from duskdet.results.rows import Result, fill, open_text
from duskdet.spec import ModelSpec

_BOX_COLUMNS = ["x1", "y1", "x2", "y2", "x", "y"]
_CORNER_COLUMNS = [f"corner{index}_{axis}" for index in range(1, 5) for axis in "xy"]


def as_text(cell: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell


def _as_cell(name: str) -> str:
    text = as_text(name)
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def write(path: Path, results: Iterable[Result], spec: ModelSpec) -> None:
    pixel_columns = _BOX_COLUMNS + _CORNER_COLUMNS if spec.box_type == "oriented" else _BOX_COLUMNS
    row = ",".join(["%s", "%s", "%.4f", *("%.2f" for _ in pixel_columns), "%s\r\n"])
    names = np.array([_as_cell(name) for name in spec.classes], object)
    with open_text(path) as stream:
        stream.write(",".join(["id", "class", "score", *pixel_columns, "longitude", "latitude\r\n"]))
        for result in results:
            for part in filter(None, result.parts):
                ids = np.full(len(part), _as_cell(result.id), object)
                pixels = [part.xyxy, part.centres] if part.corners is None else [part.xyxy, part.centres, part.corners]
                lonlat = result.lonlat(part)
                positions = np.array(fill("%.8f,%.8f", lonlat), object)
                positions[~np.isfinite(lonlat).all(1)] = ","
                stream.writelines(fill(row, ids, names[part.class_id], part.score, *pixels, positions))
