"""Running the model that labels, and turning what it finds into labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from duskdet.cameras import pairs
from duskdet.cameras.class_names import same_class
from duskdet.cameras.rigs import ALIGNED
from duskdet.errors import DuskdetError, InputError
from duskdet.inference import batch, resuming, sources
from duskdet.inference.batch import Outcome, Task
from duskdet.inference.classes import class_ids
from duskdet.inference.detector import Detector
from duskdet.inference.journal import Journal
from duskdet.inference.sources import Item
from duskdet.labelling.footage import Footage
from duskdet.ops import boxes
from duskdet.reviewing import regions
from duskdet.types import Array, Detections, Record, size_of

_UNCERTAIN_SHARE = 0.5
"""A box that scores this share of the threshold or more may well be an object."""
_SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True)
class Teacher:
    detector: Detector
    min_score: float
    names: dict[int, str]
    """For each of the model's classes that is wanted, its name in the data."""

    @classmethod
    def of(
        cls, detector: Detector, footage: Footage, wanted: Sequence[str] | None, min_score: float | None
    ) -> "Teacher":
        """Beside real labels it looks for all of their classes, as any other would be learnt as background."""
        known = detector.spec.classes
        names = _real_classes(detector, footage) if footage.labelled else {}
        further = [name for name in wanted or () if name not in names.values()]
        if further or (wanted is not None and not names):
            names = {index: known[index] for index in class_ids(known, further) or ()} | names
        return cls(detector, detector.threshold(min_score), names or dict(enumerate(known)))

    @property
    def task(self) -> Task:
        return Task(_UNCERTAIN_SHARE * self.min_score, class_ids=tuple(sorted(self.names)))

    def label(
        self, records: Sequence[Record], classes: tuple[str, ...], journal: Journal, errors: list[str]
    ) -> list[Record]:
        """Those that could be searched whole, with their labels. Why the others could not is added to `errors`."""
        items = sources.with_zooms([self._item(record) for record in records], self.detector)
        units = [unit for item in items for unit in item.units()]
        keys = iter(resuming.complete(journal, units, self.task, self.detector, batch.run_here))
        labelled = []
        for record, item in zip(records, items, strict=True):
            outcomes = [Outcome.from_bytes(journal.get(next(keys)), classes) for _ in item.units()]
            if failures := [outcome.error for outcome in outcomes if outcome.error]:
                errors.append(failures[0])
                continue
            for result in batch.results([item], outcomes, errors):
                found = Detections.concatenate([Detections.empty(), *result.parts])
                labels = self._as_labels(found, classes)
                labelled.append(replace(record, labels=labels, ignored_regions=self._unseen(record)))
        return labelled

    def _item(self, record: Record) -> Item:
        """A map keeps its scale, and a large one is searched in windows."""
        files = record.files
        if opened := pairs.open_map(files):
            opened.close()
            paths = files.visible, files.infrared, files.stacked
            # The pair is registered already, so only its windows are taken from here.
            rig = ALIGNED if files.rigs else None
            items, errors = sources.gather(self.detector.spec, *paths, rig, files.encoding)
            if errors:
                raise DuskdetError(errors[0])
            return replace(items[0], files=files)
        return Item(files, files.path.name, record.size)

    def _unseen(self, record: Record) -> Array:
        """What only a camera sees that the model does not read. Objects there have no labels."""
        cameras = self.detector.spec.cameras
        if len(cameras) > 1 or not (record.files.rigs and record.files.visible and record.files.infrared):
            return np.zeros((0, 4), np.float32)
        pair = pairs.read_pair(record.files)
        if pair.infrared is None or pair.infrared_to_visible is None:
            return np.zeros((0, 4), np.float32)
        visible_view = np.array([[0, 0, *pair.size]], np.float32)
        corners = boxes.corners_of_xyxy(np.array([[0, 0, *size_of(pair.infrared)]], np.float32))
        infrared_view = boxes.envelope(boxes.project(corners, pair.infrared_to_visible))
        if cameras == ("infrared",):
            return regions.without(visible_view, infrared_view)
        return regions.without(infrared_view, visible_view)

    def _as_labels(self, found: Detections, classes: tuple[str, ...]) -> Detections:
        """An uncertain box is marked as ignored, so that it is learnt neither as an object nor as background."""
        class_id = np.array([classes.index(self.names[index]) for index in found.class_id.tolist()], np.int64)
        uncertain = found.score < self.min_score
        labels = replace(found, class_id=class_id, ignored=uncertain, classes=classes)
        first, second = boxes.touching(found.xyxy, found.xyxy)
        on_a_better_box = (found.score[second] > found.score[first]) & (
            boxes.iou(found.xyxy[first], found.xyxy[second]) > _SAME_OBJECT_IOU
        )
        # One object under two names, as a van that is both car and truck, keeps the likelier.
        return labels[~np.isin(np.arange(len(found)), first[on_a_better_box])]


def _real_classes(detector: Detector, footage: Footage) -> dict[int, str]:
    dataset, spec = footage.dataset, detector.spec
    assert dataset is not None
    if dataset.box_type != spec.box_type:
        cause = f"its labels are {dataset.box_type}, but {detector.engine.name} gives {spec.box_type}"
        raise InputError(dataset.root, f"{cause}; choose a model that gives {dataset.box_type}")
    names = {}
    for name, count in dataset.counts(footage.labelled).items():
        if (index := same_class(name, spec.classes)) is not None:
            names[index] = name
        elif count:
            cause = f"its labels have the class '{name}', which {detector.engine.name} does not know"
            remedy = "choose an open-vocabulary model, or rename or drop the class under `classes` in duskdet.yaml"
            raise InputError(dataset.root, f"{cause}, so it would be learnt as background; {remedy}")
    return names
