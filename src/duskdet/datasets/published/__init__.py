"""Public data sets whose own conventions would be misread elsewhere. Each one's are kept to its file."""

from collections.abc import Sequence
from pathlib import Path

from duskdet.datasets.description import Description
from duskdet.datasets.published import drone_vehicle, vedai
from duskdet.datasets.published.layout import Layout

_RECOGNISERS = (vedai.layout, drone_vehicle.layout)


def layout_of(description: Description, paths: Sequence[Path], folders: Sequence[Path]) -> Layout:
    """`paths` are all files below the data's root, and `folders` those that hold them."""
    for recognise in _RECOGNISERS:
        if layout := recognise(description, paths, folders):
            return layout
    if "fold" in description.model_fields_set:
        raise vedai.missing_fold(description)
    return Layout(None, paths)
