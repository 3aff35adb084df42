"""A whole set's detections beside its labels, and the figures that follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from duskdet.evaluation.matching import IGNORED, MISS, match_boxes, match_points
from duskdet.evaluation.miss_rate import log_average_miss_rate
from duskdet.evaluation.precision import average_precision, coco_curve, curve
from duskdet.ops import boxes
from duskdet.settings import Rule
from duskdet.types import Array, Detections

SCORE_GRID = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class Scored:
    """Flat tables over all images. Detections are sorted best first."""

    classes: tuple[str, ...]
    rule: Rule
    images: int
    found: Detections
    found_image: Array
    matched: Array
    """(detections, thresholds): the row of `labels` that each hits, `MISS` or `IGNORED`."""
    labels: Detections
    label_image: Array

    @classmethod
    def of(
        cls,
        found: Sequence[Detections],
        labels: Sequence[Detections],
        classes: tuple[str, ...],
        rule: Rule = "coco",
        point_radius: float | None = None,
        ignored_regions: Sequence[Array] = (),
    ) -> "Scored":
        """One entry for each image. A false alarm whose centre lies in an ignored region does not count."""
        found = [part[np.argsort(-part.score, kind="stable")] for part in found]
        tables, first = [], 0
        for image, (own, truth) in enumerate(zip(found, labels, strict=True)):
            table = match_points(own, truth, point_radius) if point_radius else match_boxes(own, truth, rule)
            if ignored_regions and len(ignored_regions[image]):
                covered, _ = boxes.touching(boxes.around(own.centres, 0.01), ignored_regions[image])
                table[covered] = np.where(table[covered] == MISS, IGNORED, table[covered])
            tables.append(np.where(table >= 0, table + first, table))
            first += len(truth)
        joined = Detections.concatenate(found)
        order = np.argsort(-joined.score, kind="stable")
        found_image, label_image = (
            np.repeat(np.arange(len(found)), [len(part) for part in parts]) for parts in (found, labels)
        )
        return cls(
            classes,
            rule,
            len(found),
            joined[order],
            found_image[order],
            np.concatenate(tables)[order],
            Detections.concatenate(labels),
            label_image,
        )

    def within(self, detections: Array, labels: Array) -> "Scored":
        """Only the chosen labels count; a detection counts if it hits one of them, or hits none and is chosen."""
        counts = np.where(self.matched >= 0, np.append(labels, False)[np.maximum(self.matched, 0)], detections[:, None])
        ignored = ~(self.labels.required & labels)
        return replace(
            self, matched=np.where(counts, self.matched, IGNORED), labels=replace(self.labels, ignored=ignored)
        )

    def on_images(self, chosen: Array) -> "Scored":
        return self.within(chosen[self.found_image], chosen[self.label_image])

    @cached_property
    def objects(self) -> Array:
        return np.bincount(self.labels.class_id[self.labels.required], minlength=len(self.classes))

    @cached_property
    def _rows(self) -> dict[int, Array]:
        """The detections of each class that has labels."""
        return {
            int(class_id): np.flatnonzero(self.found.class_id == class_id) for class_id in np.flatnonzero(self.objects)
        }

    def _counted(self, class_id: int, level: int = 0) -> tuple[Array, Array]:
        """Rows of the detections that count, and whether each is a hit."""
        rows = self._rows[class_id]
        rows = rows[self.matched[rows, level] != IGNORED]
        return rows, self.matched[rows, level] >= 0

    def precisions(self, level: int = 0) -> dict[int, float]:
        return {
            class_id: average_precision(self._counted(class_id, level)[1], self.objects[class_id], self.rule)
            for class_id in self._rows
        }

    def miss_rates(self) -> dict[int, float]:
        return {
            class_id: log_average_miss_rate(self._counted(class_id)[1], self.objects[class_id], self.images)
            for class_id in self._rows
        }

    @property
    def map50(self) -> float | None:
        return float(np.mean(list(self.precisions().values()))) if self._rows else None

    def at(self, thresholds: Array, class_id: int | None = None) -> dict[str, Array]:
        """Precision, recall and F1 at each score threshold, over all objects or over one class."""
        rows = np.flatnonzero(self.matched[:, 0] != IGNORED) if class_id is None else self._counted(class_id)[0]
        objects = self.objects.sum() if class_id is None else self.objects[class_id]
        kept = np.searchsorted(-self.found.score[rows], -thresholds.astype(np.float32), "right")
        hits = np.append(0, np.cumsum(self.matched[rows, 0] != MISS))[kept]
        return {
            "precision": hits / np.maximum(kept, 1),
            "recall": hits / max(objects, 1),
            "f1": 2 * hits / np.maximum(kept + objects, 1),
        }

    def best_threshold(self) -> float:
        """Where F1 peaks, smoothed so that a lucky detection or two do not decide."""
        kernel = np.hanning(9)
        f1 = np.convolve(self.at(SCORE_GRID)["f1"], kernel / kernel.sum(), "same")
        return round(float(SCORE_GRID[3 + f1[3:].argmax()]), 2) if f1.any() else 0.25

    def summary(self, min_score: float) -> dict[str, Any]:
        levels = [self.precisions(level) for level in range(self.matched.shape[1])]

        miss_rates = self.miss_rates()

        def scores_of(ids: Sequence[int], class_id: int | None) -> dict[str, Any]:
            table = np.array([[level[index] for index in ids] for level in levels])
            return {
                "map50": float(table[0].mean()) if ids else 0.0,
                "map50_95": float(table.mean()) if ids else 0.0,
                **{name: float(values[0]) for name, values in self.at(np.array([min_score]), class_id).items()},
                "miss_rate": float(np.mean([miss_rates[index] for index in ids])) if ids else 1.0,
                "objects": int(self.objects[list(ids)].sum()),
            }

        per_class = {self.classes[class_id]: scores_of([class_id], class_id) for class_id in self._rows}
        return {
            **scores_of(list(self._rows), None),
            "min_score": min_score,
            "rule": self.rule,
            "pairs": self.images,
            "per_class": per_class,
        }

    def curves(self) -> dict[str, dict[str, list[float]]]:
        """Per class: precision at the 101 recalls, and F1 at the 101 score thresholds."""
        return {
            self.classes[class_id]: {
                "precision": coco_curve(*curve(self._counted(class_id)[1], self.objects[class_id])).round(4).tolist(),
                "f1": self.at(SCORE_GRID, class_id)["f1"].round(4).tolist(),
            }
            for class_id in self._rows
        }

    def interval(self, min_score: float | None = None, draws: int = 200) -> tuple[float, float]:
        """The middle 95% of mAP50, or of F1 at `min_score`, when the images are drawn again with replacement."""
        random = np.random.default_rng(0)
        counted = {class_id: self._counted(class_id) for class_id in self._rows}
        kept = (self.found.score >= np.float32(min_score or 0)) & (self.matched[:, 0] != IGNORED)
        scores = []
        for _ in range(draws):
            weight = np.bincount(random.integers(self.images, size=self.images), minlength=self.images)
            objects = np.bincount(
                self.labels.class_id, weight[self.label_image] * self.labels.required, len(self.classes)
            )
            if min_score is not None:
                shown = weight[self.found_image[kept]]
                scores.append(2 * shown[self.matched[kept, 0] >= 0].sum() / max(shown.sum() + objects.sum(), 1))
            elif objects.any():
                each = [
                    average_precision(hits, objects[class_id], self.rule, weight[self.found_image[rows]])
                    for class_id, (rows, hits) in counted.items()
                    if objects[class_id]
                ]
                scores.append(np.mean(each))
        low, high = np.quantile(scores or [0], [0.025, 0.975])
        return float(low), float(high)
