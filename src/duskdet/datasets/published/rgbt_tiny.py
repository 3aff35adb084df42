"""RGBT-Tiny: in each sequence's folder, and in the names of the label files, 00 is visible and 01 is infrared."""

import re
from collections.abc import Sequence
from pathlib import Path

from duskdet.datasets.description import Description
from duskdet.datasets.published.layout import Layout

_CAMERAS = {"00": "visible", "01": "infrared"}
_SEQUENCE = re.compile(r"DJI_\d{4}_\d+")
_LABEL_FILE = re.compile(r"instances_(0[01])(_.+)")


def layout(description: Description, paths: Sequence[Path], folders: Sequence[Path]) -> Layout | None:
    sequences = [folder.parent for folder in folders if folder.name in _CAMERAS]
    if not sequences:
        return None
    has_its_names = any(_SEQUENCE.fullmatch(sequence.name) for sequence in sequences)
    if not has_its_names and not any(_LABEL_FILE.fullmatch(path.name) for path in paths):
        return None
    lists = {split: path for path in paths for split in ("train", "test") if path.name == f"01_{split}.txt"}
    return Layout("RGBT-Tiny", paths, _ordinary_name, lists)


def _ordinary_name(name: str) -> str:
    if found := _LABEL_FILE.fullmatch(name):
        return f"instances_{_CAMERAS[found[1]]}{found[2]}"
    return _CAMERAS.get(name, name)
