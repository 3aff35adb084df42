"""The report on one model."""

from collections.abc import Mapping
from typing import Any

from duskdet.evaluation.assessment import Assessment
from duskdet.types import Array
from duskdet.web import charts, gallery, pictures, summary
from duskdet.web.charts import Chart
from duskdet.web.pages.origin import origin
from duskdet.web.pages.shared_charts import HISTORY_SCORES, curve_charts, series, size_charts
from duskdet.web.rendering import render


def evaluation_page(assessment: Assessment, command: str, settings: Mapping[str, Any], features: Array | None) -> str:
    """`features` are the network's (C, h, w) fused features for the first pair."""
    metrics, validation, spec = assessment.metrics, assessment.validation, assessment.spec
    dataset = validation.dataset
    model = {key: metrics[key] for key in ("runtime", "suppression", "labels_from")}
    # Of another detector, only its results are known.
    if metrics["runtime"]:
        model |= {"architecture": spec.name, "pixel_scale": spec.fit or round(spec.pixel_scale, 3)}
    return render(
        "evaluation.html",
        title=f"{spec.name} on {dataset.root.resolve().name}",
        sentences=summary.sentences(metrics),
        metrics=metrics,
        key=metrics["headline"],
        name=summary.score_name(metrics),
        charts=[
            *curve_charts(metrics["curves"], metrics["min_score"]),
            *_misalignment_charts(metrics),
            *size_charts(validation.records, dataset),
            *_training_charts(metrics),
        ],
        features=None if features is None else pictures.of_features(features),
        feature_scene=None if features is None else pictures.embedded(validation.records[0]),
        viewer=gallery.of_errors(assessment.scored, validation, metrics["min_score"]),
        origin=origin(command, metrics["fingerprint"], {**settings, **model}),
    )


def _misalignment_charts(metrics: Mapping[str, Any]) -> list[Chart]:
    shifts = metrics.get("misalignment")
    if not shifts:
        return []
    name = summary.score_name(metrics)
    caption = f"The infrared image is moved against the visible one, on {shifts[0]['pairs']} pairs."
    scores = {name: series(shifts, "shift_px", metrics["headline"])}
    return [charts.lines(Chart("If the cameras slip", caption), "shift (px)", name, scores)]


def _training_charts(metrics: Mapping[str, Any]) -> list[Chart]:
    history = metrics.get("training", {}).get("history")
    if not history:
        return []
    scores = {name: series(history, "epoch", key) for key, name in HISTORY_SCORES.items()}
    if metrics["headline"] == "f1":
        del scores["mAP50:95"]  # Points have no overlap to tighten.
    caption = "On a small sample of the validation pairs, so the last point differs from the final score."
    loss = {"loss": series(history, "epoch", "loss")}
    return [
        charts.lines(Chart("Scores during training", caption), "epoch", "score", scores),
        charts.lines(Chart("Training loss", "Lower is better."), "epoch", "loss", loss, percent=False),
    ]
