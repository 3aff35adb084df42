"""Running a detector over labelled records."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from duskdet.cameras.pairs import read_pair
from duskdet.datasets.dataset import Dataset
from duskdet.datasets.labels import class_key
from duskdet.errors import InputError
from duskdet.evaluation.scores import Scored
from duskdet.inference.detector import Detector
from duskdet.machine import ordered_map
from duskdet.ops import boxes
from duskdet.ops.preprocess import Canvas, prepare
from duskdet.progress import counted
from duskdet.settings import Rule
from duskdet.spec import ModelSpec
from duskdet.types import Camera, Detections, Record


@dataclass(frozen=True, eq=False)
class ValidationSet:
    """Records to score on, and how."""

    dataset: Dataset
    records: Sequence[Record]
    rule: Rule = "coco"
    only: Camera | None = None

    def classes(self, spec: ModelSpec) -> tuple[str, ...]:
        """The model's classes, then those of the data that it does not know. They are matched by name."""
        known = {class_key(name) for name in spec.classes}
        unknown = tuple(name for name in self.dataset.classes if class_key(name) not in known)
        if self._one_unnamed_class(spec):
            return spec.classes
        if len(unknown) == len(self.dataset.classes):
            raise InputError(
                self.dataset.root,
                f"its classes ({', '.join(unknown)}) are none of the model's ({', '.join(spec.classes)}); "
                "rename them under `classes` in a YAML file",
            )
        return spec.classes + unknown

    def _one_unnamed_class(self, spec: ModelSpec) -> bool:
        return len(spec.classes) == 1 and self.dataset.classes in (("object",), ("0",))

    def labels(self, spec: ModelSpec) -> list[Detections]:
        """With the model's class numbers, and as envelopes unless the model is oriented too."""
        classes = self.classes(spec)
        keys = [class_key(name) for name in classes]
        ids = np.array(
            [0] if self._one_unnamed_class(spec) else [keys.index(class_key(name)) for name in self.dataset.classes]
        )
        return [
            replace(
                labels,
                class_id=ids[labels.class_id],
                corners=labels.corners if spec.box_type == "oriented" else None,
                classes=classes,
            )
            for labels in (record.labels for record in self.records)
        ]

    def canvas(self, record: Record, detector: Detector) -> Canvas:
        canvas = prepare(read_pair(record.files), detector.spec)
        return canvas.only(self.only) if self.only else canvas

    def detect(self, detector: Detector) -> list[Detections]:
        def one(record: Record) -> Detections:
            return detector.infer(self.canvas(record, detector), detector.spec.suppression.floor, concurrent=True)

        return list(counted(ordered_map(one, self.records), len(self.records), "Evaluating"))

    def score(self, found: Sequence[Detections], spec: ModelSpec) -> Scored:
        if self.dataset.box_type != "oriented":
            found = [replace(part, corners=None) for part in found]
        radius = self.dataset.point_radius if self.dataset.box_type == "points" else None
        if self.dataset.labels_from != "infrared":
            found = [_in_visible_frame(part, record) for part, record in zip(found, self.records, strict=True)]
        return Scored.of(found, self.labels(spec), self.classes(spec), self.rule, radius)

    def run(self, detector: Detector) -> Scored:
        return self.score(self.detect(detector), detector.spec)


def _in_visible_frame(found: Detections, record: Record) -> Detections:
    """Labels drawn on the visible image say nothing of what the infrared camera sees beyond it."""
    if not record.files.rigs:
        return found
    frame = (0, 0, *record.size)
    found = found[boxes.inside(found.centres, frame)]
    return replace(found, xyxy=boxes.clip(found.xyxy, frame))
