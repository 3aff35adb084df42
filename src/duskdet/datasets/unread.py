"""Saying what the files look like that may hold labels, but that no reader recognises."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from duskdet.datasets.discovery import start_of
from duskdet.datasets.formats.parsing import root_tag

_BINARY_KINDS = {
    ".tfrecord": "TensorFlow records; export the labels as COCO",
    ".record": "TensorFlow records; export the labels as COCO",
    ".xlsx": "a spreadsheet; save it as CSV",
    ".xls": "a spreadsheet; save it as CSV",
    ".ods": "a spreadsheet; save it as CSV",
    ".zip": "an archive; unpack it",
    ".tar": "an archive; unpack it",
    ".mat": "MATLAB data",
    ".vbb": "Caltech's video annotations, in MATLAB's format; use their text or XML form",
    ".npy": "a NumPy array",
    ".npz": "NumPy arrays",
    ".pkl": "a Python pickle",
    ".parquet": "a Parquet table; save it as CSV",
}
_TEXT_SUFFIXES = frozenset({".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".manifest", ".xml", ".kml", ".pts"})
_KINDS_SHOWN = 3


def may_hold_labels(path: Path) -> bool:
    is_note = path.stem.lower().startswith(("readme", "license", "licence"))
    return not is_note and (path.suffix.lower() in _TEXT_SUFFIXES or path.suffix.lower() in _BINARY_KINDS)


def describe_files(paths: Sequence[Path]) -> str:
    """The most numerous kinds among the files, each with an example."""
    groups = defaultdict(list)
    for path in paths:
        groups[path.suffix.lower()].append(path)
    kinds = []
    for first, *others in sorted(groups.values(), key=len, reverse=True)[:_KINDS_SHOWN]:
        count = f" (like {len(others)} more)" if others else ""
        kinds.append(f"{first}{count} is {_appearance(first)}")
    return "; ".join(kinds)


def _appearance(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix in _BINARY_KINDS:
        return _BINARY_KINDS[suffix]
    start = start_of(path).strip()
    if not start:
        return "empty"
    if start.startswith("<"):
        return f"XML with the root <{root_tag(start)}>"
    if start.startswith(("{", "[")):
        keys = list(dict.fromkeys(re.findall(r'"([\w -]{1,30})"\s*:', start)))
        return f"JSON with the keys {', '.join(keys[:6])}" if keys else "JSON without keys"
    first_line = "".join(filter(str.isprintable, next(iter(start.splitlines()), "").expandtabs(1)))[:80]
    if suffix in (".csv", ".tsv"):
        if len(start.splitlines()) == 1 and not any(map(str.isdecimal, re.split(r"\W", start))):
            return f"a table with the header '{first_line}', and no rows"
        return (
            f"a table that begins '{first_line}', with no header row that names x and y, or xmin, ymin, xmax and ymax"
        )
    return f"text that begins '{first_line}'"
