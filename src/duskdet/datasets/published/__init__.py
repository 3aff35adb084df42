"""Public data sets whose own conventions would be misread elsewhere. Each one's are kept to its file."""

from collections.abc import Sequence
from pathlib import Path

from duskdet.datasets.description import Description
from duskdet.datasets.published import drone_vehicle, flir, hit_uav, kaist, pascal_voc, rgbt_tiny, vedai
from duskdet.datasets.published.layout import Layout

_DATA_SETS = (vedai, drone_vehicle, flir, hit_uav, kaist, rgbt_tiny, pascal_voc)


def layout_of(description: Description, paths: Sequence[Path], folders: Sequence[Path]) -> Layout:
    """`paths` are all files below the data's root, and `folders` those that hold them."""
    for data_set in _DATA_SETS:
        layout: Layout | None = data_set.layout(description, paths, folders)
        if layout:
            return layout
    if "fold" in description.model_fields_set:
        raise vedai.missing_fold(description)
    return Layout(None, paths)
