"""The data from which a report draws its gallery: the images, and for each card its labels and detections."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from duskdet.datasets.dataset import Dataset
from duskdet.evaluation.scores import Scored
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.machine import ordered_map
from duskdet.ops.sampling import evenly_spaced
from duskdet.types import Array, Detections, Record
from duskdet.web import pictures
from duskdet.web.verdicts import Verdicts, median_hit_score, worst_images

ERROR_SCENES, LABEL_SCENES, COMPARED_SCENES = 24, 12, 4
_MAX_MARKS = 1500
_MIN_SIDE = 200

Gallery = dict[str, Any]


def of_errors(scored: Scored, validation: ValidationSet, min_score: float) -> Gallery:
    """The scenes in which one model goes most wrong."""
    dataset = validation.dataset
    chosen = worst_images(scored, min_score, ERROR_SCENES)
    sure_score = median_hit_score(scored, min_score)
    verdicts = [Verdicts.of(scored, image, _point_radius(dataset), sure_score) for image in chosen]
    records = [validation.records[image] for image in chosen]
    images = _images(dataset, records, [own.by_interest(min_score) for own in verdicts])
    scenes = [{"image": index, **_marks(dataset, own)} for index, own in enumerate(verdicts)]
    return _gallery(dataset, scored.classes, images, scenes) | {"threshold": min_score}


def of_models(detectors: Mapping[str, Detector], validation: ValidationSet) -> Gallery:
    """A few scenes, with a card for each model."""
    dataset = validation.dataset
    records = evenly_spaced([record for record in validation.records if len(record.labels)], COMPARED_SCENES)
    sample = replace(validation, records=records)
    scored = {model: sample.run(detector) for model, detector in detectors.items()}
    # A model that was fine-tuned keeps the classes of its start, so the models' numbers may differ.
    classes = list(dict.fromkeys(name for own in scored.values() for name in own.classes))
    scenes = []
    for image in range(len(records)):
        for model, detector in detectors.items():
            numbers = np.array([classes.index(name) for name in scored[model].classes])
            marks = _marks(dataset, Verdicts.of(scored[model], image, _point_radius(dataset)).renumbered(numbers))
            scenes.append({"image": image, "model": model, "threshold": detector.spec.min_score, **marks})
    images = _images(dataset, records, [record.labels.xyxy for record in records])
    return _gallery(dataset, classes, images, scenes) | {"columns": len(detectors)}


def of_labels(dataset: Dataset) -> Gallery:
    """Scenes from all over a data set, among which every class appears."""
    counts = np.array(list(dataset.counts(dataset.records).values()))
    records = _sample_with_every_class(dataset, counts)
    rarest_first = [record.labels[np.argsort(counts[record.labels.class_id], kind="stable")] for record in records]
    # Where many classes call for more scenes, each is smaller, and the page keeps its size.
    shrinking = (LABEL_SCENES / max(len(records), LABEL_SCENES)) ** 0.5
    max_side = max(round(pictures.WHOLE_SIDE * shrinking), _MIN_SIDE)
    images = _images(dataset, records, [labels.xyxy for labels in rarest_first], max_side)
    scenes = [{"image": index, "labels": _rows(dataset, labels)} for index, labels in enumerate(rarest_first)]
    return _gallery(dataset, dataset.classes, images, scenes)


def _sample_with_every_class(dataset: Dataset, counts: Array) -> list[Record]:
    labelled = [record for record in dataset.records if len(record.labels)]
    if not labelled:
        return []
    class_id = np.concatenate([record.labels.class_id for record in labelled])
    owner = np.repeat(np.arange(len(labelled)), [len(record.labels) for record in labelled])
    chosen, shown = [], set()
    for rare in np.argsort(counts, kind="stable"):
        if counts[rare] and rare not in shown:
            holders = owner[class_id == rare]
            chosen.append(labelled[holders[len(holders) // 2]])
            shown.update(chosen[-1].labels.class_id)
    others = [record for record in labelled if record not in chosen]
    if len(chosen) < LABEL_SCENES:
        chosen += evenly_spaced(others, LABEL_SCENES - len(chosen))
    return chosen


def _point_radius(dataset: Dataset) -> float | None:
    return dataset.point_radius if dataset.box_type == "points" else None


def _gallery(dataset: Dataset, classes: Sequence[str], images: list[Any], scenes: list[Any]) -> Gallery:
    return {
        "classes": classes,
        "pointRadius": _point_radius(dataset),
        "threshold": None,
        "columns": None,
        "images": images,
        "scenes": scenes,
    }


def _images(
    dataset: Dataset, records: Sequence[Record], marks: Sequence[Array], max_side: int = pictures.WHOLE_SIDE
) -> list[dict[str, Any]]:
    """`marks` are the places in each image that deserve its real pixels, the most deserving first."""

    def describe(index: int) -> dict[str, Any]:
        record = records[index]
        return pictures.embedded(record, marks[index][:_MAX_MARKS], max_side) | {
            "files": [_name_within(dataset, path) for path in record.files.paths],
            "ignored": _rounded(record.ignored_regions[:_MAX_MARKS], 1),
        }

    return list(ordered_map(describe, range(len(records))))


def _name_within(dataset: Dataset, path: os.PathLike[str]) -> str:
    """A report is passed around, so it does not say where the data set lies."""
    return os.path.relpath(path, dataset.root)


def _marks(dataset: Dataset, verdicts: Verdicts) -> dict[str, Any]:
    return {
        "labels": _rows(dataset, verdicts.labels, _page_scores(verdicts.found_at)),
        "detections": _rows(dataset, verdicts.found, _page_scores(verdicts.found.score), verdicts.kinds.tolist()),
    }


def _page_scores(scores: Array) -> list[float]:
    """Rounded down, so that each stays on its side of every threshold that the page offers."""
    return (np.floor(scores.astype(float) * 1000 + 1e-4) / 1000).tolist()


def _rows(dataset: Dataset, found: Detections, *more_columns: Sequence[Any]) -> list[tuple[Any, ...]]:
    """Class, box and the further columns. A box is a point, an upright box or four corners: 2, 4 or 8 numbers."""
    if dataset.box_type == "points":
        coordinates = found.centres
    elif found.corners is None:
        coordinates = found.xyxy
    else:
        coordinates = found.corners.reshape(-1, 8)
    return list(zip(found.class_id.tolist(), _rounded(coordinates, 1), *more_columns, strict=True))[:_MAX_MARKS]


def _rounded(values: Array, digits: int) -> list[Any]:
    return values.astype(float).round(digits).tolist()
