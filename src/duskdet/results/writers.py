"""Choosing the format of a result file, and writing it whole or not at all."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from duskdet.errors import UsageError
from duskdet.io import files
from duskdet.results.formats import coco, csv, geojson, jsonl, mot, yolo
from duskdet.results.formats.csv import as_text
from duskdet.results.formats.yolo import yolo_lines
from duskdet.results.rows import Result, rows
from duskdet.spec import ModelSpec

__all__ = ["Format", "Result", "as_text", "format_of", "rows", "write", "yolo_lines"]

Format = Literal["jsonl", "csv", "geojson", "coco", "yolo", "mot"]
_BY_SUFFIX: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".csv": "csv",
    ".geojson": "geojson",
    ".json": "coco",
    ".txt": "mot",
}
_WRITERS: dict[Format, Callable[[Path, Iterable[Result], ModelSpec], None]] = {
    "jsonl": jsonl.write,
    "csv": csv.write,
    "geojson": geojson.write,
    "coco": coco.write,
    "yolo": yolo.write,
    "mot": mot.write,
}


def format_of(out: Path, allowed: tuple[Format, ...], asked: Format | None = None) -> Format:
    chosen = asked or _BY_SUFFIX.get(out.suffix.lower())
    if chosen is None or chosen not in allowed:
        suffixes = ", ".join(suffix for suffix, name in _BY_SUFFIX.items() if name in allowed)
        raise UsageError(f"{out}: the name of the output must end in one of {suffixes}")
    return chosen


def write(out: Path, format: Format, results: Iterable[Result], spec: ModelSpec) -> None:
    with files.atomic(out) as temporary:
        _WRITERS[format](temporary, results, spec)
