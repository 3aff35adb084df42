"""One name for each class, however the label files spell it, and the changes that the description asks for."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from duskdet.cameras.class_names import class_key
from duskdet.cameras.names import fold
from duskdet.datasets.description import Description
from duskdet.datasets.formats.base import BACKGROUND, DEFAULT_CLASS, IGNORE, warning
from duskdet.datasets.inferences import Inference
from duskdet.datasets.published import drone_vehicle, kaist
from duskdet.types import Problem

_ALL_OTHERS = "*"
_REGIONS = {
    IGNORE: IGNORE,
    BACKGROUND: BACKGROUND,
    **dict.fromkeys(["dontcare", "dont care", "don't care", "ignored regions", "ignored region", "ignore"], IGNORE),
}
"""By class key: the names that stand for a region, and not for a class."""


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    meaning: dict[str, str | None]
    """For each name as written: one of `names`, IGNORE, BACKGROUND, or None if it is dropped."""
    problems: list[Problem]
    inferences: list[Inference]


def name_classes(
    written: Counter[str], declared: Sequence[str], description: Description, region_names: Collection[str]
) -> Classes:
    """`written` counts the labels of each name. `declared` gives the order, if the files have one."""
    root = description.path
    keys = {name: class_key(name) for name in (*declared, *(name for name, _ in written.most_common()))}
    corrections = drone_vehicle.corrections(set(keys.values()))
    changes = {class_key(corrections.get(class_key(old)) or old): new for old, new in description.classes.items()}
    regions = _REGIONS | dict.fromkeys((*region_names, *kaist.regions_among(keys.values())), IGNORE)
    problems = []
    inferences = []
    spellings: dict[str, str] = {}
    meaning: dict[str, str | None] = {}
    known = set()
    for name, key in keys.items():
        corrected = corrections.get(key, name.strip() or DEFAULT_CLASS)
        if corrected is None:
            meaning[name] = None
            problems.append(warning(root, f"skipped {written[name]} objects that are named '{name}'"))
            continue
        key = class_key(corrected)
        known.add(key)
        new = changes.get(key, regions.get(key) or changes.get(_ALL_OTHERS, corrected))
        if new is None or new in (IGNORE, BACKGROUND):
            meaning[name] = new
            if written[name] and new == IGNORE and key not in changes and key != IGNORE:
                inferences.append(Inference("classes", f"{{{name}: {IGNORE}}}", "these are regions that nobody scores"))
            continue
        meaning[name] = spellings.setdefault(class_key(new), new)
        if written[name] and meaning[name] != name and key == class_key(new):
            problems.append(warning(root, f"{written[name]} objects named '{name}' count as '{meaning[name]}'"))
    for old, key in zip(description.classes, changes, strict=False):
        if key not in known and old != _ALL_OTHERS:
            cause = f"classes: there is no class '{old}' among {', '.join(sorted(known))}"
            problems.append(Problem("error", str(root), cause))
    return Classes(_in_order(list(spellings.values()), bool(declared)), meaning, problems, inferences)


def _in_order(names: list[str], is_declared: bool) -> tuple[str, ...]:
    if is_declared:
        return tuple(names)
    if all(name.isdecimal() for name in names):
        return tuple(sorted(names, key=int))
    return tuple(sorted(names, key=fold))
