"""Labelled records to score on: running a detector over them, and setting detections beside their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from duskdet.cameras.pairs import read_pair
from duskdet.datasets.dataset import Dataset
from duskdet.evaluation.classes import ClassMatch, match_classes
from duskdet.evaluation.scores import Scored
from duskdet.inference.detector import Detector
from duskdet.inference.scale import for_files
from duskdet.inference.zooms import side_range
from duskdet.machine import ordered_map
from duskdet.ops import boxes
from duskdet.ops.preprocess import Canvas, prepare
from duskdet.ops.sampling import evenly_spaced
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
    canvases: Mapping[Record, Canvas] = field(default_factory=dict)
    """Those that are prepared already."""

    def prepared(self, spec: ModelSpec) -> "ValidationSet":
        """With its images in memory, for several passes by models of this spec."""
        canvases = ordered_map(partial(self.canvas, spec=spec), self.records)
        return replace(self, canvases=dict(zip(self.records, canvases, strict=True)))

    def sample(self, count: int) -> "ValidationSet":
        return replace(self, records=evenly_spaced(self.records, count))

    def with_zooms(self, detector: Detector, spec: ModelSpec) -> tuple["ValidationSet", list[str]]:
        """At the scale that `predict` would choose, and a note that says which. `spec` has the image hashes."""
        trained_on = set(spec.trained_on.split())
        if spec.frame_sides is None and any(record.digest in trained_on for record in self.dataset.records):
            spec = spec.replace(frame_sides=side_range(record.size for record in self.dataset.records))
        frames = [record for record in self.records if not record.ground_m]
        search = partial(detector.infer, concurrent=True)
        zoomed, notes = for_files([one.files for one in frames], [one.size for one in frames], spec, search)
        changed = {one: replace(one, files=files) for one, files in zip(frames, zoomed, strict=True) if files.zoom != 1}
        return replace(self, records=[changed.get(record, record) for record in self.records]), notes

    def canvas(self, record: Record, spec: ModelSpec) -> Canvas:
        canvas = self.canvases.get(record) or prepare(read_pair(record.files, spec=spec), spec)
        return canvas.only(self.only) if self.only else canvas

    def detect(self, detector: Detector) -> list[Detections]:
        def one(record: Record) -> Detections:
            return detector.infer(self.canvas(record, detector.spec), detector.spec.suppression.floor, concurrent=True)

        return list(counted(ordered_map(one, self.records), len(self.records), "Evaluating"))

    def score(self, found: Sequence[Detections], spec: ModelSpec) -> Scored:
        """`found` has one entry for each record."""
        match = match_classes(spec.classes, self.dataset)
        oriented = spec.box_type == self.dataset.box_type == "oriented"
        return Scored.of(
            [self._judgeable(part, record, match, oriented) for part, record in zip(found, self.records, strict=True)],
            [_in_model_terms(record.labels, match, oriented) for record in self.records],
            match.classes,
            self.rule,
            self.dataset.point_radius if self.dataset.box_type == "points" else None,
            [record.ignored_regions for record in self.records],
        )

    def run(self, detector: Detector) -> Scored:
        return self.score(self.detect(detector), detector.spec)

    def _judgeable(self, found: Detections, record: Record, match: ClassMatch, oriented: bool) -> Detections:
        """The detections about which the labels say something."""
        if found.corners is not None and not oriented:
            found = replace(found, corners=None)
        if not match.labelled.all():
            found = found[match.labelled[found.class_id]]
        if record.files.rigs and self.dataset.labels_from != "infrared":
            # Labels drawn on the visible image say nothing of what the infrared camera sees beyond it.
            frame = (0, 0, *record.size)
            found = found[boxes.inside(found.centres, frame)]
            found = replace(found, xyxy=boxes.clip(found.xyxy, frame))
        return found


def _in_model_terms(labels: Detections, match: ClassMatch, oriented: bool) -> Detections:
    """With the model's class numbers, and as envelopes unless both sides are oriented."""
    corners = labels.corners if oriented else None
    return replace(labels, class_id=match.of_data[labels.class_id], corners=corners, classes=match.classes)
