"""Boxes in CSV. They are read like points, and only go by another name."""

from dataclasses import replace
from pathlib import Path

from duskdet.datasets.formats import table


def recognises(path: Path, start: str) -> bool:
    return table.geometry_of(start) not in (None, "point")


FORMAT = replace(table.FORMAT, recognises=recognises)
