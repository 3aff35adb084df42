"""A data set as the source of a review: its labels, and how doubtful each is."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from duskdet.cameras.pairs import open_map
from duskdet.datasets.dataset import Dataset, open_dataset
from duskdet.datasets.description import Description
from duskdet.datasets.map_pieces import PIECE_PX
from duskdet.ops import boxes
from duskdet.ops.tiling import tiles
from duskdet.reviewing.items import Item, Photo, Source, boxes_of
from duskdet.types import Array, Detections, Record, Window

_NOT_LABELLED_YET = ("holds no label files", "every label file is empty, so there is nothing to learn or score")
_ODD_SIZE = 4
"""In standard deviations from the median of its class."""


def read_source(description: Description) -> Source:
    """Stops at an error, as the corrected data would lack what could not be read. Having no labels yet is none."""
    dataset = open_dataset(description, cut_maps=False)
    problems = [problem for problem in dataset.problems if problem.message not in _NOT_LABELLED_YET]
    replace(dataset, problems=problems).raise_first_error()
    return source_of(dataset, _left_out(dataset))


def _left_out(dataset: Dataset) -> list[Record]:
    """The images that a data set skips because nobody labelled them. A review is where they get their labels."""
    skips = [
        inference for inference in dataset.inferences if (inference.key, inference.value) == ("unlabelled", "skip")
    ]
    if not skips and dataset.description.unlabelled != "skip":
        return []
    used = {record.files.path for record in dataset.records}
    everything = open_dataset(dataset.description.replace(unlabelled="background"), cut_maps=False)
    default_split = "train" if dataset.split("train") else None
    return [
        replace(record, split=record.split or default_split)
        for record in everything.records
        if record.files.path not in used
    ]


def source_of(dataset: Dataset, left_out: Sequence[Record] = ()) -> Source:
    labelled = any(len(record.labels) for record in dataset.records)
    oddness = _SizeOddness(dataset)
    photos: list[Photo] = []
    items: list[Item] = []
    for record in dataset.records:
        pieces, piece_of_label = _pieces(record)
        items += _items(dataset, record.labels, len(photos) + piece_of_label, oddness.of(record.labels))
        photos += [Photo(record, piece, labelled) for piece in pieces]
    photos += [Photo(record, piece) for record in left_out for piece in _pieces(record)[0]]
    name = dataset.root.resolve().name
    return Source(
        name, photos, items, dataset.classes, dataset.box_type, dataset.point_radius, dataset.settings_to_keep()
    )


def _items(dataset: Dataset, labels: Detections, photos: Array, oddness: Array) -> Iterator[Item]:
    upright_boxes = None if labels.corners is None else boxes_of(labels, "boxes")
    required = labels.required
    for row, box in enumerate(boxes_of(labels, dataset.box_type)):
        name, score = dataset.classes[labels.class_id[row]], float(labels.score[row])
        usefulness, reason = _doubt(name, score, float(oddness[row])) if required[row] else (0, "It need not be found.")
        yield Item(
            origin="label",
            class_name=name,
            sightings={int(photos[row]): box},
            score=score if score < 1 else None,
            usefulness=usefulness,
            reason=reason,
            ignored=not required[row],
            occlusion=None if labels.occlusion is None else int(labels.occlusion[row]),
            upright_box=upright_boxes[row] if upright_boxes else None,
        )


def _pieces(record: Record) -> tuple[list[Window | None], Array]:
    """The parts in which a record is shown, and the one that holds each label's centre. None is all of it."""
    holder = np.zeros(len(record.labels), int)
    width, height = record.size
    opened = open_map(record.files) if width * height > 2 * PIECE_PX**2 else None
    if opened is None:
        return [None], holder
    with closing(opened):
        pieces, centres = tiles(record.size, PIECE_PX, 0), record.labels.centres
    for index, piece in enumerate(pieces):
        holder[boxes.inside(centres, piece.core)] = index
    return [piece.window for piece in pieces], holder


def _doubt(class_name: str, score: float, oddness: float) -> tuple[float, str]:
    """How useful a look at a label is, and why."""
    usefulness = min(oddness / (2 * _ODD_SIZE), 1) / 2
    reason = f"Its size or shape is unusual for the class {class_name}." if oddness > _ODD_SIZE else ""
    if score < 1:
        return max(usefulness, 1 - score), f"It is model-labelled. {reason}".strip()
    return usefulness, reason


class _SizeOddness:
    """How far a box's area and proportions are from those of its class, in standard deviations."""

    def __init__(self, dataset: Dataset) -> None:
        self._usual, self._spread = np.zeros((len(dataset.classes), 2)), np.ones((len(dataset.classes), 2))
        labels = Detections.concatenate([Detections.empty(), *(record.labels for record in dataset.records)])
        measures = self._measures(labels)
        for class_id in np.unique(labels.class_id):
            own = measures[labels.class_id == class_id]
            self._usual[class_id] = np.median(own, axis=0)
            # The median deviation is not moved by the odd ones themselves.
            deviation = 1.48 * np.median(np.abs(own - self._usual[class_id]), axis=0)
            self._spread[class_id] = np.maximum(deviation, 0.1)

    def of(self, labels: Detections) -> Array:
        apart = np.abs(self._measures(labels) - self._usual[labels.class_id])
        return (apart / self._spread[labels.class_id]).max(1)

    @staticmethod
    def _measures(labels: Detections) -> Array:
        first, second = np.log(np.maximum(labels.sides, 0.1)).T
        return np.column_stack([first + second, np.abs(first - second)])
