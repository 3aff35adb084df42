"""A review as a data set: a description and a COCO file that refer to the images where they are."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from duskdet.datasets import listed_pairs
from duskdet.datasets.description import FILE_NAME
from duskdet.datasets.formats.base import BACKGROUND, IGNORE
from duskdet.io import files
from duskdet.ops import boxes
from duskdet.results.formats import coco
from duskdet.reviewing import regions
from duskdet.reviewing.items import Item, as_detections
from duskdet.reviewing.review import Review
from duskdet.types import Array, Detections, Record

LABELS_FILE = "labels.json"
SEEN_MARGIN = 0.25
"""A decision on a box vouches for this much around it, as a share of its sides. Further out may be a missed object."""
_ON_OBJECT_IOU = 0.3
_IDS_PER_PHOTO = 1_000_000
_REGION_CATEGORIES = (IGNORE, BACKGROUND)


class TrainingSet:
    """Keeps each photo's annotations as text, so that a decision costs one photo's work and one write."""

    def __init__(self, review: Review, folder: Path) -> None:
        self._review, self._folder = review, folder
        self._photos_of: dict[Record, list[int]] = defaultdict(list)
        for index, photo in enumerate(review.source.photos):
            self._photos_of[photo.record].append(index)
        self._image_ids = {record: number for number, record in enumerate(self._photos_of, 1)}
        self._classes: tuple[str, ...] = ()
        self._images: dict[int, str] = {}
        self._annotations: dict[int, str] = {}

    def write(self, changed: Iterable[int] | None = None) -> None:
        """`changed` are the photos with a new decision. None writes everything."""
        source, classes = self._review.source, self._review.classes
        if changed is None:
            self._write_description()
        # Where the reviewer's own classes come and go, their numbers change in the photos that have decisions.
        stale = set(range(len(source.photos)) if changed is None else changed)
        if classes != self._classes:
            stale.update(photo for step in self._review.steps for photo in self._review.photos_of(step))
        self._classes = classes
        for record in {source.photos[photo].record for photo in stale}:
            self._update(record, stale)
        rest = {
            "info": {"description": "reviewed with duskdet", "format_version": 1, "box_type": source.box_type},
            "categories": [
                *coco.categories(classes),
                *({"id": self._category(name), "name": name} for name in _REGION_CATEGORIES),
            ],
        }
        start = json.dumps(rest).removesuffix("}")
        text = f'{start},\n"images": [{_joined(self._images)}],\n"annotations": [{_joined(self._annotations)}]}}\n'
        # The decisions are on disk already, and the next review writes this again from them.
        files.write(self._folder / LABELS_FILE, text, durable=False)

    def _write_description(self) -> None:
        # The labels say what to ignore, so no labelled area is to be inferred on a map.
        description = {"pairs": LABELS_FILE, "labels": LABELS_FILE, "format": "coco", "unlabelled": "background"}
        description |= self._review.source.settings
        comment = "# Written by duskdet review, which replaces it each time. The images stay where they are.\n"
        files.write(self._folder / FILE_NAME, comment + yaml.safe_dump(description, sort_keys=False))

    def _category(self, name: str) -> int:
        """Regions have numbers of their own, which stay when a class is added."""
        if name in _REGION_CATEGORIES:
            return 1_000_001 + _REGION_CATEGORIES.index(name)
        return self._classes.index(name) + 1

    def _update(self, record: Record, stale: set[int]) -> None:
        image_id, photos = self._image_ids[record], self._photos_of[record]
        if not any(map(self._teaches, photos)):
            self._images.pop(image_id, None)
            for photo in photos:
                self._annotations.pop(photo, None)
            return
        self._images[image_id] = json.dumps(listed_pairs.entry(image_id, record))
        for photo in photos:
            if photo in stale or photo not in self._annotations:
                self._annotations[photo] = ",\n".join(map(json.dumps, self._annotate(photo, image_id)))

    def _teaches(self, photo: int) -> bool:
        review = self._review
        if review.source.photos[photo].labelled or photo in review.complete:
            return True
        return any(review.items[index].status != "open" for index in review.items_in[photo])

    def _annotate(self, photo: int, image_id: int) -> list[dict[str, Any]]:
        items = [self._review.items[index] for index in self._review.items_in[photo]]
        found = as_detections([item.sightings[photo] for item in items], self._review.source)
        for row, item in enumerate(items):
            if item.upright_box:
                found.xyxy[row] = item.upright_box
        is_object = np.array([item.is_object for item in items], bool)
        objects = [item for item in items if item.is_object]
        labels = replace(
            found[is_object],
            class_id=np.array([self._category(item.class_name) - 1 for item in objects], np.int64),
            ignored=np.array([item.ignored for item in objects], bool),
        )
        ids = count(photo * _IDS_PER_PHOTO + 1)
        annotations = coco.annotations(labels, image_id, ids)
        for annotation, item in zip(annotations, objects, strict=True):
            if item.status == "open" and item.score is not None:
                annotation["score"] = round(item.score, 4)
            if item.occlusion is not None:
                annotation["occlusion"] = item.occlusion
        for name, xyxy in zip(_REGION_CATEGORIES, self._regions(photo, items, found.xyxy), strict=True):
            if len(xyxy):
                class_id = np.full(len(xyxy), self._category(name) - 1)
                annotations += coco.annotations(Detections(xyxy, np.ones(len(xyxy)), class_id), image_id, ids)
        return annotations

    def _regions(self, index: int, items: Sequence[Item], xyxy: Array) -> tuple[Array, Array]:
        """What is neither learnt nor scored, and the hard negatives."""
        photo, is_complete = self._review.source.photos[index], index in self._review.complete
        unseen, negatives = photo.unlabelled_regions, photo.record.hard_negatives
        if photo.piece:
            negatives = regions.within(negatives, photo.piece)
        if not is_complete and all(item.status == "open" for item in items):
            return unseen, negatives

        def boxes_where(condition: Callable[[Item], bool]) -> Array:
            return xyxy[np.array([condition(item) for item in items], bool)]

        objects = boxes_where(lambda item: item.is_object)
        # An undecided find may be an object. Where the labels were complete, it is they that count.
        undecided = boxes_where(lambda item: item.status == "open" and item.origin == "find")
        undecided = undecided[(boxes.intersection(undecided[:, None], unseen[None]) > 0).any(1)]
        seen = regions.grown(boxes_where(lambda item: item.status != "open" and item.origin != "label"), SEEN_MARGIN)
        if is_complete:
            seen = np.array([photo.window], float)
        ignored = np.concatenate([regions.without(unseen, seen), regions.without(undecided, objects)])
        # A rejected box on an object was a duplicate or badly placed. It marks no background.
        negatives = np.concatenate([negatives, boxes_where(lambda item: item.status == "rejected")])
        on_object = (boxes.iou(negatives[:, None], objects[None]) > _ON_OBJECT_IOU).any(1)
        return ignored, negatives[~on_object]


def _joined(texts: dict[int, str]) -> str:
    return ",\n".join(text for _, text in sorted(texts.items()) if text)
