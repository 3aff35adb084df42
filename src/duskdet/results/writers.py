"""Writing detections: JSON Lines, CSV, GeoJSON, COCO, YOLO labels and MOT."""

import csv
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TextIO

import numpy as np

from duskdet.errors import InputError, UsageError
from duskdet.io import files
from duskdet.ops import boxes
from duskdet.spec import ModelSpec
from duskdet.types import Array, Detections, Size

if TYPE_CHECKING:
    from duskdet.io.maps import Georeference

Format = Literal["jsonl", "csv", "geojson", "coco", "yolo", "mot"]
_BY_SUFFIX: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".csv": "csv",
    ".geojson": "geojson",
    ".json": "coco",
    ".txt": "mot",
}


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


def format_of(out: Path, allowed: tuple[Format, ...], asked: Format | None = None) -> Format:
    chosen = asked or _BY_SUFFIX.get(out.suffix.lower())
    if chosen is None or chosen not in allowed:
        suffixes = ", ".join(suffix for suffix, name in _BY_SUFFIX.items() if name in allowed)
        raise UsageError(f"{out}: the name of the output must end in one of {suffixes}")
    return chosen


def _rounded(values: Array, digits: int = 2) -> list[Any]:
    return values.astype(np.float64).round(digits).tolist()


def rows(found: Detections, points: bool = False) -> list[dict[str, Any]]:
    columns = {
        "class": [found.classes[index] for index in found.class_id.tolist()],
        "score": _rounded(found.score, 4),
        "box": _rounded(found.xyxy),
    }
    if found.corners is not None:
        columns["corners"] = _rounded(found.corners)
    if points:
        columns["point"] = _rounded(found.centres)
    if found.track is not None:
        columns["track"] = found.track.tolist()
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def as_text(cell: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell


def write(out: Path, format: Format, results: Iterable[Result], spec: ModelSpec) -> None:
    with files.atomic(out) as temporary:
        if format == "yolo":
            _yolo(temporary, results, spec)
            return
        writer = {"jsonl": _jsonl, "csv": _csv, "geojson": _geojson, "coco": _coco, "mot": _mot}[format]
        with temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
            writer(stream, results, spec)


def _array(stream: TextIO, batches: Iterable[list[dict[str, Any]]]) -> None:
    """One JSON array, written a batch at a time."""
    stream.write("[")
    for index, batch in enumerate(filter(None, batches)):
        stream.write(", " * (index > 0) + json.dumps(batch)[1:-1])
    stream.write("]")


def _jsonl(stream: TextIO, results: Iterable[Result], spec: ModelSpec) -> None:
    for result in results:
        head: dict[str, Any] = {"id": result.id, "width": result.size[0], "height": result.size[1]}
        if result.time_s is not None:
            head["time_s"] = round(result.time_s, 4)
        stream.write(json.dumps(head)[:-1] + ', "detections": ')
        _array(stream, (rows(part, spec.box_type == "points") for part in result.parts))
        stream.write("}\n")


def _csv(stream: TextIO, results: Iterable[Result], spec: ModelSpec) -> None:
    table = csv.writer(stream)
    corner_names = [f"corner{index}_{axis}" for index in range(1, 5) for axis in "xy"] * (spec.box_type == "oriented")
    table.writerow(["id", "class", "score", "x1", "y1", "x2", "y2", "x", "y", *corner_names, "longitude", "latitude"])
    for result in results:
        for part in filter(None, result.parts):
            corners = np.zeros((len(part), 0)) if part.corners is None else part.corners.reshape(-1, 8)
            numbers = _rounded(np.hstack([part.xyxy, part.centres, corners]))
            place = result.georeference
            places = _rounded(place.to_lonlat(part.centres), 8) if place else [["", ""]] * len(part)
            for class_id, score, pixels, lonlat in zip(
                part.class_id, _rounded(part.score, 4), numbers, places, strict=True
            ):
                table.writerow([as_text(result.id), as_text(spec.classes[class_id]), score, *pixels, *lonlat])


def _geojson(stream: TextIO, results: Iterable[Result], spec: ModelSpec) -> None:
    def features(result: Result) -> Iterator[list[dict[str, Any]]]:
        assert result.georeference is not None
        for part in filter(None, result.parts):
            if spec.box_type == "points":
                kind, shapes = "Point", result.georeference.to_lonlat(part.centres)
            else:
                rings = result.georeference.to_lonlat(boxes.corners_of(part)[:, [0, 1, 2, 3, 0]])
                along, across = rings[:, 1] - rings[:, 0], rings[:, 2] - rings[:, 1]
                clockwise = along[:, 0] * across[:, 1] < along[:, 1] * across[:, 0]
                kind, shapes = "Polygon", np.where(clockwise[:, None, None], rings[:, ::-1], rings)[:, None]
            yield [
                {
                    "type": "Feature",
                    "geometry": {"type": kind, "coordinates": shape},
                    "properties": {"id": result.id, **row},
                }
                for shape, row in zip(_rounded(shapes, 8), rows(part), strict=True)
            ]

    stream.write('{"type": "FeatureCollection", "features": ')
    _array(stream, (batch for result in results for batch in features(result)))
    stream.write("}\n")


def _coco(stream: TextIO, results: Iterable[Result], spec: ModelSpec) -> None:
    images: list[dict[str, Any]] = []

    def annotations() -> Iterator[list[dict[str, Any]]]:
        count = 0
        for result in results:
            images.append(
                {
                    "id": len(images) + 1,
                    "file_name": result.file_name,
                    "width": result.size[0],
                    "height": result.size[1],
                }
            )
            for part in result.parts:
                batch = []
                for class_id, row in zip(part.class_id.tolist(), rows(part), strict=True):
                    count += 1
                    left, top, right, bottom = row["box"]
                    width, height = round(right - left, 2), round(bottom - top, 2)
                    outline = [[value for corner in row["corners"] for value in corner]] if "corners" in row else []
                    batch.append(
                        {
                            "id": count,
                            "image_id": len(images),
                            "category_id": class_id + 1,
                            "bbox": [left, top, width, height],
                        }
                        | {
                            "area": round(width * height, 2),
                            "segmentation": outline,
                            "iscrowd": 0,
                            "score": row["score"],
                        }
                    )
                yield batch

    stream.write('{"annotations": ')
    _array(stream, annotations())
    categories = [{"id": index + 1, "name": name} for index, name in enumerate(spec.classes)]
    stream.write(
        ", " + json.dumps({"images": images, "categories": categories, "info": {"description": "model-labelled"}})[1:]
    )


def _yolo(folder: Path, results: Iterable[Result], spec: ModelSpec) -> None:
    folder.mkdir()
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name in spec.classes), encoding="utf-8")
    for result in results:
        path = (folder / result.file_name).with_suffix(".txt")
        if path.exists():
            raise InputError(result.file_name, f"its labels would replace {path.name}; write another format")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as stream:
            stream.writelines(yolo_lines(part, result.size) for part in result.parts)


def yolo_lines(found: Detections, size: Size) -> str:
    xyxy = boxes.clip(found.xyxy, (0, 0, *size))
    centred = np.stack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]], axis=1)
    shares = ((centred if found.corners is None else found.corners) / size).clip(0, 1)
    seen = boxes.area(xyxy) > 0
    lines = zip(found.class_id[seen], shares[seen], strict=True)
    return "".join(f"{class_id} {' '.join(f'{value:.6f}' for value in values.ravel())}\n" for class_id, values in lines)


def _mot(stream: TextIO, results: Iterable[Result], spec: ModelSpec) -> None:
    """MOTChallenge: frame, track, left, top, width, height, score, and three unused columns; counted from 1."""
    for frame, result in enumerate(results, 1):
        for row in (row for part in result.parts for row in rows(part)):
            left, top, right, bottom = row["box"]
            place = f"{left + 1:.2f},{top + 1:.2f},{right - left:.2f},{bottom - top:.2f}"
            stream.write(f"{frame},{row['track']},{place},{row['score']},-1,-1,-1\n")
