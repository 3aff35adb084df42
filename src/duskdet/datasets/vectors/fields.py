"""What a layer's fields say about its features: their classes, their scores, and which need not be found."""

import re
from collections.abc import Sequence
from typing import Any

from duskdet.datasets.formats.parsing import is_true
from duskdet.datasets.vectors.layers import Layer

_CLASS_FIELDS = (
    *("class", "classname", "label", "labelname", "category", "categoryname", "species", "speciesname"),
    *("commonname", "klasse", "classe", "clase", "espece", "especie", "cls"),
    *("classid", "categoryid", "labelid", "classvalue", "classcode"),
)
"""In the order of preference."""
_DOUBTFUL_CLASS_FIELDS = ("type", "objecttype", "kind", "object", "name")
"""These as often hold something that is different for each feature."""
_SCORE_FIELDS = ("score", "confidence", "conf")
_IGNORED_FIELDS = ("ignore", "difficult", "iscrowd")
_SHAPEFILE_NAME_LENGTH = 10
_MAX_DOUBTFUL_CLASSES = 50


def named(layer: Layer, wanted: Sequence[str]) -> list[str]:
    """The fields with these names that hold any value, however they are spelled or a shapefile has cut them."""
    found = []
    for name in wanted:
        for field, values in layer.fields.items():
            was_cut = len(field) == _SHAPEFILE_NAME_LENGTH and _key(name).startswith(_key(field))
            if (was_cut or _key(name) == _key(field)) and any(value is not None for value in values):
                found.append(field)
    return found


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()) or name


def class_field(layer: Layer) -> str | None:
    doubtful = [field for field in named(layer, _DOUBTFUL_CLASS_FIELDS) if _are_categories(layer.fields[field])]
    return next(iter(named(layer, _CLASS_FIELDS) + doubtful), None)


def states_classes(layer: Layer) -> bool:
    """Beyond doubt."""
    return bool(named(layer, _CLASS_FIELDS))


def possible_class_fields(layer: Layer) -> list[str]:
    """Those that sort the features into a few groups."""
    return [
        field
        for field, values in layer.fields.items()
        if _are_categories(values) and 1 < len(set(values) - {None}) < len(values)
    ]


def _are_categories(values: Sequence[Any]) -> bool:
    """A few words, unlike "tree 17" or a remark on each feature."""
    filled = [value for value in values if value is not None]
    if not all(isinstance(value, str) for value in filled):
        return False
    distinct = set(filled)
    if 2 * len(distinct) <= len(filled):
        return len(distinct) <= _MAX_DOUBTFUL_CLASSES
    return len(distinct) <= 5 and not any(re.search(r"\d", value) for value in distinct)


def scores(layer: Layer) -> list[float | None]:
    """Only numbers from 0 to 1 are a model's scores: a field of that name may also grade a tree's health."""
    for field in named(layer, _SCORE_FIELDS):
        values = layer.fields[field]
        if all(value is None or (isinstance(value, int | float) and 0 <= value <= 1) for value in values):
            return values
    return [None] * len(layer.geometries)


def is_model_output(layer: Layer) -> bool:
    values = scores(layer)
    return None not in values and any(value != 1 for value in values)


def ignored(layer: Layer) -> list[bool]:
    columns = [layer.fields[field] for field in named(layer, _IGNORED_FIELDS)]
    return [any(is_true(column[index]) for column in columns) for index in range(len(layer.geometries))]
