"""FLIR ADAS: the first release, the second, and the aligned subset. Each holds some frames more than once."""

import re
from collections.abc import Sequence
from pathlib import Path

from duskdet.datasets.description import Description
from duskdet.datasets.formats.parsing import expecting, read_json
from duskdet.datasets.published.layout import Layout

_EIGHT_BIT_FOLDERS = ("thermal_8_bit", "PreviewData")
_SIXTEEN_BIT_FOLDERS = ("thermal_16_bit", "Data")
_DRAWN_FOLDERS = ("Annotated_thermal_8_bit", "AnnotatedPreviewData", "AnnotationsPreviewData", "AnnotatedImages")
"""Copies of the images with the boxes drawn on them."""
_SECOND_RELEASE_FOLDER = re.compile(r"(images|video)_(rgb|thermal)_(train|val|test)")
_PARTNERS = "rgb_to_thermal_vid_map.json"
_ALIGNED_MARK = "_PreviewData"
_ALIGNED_LISTS = {"align_train.txt": "train", "align_validation.txt": "val"}


def layout(description: Description, paths: Sequence[Path], folders: Sequence[Path]) -> Layout | None:
    data_folders = (folder for folder in folders if folder.name == "data")
    if any(
        _SECOND_RELEASE_FOLDER.fullmatch(one.parent.name) or (one.parent / "analyticsData").is_dir()
        for one in data_folders
    ):
        return _second_release(paths)
    if any(folder.name in (*_EIGHT_BIT_FOLDERS, _SIXTEEN_BIT_FOLDERS[0]) for folder in folders):
        return _first_release(paths, folders)
    if any(_ALIGNED_MARK in path.name for path in paths):
        used = [path for path in paths if path.parent.name not in _DRAWN_FOLDERS]
        lists = {_ALIGNED_LISTS[path.name]: path for path in paths if path.name in _ALIGNED_LISTS}
        return Layout("FLIR ADAS, aligned", used, lambda name: name.replace(_ALIGNED_MARK, "_ir"), lists)
    return None


def _first_release(paths: Sequence[Path], folders: Sequence[Path]) -> Layout:
    """The labels name the 8-bit images, so the 16-bit ones are used only in their absence."""
    with_eight_bits = {folder.parent for folder in folders if folder.name in _EIGHT_BIT_FOLDERS}
    left_out = {
        folder
        for folder in folders
        if folder.name in _DRAWN_FOLDERS or (folder.name in _SIXTEEN_BIT_FOLDERS and folder.parent in with_eight_bits)
    }
    names = dict.fromkeys((*_EIGHT_BIT_FOLDERS, *_SIXTEEN_BIT_FOLDERS), "thermal") | {"Annotations": "thermal_labels"}
    used = [path for path in paths if path.parent not in left_out]
    return Layout("FLIR ADAS 1", used, lambda name: names.get(name, name))


def _second_release(paths: Sequence[Path]) -> Layout:
    """Only the videos are paired, by a table. `analyticsData` repeats the frames, and `index.json` the labels."""
    thermal_names: dict[str, str] = {}
    for path in paths:
        if path.name == _PARTNERS:
            with expecting("FLIR", path):
                thermal_names |= {Path(rgb).stem: Path(thermal).stem for rgb, thermal in read_json(path).items()}
    used = [
        path for path in paths if path.parent.name != "analyticsData" and path.name not in ("index.json", _PARTNERS)
    ]
    return Layout("FLIR ADAS 2", used, lambda name: thermal_names.get(name, name), has_unpaired_images=True)
