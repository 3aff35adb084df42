"""Another detector's results, brought into the form that a model of ours would have given them."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from duskdet.datasets.dataset import Dataset
from duskdet.errors import InputError, UsageError
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.io import files
from duskdet.ops import boxes
from duskdet.results import readers
from duskdet.results.readers import ImageDetections
from duskdet.spec import Architecture, ModelSpec
from duskdet.types import Detections, Record

DetectionsLike = str | Path | Mapping[str, Detections]


@dataclass(frozen=True, eq=False)
class External:
    spec: ModelSpec
    """Stands for the detector: its classes, its box type, and the threshold with the best F1."""
    found: list[Detections]
    """One entry for each record."""
    notes: list[str]


def read_external(detections: DetectionsLike, validation: ValidationSet) -> External:
    """From a results file, or from detections by pair id. A pair that is not mentioned has no detections."""
    dataset = validation.dataset
    source = "the detections" if isinstance(detections, Mapping) else str(detections)
    images, lists_all = _images(detections, dataset)
    classes = tuple(dict.fromkeys(name for image in images for name in image.found.classes))
    classes = classes or dataset.classes
    oriented = any(image.found.corners is not None for image in images)

    index = _RecordIndex(dataset.records, source)
    by_record: dict[Record, Detections] = {}
    strangers = []
    for image in images:
        record = index.find(image)
        if record is None:
            strangers.append(image.file_name or image.id)
            continue
        if record in by_record:
            raise InputError(source, f"lists the pair '{record.files.id}' twice")
        if image.size and image.size != record.size and not record.files.window:
            stated, actual = ("x".join(map(str, size)) for size in (image.size, record.size))
            raise InputError(source, f"'{image.id}' is for a {stated} image, but {record.files.path} is {actual}")
        by_record[record] = _uniform(image.found, classes, oriented, source)
    found = [_of_record(record, by_record, index) for record in validation.records]
    if images and all(part is None for part in found):
        example = strangers[0] if strangers else images[0].id
        raise InputError(
            source,
            f"names none of the pairs that are scored: it has '{example}', "
            f"they are like '{validation.records[0].files.id}'",
        )

    notes = []
    if strangers:
        notes.append(f"{len(strangers)} images of the detections, such as '{strangers[0]}', are not in the data.")
    if lists_all and (unmentioned := sum(part is None for part in found)):
        notes.append(
            f"{unmentioned} of the {len(found)} pairs are not among the detections; their objects count as missed."
        )
    complete = [Detections.empty(classes) if part is None else part for part in found]
    spec = ModelSpec(
        name=Path(source).name,
        architecture=Architecture(family="external"),
        classes=classes,
        box_type="oriented" if oriented else "boxes",
    )
    return External(spec.replace(min_score=validation.score(complete, spec).best_threshold()), complete, notes)


def _images(detections: DetectionsLike, dataset: Dataset) -> tuple[list[ImageDetections], bool]:
    """Each image's detections with their class names, and whether images without any would be listed too."""
    if isinstance(detections, Mapping):
        if not all(isinstance(found, Detections) for found in detections.values()):
            raise UsageError("detections must map each pair's id to a duskdet.Detections")
        named = {id: replace(found, classes=found.classes or dataset.classes) for id, found in detections.items()}
        return [ImageDetections(str(id), found) for id, found in named.items()], True
    stored = readers.read(Path(detections))
    if stored.bare:
        return _named_by_coco_labels(stored, dataset, Path(detections)), False
    return [replace(image, found=replace(image.found, classes=stored.classes)) for image in stored.images], True


