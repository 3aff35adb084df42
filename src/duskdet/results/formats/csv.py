"""CSV: a row for each detection."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from duskdet.results.rows import Result, open_text, rounded
from duskdet.spec import ModelSpec

_CORNER_COLUMNS = [f"corner{index}_{axis}" for index in range(1, 5) for axis in "xy"]


def as_text(cell: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell


def write(path: Path, results: Iterable[Result], spec: ModelSpec) -> None:
    corner_columns = _CORNER_COLUMNS if spec.box_type == "oriented" else []
    names = [as_text(name) for name in spec.classes]
    with open_text(path) as stream:
        table = csv.writer(stream)
        table.writerow(
            ["id", "class", "score", "x1", "y1", "x2", "y2", "x", "y", *corner_columns, "longitude", "latitude"]
        )
        for result in results:
            pair_id = as_text(result.id)
            for part in filter(None, result.parts):
                corners = np.zeros((len(part), 0)) if part.corners is None else part.corners.reshape(-1, 8)
                pixels = rounded(np.hstack([part.xyxy, part.centres, corners]))
                place = result.georeference
                places = rounded(place.to_lonlat(part.centres), 8) if place else [["", ""]] * len(part)
                columns = zip(part.class_id.tolist(), rounded(part.score, 4), pixels, places, strict=True)
                table.writerows(
                    [pair_id, names[class_id], score, *box, *lonlat] for class_id, score, box, lonlat in columns
                )
