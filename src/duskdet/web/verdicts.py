"""What is wrong with each detection and label of an image, and which images hold the most that is wrong."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from duskdet.evaluation.matching import IGNORED, MISS
from duskdet.evaluation.scores import Scored
from duskdet.ops import boxes
from duskdet.types import Array, Detections

_MIN_SCORE = 0.025
"""Just under the lowest threshold that the page offers."""
_MAX_CLASSES = 12


@dataclass(frozen=True, eq=False)
class Verdicts:
    """One image's detections, best first, and the labels that count."""

    found: Detections
    kinds: Array
    """For each detection: hit, alarm, misplaced, class, duplicate or suspect."""
    labels: Detections
    found_at: Array
    """For each label, the highest threshold at which it is still found; 0 if it never is."""

    @classmethod
    def of(cls, scored: Scored, image: int, point_radius: float | None, sure_score: float = np.inf) -> Self:
        """A false alarm that scores `sure_score` or more suggests a wrong or missing label."""
        counted = (scored.found.score >= _MIN_SCORE) & (scored.matched[:, 0] != IGNORED)
        rows = np.flatnonzero((scored.found_image == image) & counted)
        label_rows = np.flatnonzero(scored.label_image == image)
        found, labels, matched = scored.found[rows], scored.labels[label_rows], scored.matched[rows, 0]
        hit = matched >= 0
        found_at = np.zeros(len(labels))
        found_at[np.searchsorted(label_rows, matched[hit])] = found.score[hit]
        kinds = _kinds_of_error(found, labels, point_radius)
        kinds[((kinds == "alarm") | (kinds == "class")) & (found.score >= sure_score)] = "suspect"
        kinds[hit] = "hit"
        return cls(found, kinds, labels[labels.required], found_at[labels.required])

    def renumbered(self, numbers: Array) -> Self:
        """`numbers` gives the new number of each class."""
        found, labels = (replace(part, class_id=numbers[part.class_id]) for part in (self.found, self.labels))
        return replace(self, found=found, labels=labels)

    def by_interest(self, min_score: float) -> Array:
        """(N, 4) boxes at this threshold: misses and false alarms by turns, then the hits."""
        shown = self.found.score >= np.float32(min_score)
        misses = self.labels.xyxy[self.found_at < np.float32(min_score)]
        alarms = self.found.xyxy[shown & (self.kinds != "hit")]
        turns = np.concatenate([np.arange(len(misses)), np.arange(len(alarms))])
        errors = np.concatenate([misses, alarms])[np.argsort(turns, kind="stable")]
        return np.concatenate([errors, self.found.xyxy[shown & (self.kinds == "hit")]])


def _kinds_of_error(found: Detections, labels: Detections, point_radius: float | None) -> Array:
    """What each detection is if it is no hit. Points are judged by their distance, as they are when scored."""
    if point_radius:
        detection, label = boxes.touching(boxes.around(found.centres, point_radius), boxes.around(labels.centres, 0.01))
        on_label = np.hypot(*(found.centres[detection] - labels.centres[label]).T) <= point_radius
        beside_label = on_label
    else:
        detection, label = boxes.touching(found.xyxy, labels.xyxy)
        overlap = boxes.overlaps(found[detection], labels[label])
        on_label, beside_label = overlap >= 0.5, overlap >= 0.1
    same_class = found.class_id[detection] == labels.class_id[label]
    # Each line overrules those before it.
    kinds = np.full(len(found), "alarm", object)
    kinds[detection[beside_label & same_class]] = "misplaced"
    kinds[detection[on_label & ~same_class]] = "class"
    kinds[detection[on_label & same_class]] = "duplicate"
    return kinds


def median_hit_score(scored: Scored, min_score: float) -> float:
    """Above it, the model is seldom wrong."""
    hits = scored.found.score[(scored.matched[:, 0] >= 0) & (scored.found.score >= min_score)]
    return float(np.median(hits)) if len(hits) else 1.0


def worst_images(scored: Scored, min_score: float, count: int) -> list[int]:
    """Taking turns: the most misses, the most false alarms, the surest false alarm, and the worst of each class."""
    shown = scored.found.score >= np.float32(min_score)
    alarm = shown & (scored.matched[:, 0] == MISS)
    missed = scored.labels.required.copy()
    missed[scored.matched[shown & (scored.matched[:, 0] >= 0), 0]] = False
    surest_alarm = np.zeros(scored.images)
    np.maximum.at(surest_alarm, scored.found_image[alarm], scored.found.score[alarm])
    measures = [
        np.bincount(scored.label_image[missed], minlength=scored.images),
        np.bincount(scored.found_image[alarm], minlength=scored.images),
        surest_alarm,
    ]
    for class_id in np.flatnonzero(scored.objects)[:_MAX_CLASSES]:
        missed_of_class = missed & (scored.labels.class_id == class_id)
        measures.append(np.bincount(scored.label_image[missed_of_class], minlength=scored.images))
    rankings = np.array([np.argsort(-measure, kind="stable")[:count] for measure in measures])
    return list(dict.fromkeys(rankings.T.ravel().tolist()))[:count]
