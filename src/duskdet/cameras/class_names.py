"""The spellings and synonyms of class names."""

import re
from collections.abc import Sequence
from unicodedata import normalize

from duskdet.cameras.names import fold

_SYNONYMS = (
    ("person", "persons", "people", "pedestrian", "pedestrians", "human", "humans"),
    ("car", "cars", "automobile"),
    ("bicycle", "bicycles", "bike", "bikes"),
    ("motorcycle", "motorcycles", "motorbike", "motor"),
    ("truck", "trucks", "lorry"),
    ("bus", "buses"),
    ("plane", "airplane", "aeroplane"),
    ("boat", "boats", "ship", "ships"),
    ("drone", "drones", "uav"),
    ("tree", "trees"),
    ("other vehicle", "othervehicle", "other-vehicle"),
)
_MEANING = {name: names[0] for names in _SYNONYMS for name in names}
_NEAREST = {
    "car": ("vehicle", "vehicles", "van", "suv", "taxi", "pickup"),
    "truck": ("other vehicle", "tractor", "trailer"),
    "bicycle": ("cyclist",),
    "motorcycle": ("scooter", "moped"),
    "animal": ("animals", "dog", "cat", "deer", "boar", "cow", "cattle", "sheep", "horse", "wildlife"),
}
_RELATIVE = {name: relative for relative, names in _NEAREST.items() for name in names}


def class_key(name: str) -> str:
    """What all spellings of a class share."""
    return re.sub(r"[\s_]+", " ", fold(normalize("NFKC", name))).strip()


def meaning(name: str) -> str:
    """What a class's usual synonyms share."""
    return _MEANING.get(class_key(name), class_key(name))


def same_class(name: str, known: Sequence[str]) -> int | None:
    """The index of the known class that has this name, or else its meaning."""
    for key in (class_key, meaning):
        if key(name) in (keys := [key(own) for own in known]):
            return keys.index(key(name))
    return None


def most_alike(name: str, known: Sequence[str]) -> int | None:
    """The index of the same class, or else of one that looks much like it."""
    index = same_class(name, known)
    return same_class(_RELATIVE.get(meaning(name), name), known) if index is None else index
