"""Every figure about one model on one set of records. The JSON and the report both come from here."""

from dataclasses import dataclass
from typing import Any

from duskdet.datasets.dataset import fingerprint
from duskdet.evaluation import analysis
from duskdet.evaluation.scores import Scored
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.types import Detections

FEW_OBJECTS = 30


@dataclass(frozen=True, eq=False)
class Assessment:
    detector: Detector
    validation: ValidationSet
    scored: Scored
    metrics: dict[str, Any]


def assess(
    detector: Detector, validation: ValidationSet, split: str, in_depth: bool, found: list[Detections] | None = None
) -> Assessment:
    """`in_depth` adds what a report shows, some of which takes further predictions."""
    spec, dataset = detector.spec, validation.dataset
    found = validation.detect(detector) if found is None else found
    scored = validation.score(found, spec)
    points = dataset.box_type == "points"
    trained_on = set(spec.trained_on.split())
    metrics = scored.summary(spec.min_score) | {
        "headline": "f1" if points else "map50",
        "matching": f"points within {dataset.point_radius:g} px"
        if points
        else "oriented IoU"
        if spec.box_type == dataset.box_type == "oriented"
        else "IoU",
        "split": split,
        "only": validation.only,
        "labels_from": dataset.labels_from,
        "suppression": spec.suppression.method,
        "runtime": f"{detector.runtime} {detector.precision}",
        "trained_on_pairs": sum(record.digest in trained_on for record in validation.records),
        "leaked_pairs": sum(record.files.id in dataset.leaked_ids for record in validation.records),
        "fingerprint": fingerprint(validation.records),
    }
    metrics["doubts"] = _doubts(metrics, set(scored.classes) - set(spec.classes))
    if in_depth:
        metrics |= {
            "interval": scored.interval(spec.min_score if points else None),
            "by_size": {} if points else analysis.by_size(scored, spec.min_score),
            "by_light": analysis.by_light(scored, validation, spec.min_score),
            "confusion": {"classes": scored.classes, "counts": analysis.confusion(scored, spec.min_score)},
            "curves": scored.curves(),
            **analysis.cameras(detector, validation, found),
        }
    return Assessment(detector, validation, scored, metrics)


def _doubts(metrics: dict[str, Any], unknown: set[str]) -> list[str]:
    doubts = []
    if seen := metrics["trained_on_pairs"]:
        doubts.append(f"The model was trained on {seen} of these {metrics['pairs']} pairs, so the score is too high.")
    if leaked := metrics["leaked_pairs"]:
        doubts.append(
            f"{leaked} of these {metrics['pairs']} pairs look like a frame of the training split (a leak), which "
            "flatters the score."
        )
    if few := [
        f"{name} ({row['objects']})" for name, row in metrics["per_class"].items() if row["objects"] < FEW_OBJECTS
    ]:
        doubts.append(f"There are too few objects to score reliably: {', '.join(few)}.")
    if untaught := sorted(unknown & metrics["per_class"].keys()):
        doubts.append(f"The model does not know {', '.join(untaught)}; each such class scores 0.")
    return doubts
