"""Pascal VOC's folders, which CVAT exports too: the segmentation masks are named like the images."""

from collections.abc import Sequence
from pathlib import Path

from duskdet.datasets.description import Description
from duskdet.datasets.published.layout import Layout

_MASK_FOLDERS = frozenset({"SegmentationClass", "SegmentationObject", "SegmentationClassAug"})


def layout(description: Description, paths: Sequence[Path], folders: Sequence[Path]) -> Layout | None:
    depth = len(description.path.parts)
    masks = {folder for folder in folders if _MASK_FOLDERS.intersection(folder.parts[depth:])}
    return Layout("Pascal VOC", [path for path in paths if path.parent not in masks]) if masks else None
