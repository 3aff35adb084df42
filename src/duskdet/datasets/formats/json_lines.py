"""One JSON object per image and line: duskdet's results, ODVG, SageMaker's manifest, Florence-2 and PaliGemma."""

import re
from pathlib import Path
from typing import Any

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import Format, ImageLabels, Label, LabelFile
from duskdet.datasets.formats.parsing import expecting, parse_json
from duskdet.io import files
from duskdet.io.tables import numbers

Entry = dict[str, Any]
_OWN_KEYS = re.compile(r'\s*\{.*("detections"\s*:\s*\[|"detection"\s*:\s*\{|"source-ref"|"suffix"\s*:)')
_FLORENCE_BOX = re.compile(r"([^<>]*)<loc_(\d+)><loc_(\d+)><loc_(\d+)><loc_(\d+)>")
_PALIGEMMA_BOX = re.compile(r"<loc(\d+)><loc(\d+)><loc(\d+)><loc(\d+)>([^;<]*)")


def recognises(path: Path, start: str) -> bool:
    return _OWN_KEYS.match(start) is not None


def read(path: Path, folder: DataFolder) -> LabelFile:
    images = []
    with expecting("JSON Lines", path):
        for line, text in enumerate(files.read_text(path, files.MAX_TABLE_BYTES).split("\n"), 1):
            if not text.strip():
                continue
            entry = parse_json(text, path, line)
            if "detections" in entry:
                images.append(_duskdet(entry, path, line))
            elif "detection" in entry:
                images.append(_odvg(entry, path, line))
            elif "source-ref" in entry:
                images.append(_sagemaker(entry, path, line))
            else:
                images.append(_location_tokens(entry, folder, line))
    return LabelFile(images)


def _box(values: list[Any], path: Path, line: int) -> list[float]:
    left, top, right, bottom = numbers(values, path, line)
    return [left, top, right, bottom]


def _duskdet(entry: Entry, path: Path, line: int) -> ImageLabels:
    labels = []
    for found in entry["detections"]:
        if "point" in found:
            (coordinates,) = outlines.points(numbers(found["point"], path, line))
        elif "corners" in found:
            a, b, c, d = outlines.points(numbers([value for x, y in found["corners"] for value in (x, y)], path, line))
            coordinates = [*a, *b, *c, *d]
        else:
            coordinates = _box(found["box"], path, line)
        score = numbers([found["score"]], path, line)[0] if "score" in found else None
        labels.append(Label(str(found["class"]), coordinates, line, score=score))
    return ImageLabels(labels, str(entry["id"]), numbers([entry["width"], entry["height"]], path, line))


def _odvg(entry: Entry, path: Path, line: int) -> ImageLabels:
    instances = entry["detection"].get("instance") or entry["detection"].get("instances") or []
    labels = [Label(str(found["category"]), _box(found["bbox"], path, line), line) for found in instances]
    return ImageLabels(labels, str(entry["filename"]), numbers([entry["width"], entry["height"]], path, line))


def _sagemaker(entry: Entry, path: Path, line: int) -> ImageLabels:
    labels = []
    for job, result in entry.items():
        if isinstance(result, dict) and "annotations" in result:
            names = entry[f"{job}-metadata"]["class-map"]
            for found in result["annotations"]:
                values = numbers([found[key] for key in ("left", "top", "width", "height")], path, line)
                labels.append(Label(str(names[str(found["class_id"])]), outlines.from_corner_and_size(*values), line))
    return ImageLabels(labels, re.sub(r"^\w+://[^/]*/", "", entry["source-ref"]))


def _location_tokens(entry: Entry, folder: DataFolder, line: int) -> ImageLabels:
    """Florence-2 divides each side of the image into 1,000 steps. PaliGemma has 1,024, and puts y before x."""
    width, height = folder.size_of(entry["image"])
    labels = []
    if "<loc_" in entry["suffix"]:
        name = ""
        for written, *steps in _FLORENCE_BOX.findall(entry["suffix"]):
            name = written.strip() or name
            left, top, right, bottom = (int(step) / 1000 for step in steps)
            labels.append(Label(name, [left * width, top * height, right * width, bottom * height], line))
    for *steps, name in _PALIGEMMA_BOX.findall(entry["suffix"]):
        top, left, bottom, right = (int(step) / 1024 for step in steps)
        labels.append(Label(name.strip(), [left * width, top * height, right * width, bottom * height], line))
    return ImageLabels(labels, entry["image"])


FORMAT = Format((".jsonl", ".json", ".manifest"), recognises, read_many=read)
