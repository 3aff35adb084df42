"""Every figure about one model on one set of records. The JSON and the report both come from here."""

from dataclasses import dataclass
from typing import Any

from duskdet.data.dataset import fingerprint
from duskdet.evaluation import study
from duskdet.evaluation.scores import Scored
from duskdet.evaluation.trial import Trial
from duskdet.inference.detector import Detector
from duskdet.types import Detections

FEW_OBJECTS = 30


@dataclass(frozen=True, eq=False)
class Assessment:
    detector: Detector
    trial: Trial
    scored: Scored
    metrics: dict[str, Any]


def assess(
    detector: Detector, trial: Trial, split: str, in_depth: bool, found: list[Detections] | None = None
) -> Assessment:
    """`in_depth` adds what a report shows, some of which takes further predictions."""
    spec, dataset = detector.spec, trial.dataset
    found = trial.detect(detector) if found is None else found
    scored = trial.score(found, spec)
    points = dataset.shape == "points"
    trained_on = set(spec.trained_on.split())
    files = {str(record.files.path) for record in trial.records}
    metrics = scored.summary(spec.min_score) | {
        "headline": "f1" if points else "map50",
        "matching": f"points within {dataset.point_radius:g} px"
        if points
        else "oriented IoU"
        if spec.shape == dataset.shape == "oriented"
        else "IoU",
        "split": split,
        "only": trial.only,
        "labels_from": dataset.labels_from,
        "suppression": spec.suppression.method,
        "runtime": f"{detector.runtime} {detector.precision}",
        "trained_on_pairs": sum(record.digest in trained_on for record in trial.records),
        "leaked_pairs": sum(
            problem.file in files and problem.message.startswith("leak:") for problem in dataset.problems
        ),
        "fingerprint": fingerprint(trial.records),
    }
    metrics["doubts"] = _doubts(metrics, set(scored.classes) - set(spec.classes))
    if in_depth:
        metrics |= {
            "interval": scored.interval(spec.min_score if points else None),
            "by_size": {} if points else study.by_size(scored, spec.min_score),
            "by_light": study.by_light(scored, trial, spec.min_score),
            "confusion": {"classes": scored.classes, "counts": study.confusion(scored, spec.min_score)},
            "curves": scored.curves(),
            **study.cameras(detector, trial, found),
        }
    return Assessment(detector, trial, scored, metrics)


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
