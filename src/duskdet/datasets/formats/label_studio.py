"""Label Studio's exports: JSON, JSON-MIN, CSV and TSV. Coordinates are percentages of the image."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import DEFAULT_CLASS, Format, ImageLabels, Label, LabelFile, skipped_shapes
from duskdet.datasets.formats.parsing import expecting, parse_json, read_json
from duskdet.errors import InputError
from duskdet.io import files, tables
from duskdet.io.tables import numbers

Entry = dict[str, Any]
_OWN_KEYS = re.compile(r"original_width|(rectangle|keypoint|polygon)labels|completed_by|lead_time")
_SERVER_PATH = re.compile(r"^.*(/data/upload/\d+/|/data/local-files/\?d=)|^\w+://[^/]*/")
_CLASS_KEYS = ("rectanglelabels", "keypointlabels", "polygonlabels", "ellipselabels", "labels", "choices")


def recognises(path: Path, start: str) -> bool:
    return _OWN_KEYS.search(start) is not None and '"file_name"' not in start


def read(path: Path, folder: DataFolder) -> LabelFile:
    latest: dict[str, list[Entry]] = {}
    with expecting("Label Studio", path):
        for task in _tasks(path):
            latest |= _regions_by_image(task, path) if isinstance(task.get("data"), dict) else _flat_regions(task)
        images = [_image(name, regions, path, folder) for name, regions in latest.items()]
    skipped = ["brush" for regions in latest.values() for region in regions if "rle" in region]
    return LabelFile(images, problems=skipped_shapes(path, skipped))


def _tasks(path: Path) -> Iterator[Entry]:
    if path.suffix.lower() == ".json":
        document = read_json(path)
        yield from document if isinstance(document, list) else [document]
        return
    text = files.read_text(path, files.MAX_TABLE_BYTES)
    header = tables.find_header(text, lambda columns: len(columns) > 1 and "id" in columns)
    if header is None:
        raise InputError(path, "has no header row with Label Studio's column id")
    for line, row in tables.Table(path, text, header).rows(header.columns):
        yield {key: parse_json(cell, path, line) if cell.startswith("[{") else cell for key, cell in row.items()}


def _image_names(data: Entry) -> dict[str, str]:
    """By key. The server's address and folders are cut off, and so is the signature of a link to cloud storage."""
    names = {}
    for key, value in data.items():
        if isinstance(value, str):
            name = unquote(_SERVER_PATH.sub("", value).partition("?")[0])
            if key == "image" or files.is_image(Path(name)):
                names[key] = name
    return names


def _flat_regions(task: Entry) -> dict[str, list[Entry]]:
    """In JSON-MIN and CSV, a task's data and its lists of regions stand side by side."""
    names = _image_names(task)
    lists = [value for value in task.values() if isinstance(value, list)]
    regions = [region for own in lists for region in own if isinstance(region, dict)]
    was_labelled = regions or task.get("annotation_id") or task.get("annotationid")
    if not names or not was_labelled:
        return {}
    # A region whose class has a control of its own is listed twice: with and without the class.
    merged: dict[str, Entry] = defaultdict(dict)
    for region in regions:
        merged[str([region.get(key) for key in ("x", "y", "width", "height", "points", "rle")])] |= region
    return {next(iter(names.values())): list(merged.values())}


def _regions_by_image(task: Entry, path: Path) -> dict[str, list[Entry]]:
    """Of the annotation that is marked as ground truth, or else of the latest. Predictions are passed over."""
    names = _image_names(task["data"])
    annotations = task.get("annotations") or task.get("completions") or []
    submitted = [one for one in annotations if not one.get("was_cancelled") and not one.get("skipped")]
    if not names or not submitted:
        return {}
    chosen = max(reversed(submitted), key=lambda one: (bool(one.get("ground_truth")), one.get("updated_at") or ""))
    results = [result for result in chosen["result"] if "value" in result]
    targets = {result.get("to_name") for result in results}
    if len(names) > 1 and len(targets) > 1 and not targets <= names.keys():
        raise InputError(path, f"task {task.get('id')} has several images, and its regions do not tell theirs")
    first_name = next(iter(names.values()))
    regions: dict[str, dict[object, Entry]] = defaultdict(lambda: defaultdict(dict))
    for position, result in enumerate(results):
        is_joint_of_pose = result.get("parentID") and result.get("type") == "keypointlabels"
        if not is_joint_of_pose:
            # The results of one region share its id.
            regions[names.get(result.get("to_name"), first_name)][result.get("id", position)] |= (
                result | result["value"]
            )
    return {name: list(own.values()) for name, own in regions.items()} or {first_name: []}


def _image(name: str, regions: list[Entry], path: Path, folder: DataFolder) -> ImageLabels:
    shapes = [region for region in regions if "x" in region or "points" in region]
    sized = next((shape for shape in shapes if shape.get("original_width")), None)
    if sized:
        size = numbers([sized["original_width"], sized["original_height"]], path)
        return ImageLabels([_label(shape, size, path) for shape in shapes], name, size)
    size = list(folder.size_of(name))
    return ImageLabels([_label(shape, size, path) for shape in shapes], name)


def _label(shape: Entry, size: list[float], path: Path) -> Label:
    name = next((str(shape[key][0]) for key in _CLASS_KEYS if shape.get(key)), DEFAULT_CLASS)

    def pixels(percentages: list[Any]) -> list[float]:
        return [value / 100 * size[index % 2] for index, value in enumerate(numbers(percentages, path))]

    if "points" in shape:
        return Label.of_polygon(name, pixels([value for x, y in shape["points"] for value in (x, y)]))
    x, y = pixels([shape["x"], shape["y"]])
    degrees = numbers([shape.get("rotation") or 0], path)[0]
    if "radiusX" in shape:
        across, down = pixels([shape["radiusX"], shape["radiusY"]])
        return Label(
            name, outlines.turned_by_degrees(outlines.from_centre_and_size(x, y, 2 * across, 2 * down), degrees)
        )
    if "height" not in shape:
        return Label(name, [x, y])
    box = outlines.from_corner_and_size(x, y, *pixels([shape["width"], shape["height"]]))
    return Label(name, outlines.turned_by_degrees(box, degrees, pivot=(x, y)))


FORMAT = Format((".json", ".csv", ".tsv"), recognises, read_many=read)
