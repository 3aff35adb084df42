"""Apple's Create ML JSON, as Roboflow and labelImg export it. A box is its centre and size."""

from pathlib import Path
from typing import Any

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import Format, ImageLabels, Label, LabelFile
from duskdet.datasets.formats.parsing import expecting, read_json, text_of
from duskdet.io.tables import numbers


def recognises(path: Path, start: str) -> bool:
    return start.lstrip().startswith("[") and '"annotation' in start and '"image' in start and '"bbox"' not in start


def read(path: Path, folder: DataFolder) -> LabelFile:
    images = []
    with expecting("Create ML", path):
        for entry in read_json(path):
            annotations = entry["annotation"] if "annotation" in entry else entry["annotations"]
            labels = [_label(annotation, path) for annotation in annotations]
            images.append(ImageLabels(labels, str(entry.get("imagefilename") or entry["image"])))
    return LabelFile(images)


def _label(annotation: dict[str, Any], path: Path) -> Label:
    values = numbers([annotation["coordinates"][key] for key in ("x", "y", "width", "height")], path)
    return Label(text_of(annotation["label"]), outlines.from_centre_and_size(*values))


FORMAT = Format((".json",), recognises, read_many=read)
