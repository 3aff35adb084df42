"""Every figure about one model on one set of records. The JSON and the report both come from here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from duskdet.cameras.class_names import meaning
from duskdet.datasets.dataset import Dataset, fingerprint
from duskdet.evaluation import analysis
from duskdet.evaluation.classes import match_classes
from duskdet.evaluation.miss_rate import reasonable
from duskdet.evaluation.result import Evaluation
from duskdet.evaluation.scores import Scored
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.spec import ModelSpec
from duskdet.types import Detections

FEW_OBJECTS = 30


@dataclass(frozen=True, eq=False)
class Assessment:
    spec: ModelSpec
    validation: ValidationSet
    scored: Scored
    metrics: Evaluation


def assess(
    spec: ModelSpec,
    validation: ValidationSet,
    found: list[Detections],
    split: str,
    in_depth: bool,
    detector: Detector | None = None,
    notes: Sequence[str] = (),
    camera_pairs: int = analysis.MAX_PAIRS,
) -> Assessment:
    """`in_depth` adds what a report shows. Each camera alone takes further predictions, and so a `detector`."""
    dataset, records = validation.dataset, validation.records
    scored = validation.score(found, spec)
    points = dataset.box_type == "points"
    trained_on = set(spec.trained_on.split())
    metrics: dict[str, Any] = {
        **scored.summary(spec.min_score),
        "headline": "f1" if points else "map50",
        "matching": _matching(dataset, spec),
        "split": split,
        "only": validation.only,
        "labels_from": dataset.labels_from,
        "suppression": spec.suppression.method if detector else None,
        "runtime": f"{detector.runtime} {detector.precision}" if detector else None,
        "trained_on_pairs": sum(record.digest in trained_on for record in records),
        "leaked_pairs": sum(record.files.id in dataset.leaked_ids for record in records),
        "fingerprint": fingerprint(records),
        "notes": [*notes, *match_classes(spec.classes, dataset).notes],
    }
    metrics["doubts"] = _warnings(metrics, set(scored.classes) - set(spec.classes))
    if (miss_rate := _reasonable_miss_rate(validation, found, spec)) is not None:
        metrics["miss_rate_reasonable"] = miss_rate
    if in_depth:
        metrics |= {
            "interval": scored.interval(spec.min_score if points else None),
            "by_size": {} if points else analysis.by_size(scored, spec.min_score),
            "by_light": analysis.by_light(scored, validation, spec.min_score),
            "confusion": {"classes": scored.classes, "counts": analysis.confusion(scored, spec.min_score)},
            "curves": scored.curves(),
        }
    if in_depth and detector:
        metrics |= analysis.cameras(detector, validation, found, camera_pairs)
    return Assessment(spec, validation, scored, Evaluation(**metrics))


def _matching(dataset: Dataset, spec: ModelSpec) -> str:
    if dataset.box_type == "points":
        return f"points within {dataset.point_radius:g} px"
    return "oriented IoU" if spec.box_type == dataset.box_type == "oriented" else "IoU"


def _reasonable_miss_rate(validation: ValidationSet, found: list[Detections], spec: ModelSpec) -> float | None:
    """None unless the labels state occlusion, and some people remain."""
    if all(record.labels.occlusion is None for record in validation.records):
        return None
    scored = replace(validation, records=[reasonable(record) for record in validation.records]).score(found, spec)
    people = (rate for index, rate in scored.miss_rates().items() if meaning(scored.classes[index]) == "person")
    return next(people, None)


def _warnings(metrics: dict[str, Any], unknown: set[str]) -> list[str]:
    warnings = []
    if seen := metrics["trained_on_pairs"]:
        warnings.append(f"The model was trained on {seen} of these {metrics['pairs']} pairs, so the score is too high.")
    if leaked := metrics["leaked_pairs"]:
        warnings.append(
            f"{leaked} of these {metrics['pairs']} pairs look like a frame of the training split (a leak), which "
            "flatters the score."
        )
    if few := [
        f"{name} ({row['objects']})" for name, row in metrics["per_class"].items() if row["objects"] < FEW_OBJECTS
    ]:
        warnings.append(f"There are too few objects to score reliably: {', '.join(few)}.")
    if untaught := sorted(unknown & metrics["per_class"].keys()):
        warnings.append(f"The model does not know {', '.join(untaught)}; each such class scores 0.")
    return warnings
