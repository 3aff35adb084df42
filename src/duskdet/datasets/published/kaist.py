"""KAIST: videos in twelve sets, of which the first six train, and several kinds of person that are not scored."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from duskdet.datasets.description import Description
from duskdet.datasets.published.layout import Layout

REGIONS = frozenset({"people", "person?", "person?a", "cyclist", "unpaired"})
"""The benchmark counts neither finding nor missing these."""
_SET, _VIDEO = re.compile(r"set(0\d|1[01])"), re.compile(r"V\d{3}")
_FLATTENED = re.compile(r"(set\d\d)_(V\d{3})_(?:(lwir|visible)_)?(I\d{5})")
_LISTS = {"train": "train-all-02.txt", "test": "test-all-20.txt"}
"""Every 2nd and every 20th frame, as most papers use them."""
_FIRST_TEST_SET = 6


def layout(description: Description, paths: Sequence[Path], folders: Sequence[Path]) -> Layout | None:
    cameras = (folder for folder in folders if folder.name in ("lwir", "visible"))
    if not any(_VIDEO.fullmatch(one.parent.name) and _SET.fullmatch(one.parent.parent.name) for one in cameras):
        return None
    lists = {split: path for path in paths for split, name in _LISTS.items() if path.name == name}
    if len(lists) == len(_LISTS):
        return Layout("KAIST", paths, _ordinary_name, split_lists=lists, region_names=REGIONS)
    return Layout("KAIST", paths, _ordinary_name, split_of=_split_of, region_names=REGIONS)


def regions_among(class_keys: Collection[str]) -> frozenset[str]:
    """In any other layout or format, the set is known by its class `person?`."""
    return REGIONS if "person?" in class_keys else frozenset()


def _ordinary_name(name: str) -> str:
    """The corrected labels come in one folder, with the path in each file's name."""
    found = _FLATTENED.fullmatch(name)
    return "/".join(filter(None, found.groups())) if found else name


def _split_of(image: Path) -> str | None:
    numbers = [int(found[1]) for part in image.parts if (found := _SET.fullmatch(part))]
    if not numbers:
        return None
    return "train" if numbers[-1] < _FIRST_TEST_SET else "test"
