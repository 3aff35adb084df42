"""The report that compares models."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from duskdet.datasets.dataset import fingerprint
from duskdet.evaluation import table
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.web import charts, gallery, summary
from duskdet.web.charts import Chart
from duskdet.web.pages.origin import origin
from duskdet.web.pages.shared_charts import HISTORY_SCORES, curve_charts, series
from duskdet.web.rendering import render

Runs = Mapping[str, Mapping[str, Any]]
"""The metrics of one run, by the model's name."""


def comparison_page(
    rows: list[dict[str, Any]],
    first_runs: Runs,
    detectors: Mapping[str, Detector],
    validation: ValidationSet,
    command: str,
) -> str:
    example = next(iter(first_runs.values()))
    return render(
        "comparison.html",
        title=f"{len(rows)} models on {validation.dataset.root.resolve().name}",
        sentences=summary.comparison_sentences(rows, example["headline"], summary.score_name(example)),
        metrics={"rows": rows, "doubts": example["doubts"]},
        rows=table.cells(rows),
        charts=[*_training_charts(first_runs), *curve_charts(_mean_curves(first_runs), None)],
        viewer=gallery.of_models(detectors, validation),
        origin=origin(command, fingerprint(validation.records), {"runtime": rows[0]["runtime"]}),
    )


def _training_charts(runs: Runs) -> Sequence[Chart]:
    caption = "The first run of each model, on a small sample of the validation pairs."
    drawn = []
    for key, name in HISTORY_SCORES.items():
        by_model = {model: series(run["training"]["history"], "epoch", key) for model, run in runs.items()}
        drawn.append(charts.lines(Chart(f"{name} during training", caption), "epoch", name, by_model))
    return drawn


def _mean_curves(runs: Runs) -> dict[str, dict[str, Any]]:
    """Each model's curves, averaged over the classes."""
    means = {}
    for model, run in runs.items():
        if curves := run["curves"].values():
            means[model] = {kind: np.mean([curve[kind] for curve in curves], axis=0) for kind in ("precision", "f1")}
    return means
