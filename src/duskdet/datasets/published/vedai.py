"""VEDAI: two resolutions of the same scenes, and ten folds."""

import re
from collections.abc import Sequence
from pathlib import Path

from duskdet.datasets.description import Description
from duskdet.datasets.published.layout import Layout
from duskdet.errors import InputError

_FOLDER = re.compile(r"(vehicules|annotations)(512|1024)", re.IGNORECASE)
_FOLD_LIST = re.compile(r"fold\d\d(test)?\.txt", re.IGNORECASE)


def layout(description: Description, paths: Sequence[Path], folders: Sequence[Path]) -> Layout | None:
    fold_lists = {path.name.lower(): path for path in paths if _FOLD_LIST.fullmatch(path.name)}
    other_resolution = _other_resolution(folders, description.resolution)
    if not fold_lists and not other_resolution:
        return None
    used = [path for path in paths if path.parent not in other_resolution and path.name.lower() not in fold_lists]
    train, val = (fold_lists.get(name) for name in _list_names(description))
    is_stated = "fold" in description.model_fields_set
    has_other_lists = any(path.name.lower() in ("train.txt", "val.txt", "test.txt") for path in used)
    if train and val and (is_stated or not has_other_lists):
        return Layout("VEDAI", used, split_lists={"train": train, "val": val})
    if is_stated:
        raise missing_fold(description)
    return Layout("VEDAI", used)


def missing_fold(description: Description) -> InputError:
    return InputError(description.path, f"has no lists {' and '.join(_list_names(description))}")


def _list_names(description: Description) -> tuple[str, str]:
    return f"fold{description.fold:02d}.txt", f"fold{description.fold:02d}test.txt"


def _other_resolution(folders: Sequence[Path], asked: int | None) -> set[Path]:
    """The folders to leave out. The resolution is 512 unless another is asked for."""
    named = {folder: found for folder in folders if (found := _FOLDER.fullmatch(folder.name))}
    with_images = {int(found[2]) for found in named.values() if found[1].lower() == "vehicules"}
    if not with_images:
        return set()
    if asked and asked not in with_images:
        raise InputError(next(iter(named)).parent, f"has no folder Vehicules{asked}")
    chosen = asked or min(with_images)
    return {folder for folder, found in named.items() if int(found[2]) != chosen}
