"""The names of numbered classes: from the YAML file, or from `classes.txt` and its kin."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from duskdet.cameras.class_names import class_key
from duskdet.datasets import description
from duskdet.datasets.description import Description
from duskdet.errors import InputError
from duskdet.io import files

FILE_NAMES = frozenset(
    {"classes.txt", "_classes.txt", "obj.names", "classes.names", "names.txt", "labels.txt", "_darknet.labels"}
)
_MAX_CLASSES = 2000
Names = dict[int, str]


class ClassLists:
    """A list in a folder holds for the label files below it, since each folder may have been labelled apart."""

    def __init__(self, described: Description, paths: Sequence[Path]) -> None:
        self._description = described
        self._root = described.path
        self._paths = [path for path in paths if path.name.lower() in FILE_NAMES or _is_data_file(path, self._root)]

    def near(self, label_file: Path) -> Names:
        """Empty if no list names the classes."""
        if len(self._by_folder) > 1:
            for folder in label_file.parents:
                if folder in self._by_folder:
                    return self._by_folder[folder]
        return next(iter(self._by_folder.values()), {})

    def all_names(self) -> list[str]:
        return [names[number] for names in self._by_folder.values() for number in sorted(names)]

    @cached_property
    def keypoint_values(self) -> int | None:
        """How many numbers follow the box in a row of a pose, where a YAML file says so."""
        shapes = (description.keypoint_shape_in(path) for path in self._paths if _is_yaml(path))
        return next((math.prod(shape) for shape in (self._description.kpt_shape, *shapes) if shape), None)

    @cached_property
    def _by_folder(self) -> dict[Path, Names]:
        """The folder nearest to the root comes first."""
        root, stated = self._root, self._description.names
        if stated is not None:
            return {root: _numbered(stated)}
        lists: dict[Path, dict[Path, Names]] = defaultdict(dict)
        for path in sorted(self._paths, key=lambda path: len(path.parts)):
            if names := _read(path):
                lists[path.parent][path] = names
        for folder, own in lists.items():
            # A data.yaml speaks for the whole tree below it, so a list down there must not contradict it.
            above = {path: names for parent in folder.parents for path, names in lists.get(parent, {}).items()}
            _check_agreement(own | {path: names for path, names in above.items() if _is_yaml(path)})
        return {folder: max(own.values(), key=len) for folder, own in lists.items()}


def _is_yaml(path: Path) -> bool:
    return path.name.lower().endswith((".yaml", ".yml"))


def _numbered(names: list[str] | Names) -> Names:
    return dict(enumerate(names)) if isinstance(names, list) else names


def _is_data_file(path: Path, root: Path) -> bool:
    return _is_yaml(path) and (path.parent == root or path.stem.lower() in ("data", "dataset"))


def _read(path: Path) -> Names:
    if _is_yaml(path):
        return _numbered(description.names_in(path) or {})
    return _numbered([line.strip() for line in files.read_text(path).splitlines() if line.strip()])


def _check_agreement(lists: dict[Path, Names]) -> None:
    first_named: dict[int, tuple[Path, str]] = {}
    for path, names in lists.items():
        for number, name in names.items():
            other_path, other_name = first_named.setdefault(number, (path, name))
            if class_key(name) != class_key(other_name):
                cause = f"calls class {number} '{name}', but {other_path} calls it '{other_name}'"
                raise InputError(path, f"{cause}; remove one, or state `names` in duskdet.yaml")


def class_name(number: float, names: Names, path: Path, line: int) -> str:
    """The number itself, if there are no names."""
    if number != int(number) or not 0 <= number < _MAX_CLASSES:
        cause = f"the class {number:g} is not a whole number from 0; is the class in the first column?"
        raise InputError(path, cause, line)
    if names and int(number) not in names:
        hint = "; do the labels count from 1?" if number == len(names) else ""
        raise InputError(path, f"class {number:g} is out of range: {len(names)} classes are named{hint}", line)
    return names.get(int(number), str(int(number)))
