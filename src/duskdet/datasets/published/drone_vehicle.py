"""DroneVehicle: a final `r` marks the infrared folders, and some class names are misspelt."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from duskdet.datasets.description import Description
from duskdet.datasets.published.layout import Layout

_FOLDER = re.compile(r"(train|val|test)(?:img|label)(r?)", re.IGNORECASE)
_CLASSES = frozenset({"car", "truck", "bus", "van", "freight car"})
_CORRECTIONS = {"feright car": "freight car", "feright": "freight car", "truvk": "truck", "*": None}


def layout(description: Description, paths: Sequence[Path], folders: Sequence[Path]) -> Layout | None:
    if any(_FOLDER.fullmatch(folder.name) for folder in folders):
        return Layout("DroneVehicle", paths, _ordinary_name)
    return None


def _ordinary_name(name: str) -> str:
    found = _FOLDER.fullmatch(name)
    if found is None:
        return name
    return f"{found[1]}_ir" if found[2] else f"{found[1]}_rgb"


def corrections(class_keys: Collection[str]) -> dict[str, str | None]:
    """The right name of each misspelt class, or None for objects without one, if these are DroneVehicle's classes.

    The set is known by its classes, because it is mostly passed on in other layouts and formats.
    """
    has_its_misspelling = "feright car" in class_keys or "truvk" in class_keys
    if has_its_misspelling or set(class_keys) <= _CLASSES | _CORRECTIONS.keys():
        return _CORRECTIONS
    return {}