def _named_by_coco_labels(stored: readers.ResultFile, dataset: Dataset, path: Path) -> list[ImageDetections]:
    """COCO's list of results has only ids. They are those of the one COCO label file that has them all."""
    used = {image.id for image in stored.images}
    fitting = []
    for candidate in files.walk(dataset.root):
        if candidate.suffix.lower() == ".json" and (ids := _coco_ids(candidate)):
            file_names, class_names = ids
            if used <= file_names.keys() and set(stored.classes) <= class_names.keys():
                fitting.append((candidate, {id: file_names[id] for id in used}, class_names))
    # Ids may start anew in each split's file. Results are not made for the training split by accident.
    fitting = [entry for entry in fitting if "train" not in str(entry[0].relative_to(dataset.root)).lower()] or fitting
    if any(entry[1:] != fitting[0][1:] for entry in fitting):
        raise InputError(
            path,
            f"its ids could be those of {fitting[0][0]} or of {fitting[-1][0]}; add that file's images and categories",
        )
    if not fitting:
        raise InputError(
            path,
            "is a bare list of COCO results, and no COCO label file of the data has its image and category ids; "
            "write a whole COCO file or JSON Lines, which name images and classes",
        )
    _, file_names, class_names = fitting[0]
    classes = tuple(class_names[id] for id in stored.classes)
    return [
        replace(image, file_name=file_names[image.id], found=replace(image.found, classes=classes))
        for image in stored.images
    ]


def _coco_ids(path: Path) -> tuple[dict[str, str], dict[str, str]] | None:
    """File names and class names by id, if this is a COCO file."""
    try:
        document = json.loads(files.read_text(path, files.MAX_TABLE_BYTES))
        names = {
            str(image["id"]): image.get("file_name") or image.get("filename") or image["im_name"]
            for image in document["images"]
        }
        return names, {str(category["id"]): str(category["name"]) for category in document["categories"]}
    except (InputError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None


class _RecordIndex:
    """Finds the record that an id or a file name stands for."""

    def __init__(self, records: list[Record], source: str) -> None:
        self._source = source
        self._by_id: dict[str, Record] = {}
        self._by_stem: dict[str, list[Record]] = defaultdict(list)
        self.first_piece: dict[Path, Record] = {}
        for record in records:
            # The pieces of a large map share its detections, which are filed under the first.
            if record.files.window and self.first_piece.setdefault(record.files.path, record) is not record:
                continue
            self._by_id[record.files.id.rpartition("@")[0] if record.files.window else record.files.id] = record
            for stem in {path.stem.casefold() for path in record.files.paths}:
                self._by_stem[stem].append(record)

    def find(self, image: ImageDetections) -> Record | None:
        if not image.file_name and image.id in self._by_id:
            return self._by_id[image.id]
        name = PurePosixPath((image.file_name or image.id).replace("\\", "/").casefold())
        stem = name.stem if name.suffix in files.IMAGE_SUFFIXES else name.name
        found = self._by_stem.get(stem, [])
        if len(found) > 1:
            found = [record for record in found if _lies_in(record, name.parent.parts)] or found
        if len(found) > 1:
            raise InputError(self._source, f"'{name}' could be {found[0].files.path} or {found[1].files.path}")
        return found[0] if found else self._by_id.get(image.file_name or "")


def _lies_in(record: Record, folders: tuple[str, ...]) -> bool:
    return any({*folders} <= {part.casefold() for part in path.parts} for path in record.files.paths)


def _of_record(record: Record, by_record: dict[Record, Detections], index: _RecordIndex) -> Detections | None:
    window = record.files.window
    if window is None:
        return by_record.get(record)
    whole = by_record.get(index.first_piece[record.files.path])
    if whole is None:
        return None
    return whole[boxes.inside(whole.centres, window)].moved(shift=(-window[0], -window[1]))


def _uniform(found: Detections, classes: tuple[str, ...], oriented: bool, source: str) -> Detections:
    """With the class numbers, types and fields that all images share."""
    if len(found) and not 0 <= found.class_id.min() <= found.class_id.max() < len(found.classes):
        raise InputError(
            source, f"a class_id is not among the {len(found.classes)} classes ({', '.join(found.classes)})"
        )
    if not (np.isfinite(found.xyxy).all() and ((found.score >= 0) & (found.score <= 1)).all()):
        raise InputError(source, "boxes must be finite, and scores must lie between 0 and 1")
    numbers = np.array([classes.index(name) for name in found.classes], np.int64)
    corners = boxes.corners_of(found).astype(np.float32) if oriented else None
    return Detections(
        found.xyxy.astype(np.float32), found.score.astype(np.float32), numbers[found.class_id], corners, classes=classes
    )
