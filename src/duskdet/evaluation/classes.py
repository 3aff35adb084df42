"""Matching the classes of a data set to those of a model, by name."""

from dataclasses import dataclass

import numpy as np

from duskdet.cameras.class_names import class_key, same_class
from duskdet.datasets.dataset import Dataset
from duskdet.errors import InputError
from duskdet.types import Array

_UNNAMED = (("object",), ("0",))
"""What the readers call the only class of labels that name none."""


@dataclass(frozen=True, eq=False)
class ClassMatch:
    classes: tuple[str, ...]
    """The model's classes, then those of the data that it does not know."""
    of_data: Array
    """For each class of the data, its index among `classes`."""
    labelled: Array
    """For each class of the model, whether the data labels it anywhere. If not, its detections cannot be judged."""
    notes: list[str]


def match_classes(model_classes: tuple[str, ...], dataset: Dataset) -> ClassMatch:
    """Equal names first, then synonyms."""
    classes, of_data, notes = list(model_classes), [], []
    for name in dataset.classes:
        if (index := same_class(name, model_classes)) is not None:
            if class_key(name) != class_key(model_classes[index]):
                notes.append(f"'{name}' in the data is scored as the model's '{model_classes[index]}'.")
        elif len(model_classes) == 1 and dataset.classes in _UNNAMED:
            index = 0
        else:
            index = len(classes)
            classes.append(name)
        of_data.append(index)
    if all(index >= len(model_classes) for index in of_data):
        raise InputError(
            dataset.root,
            f"its classes ({', '.join(dataset.classes)}) are none of the model's ({', '.join(model_classes)}); "
            "rename them under `classes` in a YAML file",
        )
    counts = list(dataset.counts(dataset.records).values())
    labelled = np.bincount(of_data, counts, len(classes))[: len(model_classes)] > 0
    if not labelled.all():
        left_out = ", ".join(model_classes[index] for index in np.flatnonzero(~labelled))
        notes.append(f"The data has no labels for {left_out}, so those detections are left out.")
    return ClassMatch(tuple(classes), np.array(of_data), labelled, notes)
