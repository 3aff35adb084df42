"""DOTA text labels: four corners in pixels, the class name, and an optional flag for difficult objects."""

from pathlib import Path

from duskdet.datasets.formats.source import Label, Source, Subject, lines, numbers
from duskdet.errors import InputError

HEADERS = ("imagesource:", "gsd:")


def read(source: Source) -> None:
    source.read_each(source.with_suffix(".txt"), _parse)


def _parse(path: Path, _: Subject) -> list[Label]:
    labels = []
    for line, fields in lines(path):
        if fields[0].lower().startswith(HEADERS):
            continue
        if len(fields) < 9:
            raise InputError(path, f"has {len(fields)} fields, where DOTA has 8 coordinates and a class", line)
        words = fields[8:]
        difficult = words.pop() != "0" if len(words) > 1 and words[-1].isdecimal() else False
        labels.append(Label(" ".join(words), numbers(fields[:8], path, line), path, line, difficult))
    return labels
