"""What every format is written from: a pair's result, and its detections as rows of plain values."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from duskdet.types import Array, Detections, Size

if TYPE_CHECKING:
    from duskdet.io.georeference import Georeference


@dataclass(frozen=True, eq=False)
class Result:
    """All that was found in one pair or frame."""

    id: str
    size: Size
    parts: Iterable[Detections]
    """One set, or for a map one per window, so that they need not be in memory at once."""
    file_name: str = ""
    georeference: "Georeference | None" = None
    time_s: float | None = None
    locate: Callable[[Detections], Array] | None = None
    """For a drone photo: (N, 2) longitude and latitude on the ground, NaN where there is none."""

    def lonlat(self, found: Detections) -> Array:
        """(N, 2) in WGS 84, NaN where the position is not known."""
        if self.georeference and self.georeference.on_earth:
            return self.georeference.to_lonlat(found.centres)
        if self.locate:
            return self.locate(found)
        return np.full((len(found), 2), np.nan)


def rounded(values: Array, digits: int = 2) -> list[Any]:
    return values.astype(np.float64).round(digits).tolist()


def rows(found: Detections, points: bool = False) -> list[dict[str, Any]]:
    """Each detection as it stands in JSON Lines."""
    columns = {
        "class": [found.classes[index] for index in found.class_id.tolist()],
        "score": rounded(found.score, 4),
        "box": rounded(found.xyxy),
    }
    if found.corners is not None:
        columns["corners"] = rounded(found.corners)
    if points:
        columns["point"] = rounded(found.centres)
    if found.track is not None:
        columns["track"] = found.track.tolist()
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def fill(template: str, *columns: Array) -> list[str]:
    """A %-template filled in once for each row. A column may hold several values per row.

    For the million detections of a large map this is several times faster than building a dictionary for each.
    """
    values = [column for block in columns for column in block.reshape(len(block), -1).T.tolist()]
    return [template % row for row in zip(*values, strict=True)]


def open_text(path: Path) -> TextIO:
    """UTF-8 with the line ends as written. A file name that is not valid text is escaped."""
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def write_json_array(stream: TextIO, batches: Iterable[list[dict[str, Any]]]) -> None:
    """One JSON array, written a batch at a time."""
    stream.write("[")
    separator = ""
    for batch in filter(None, batches):
        stream.write(separator + json.dumps(batch)[1:-1])
        separator = ", "
    stream.write("]")
