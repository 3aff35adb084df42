"""The charts that more than one report shows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from duskdet.datasets.dataset import Dataset
from duskdet.evaluation.precision import RECALLS
from duskdet.evaluation.scores import SCORE_GRID
from duskdet.types import Record
from duskdet.web import charts
from duskdet.web.charts import Chart

HISTORY_SCORES = {"map50": "mAP50", "map50_95": "mAP50:95", "precision": "precision", "recall": "recall"}
"""The scores that are recorded during training, and their names for people."""


def series(rows: Sequence[Mapping[str, Any]], x: str, y: str) -> tuple[list[float], list[float]]:
    return [row[x] for row in rows], [row[y] for row in rows]


def size_charts(records: Sequence[Record], dataset: Dataset) -> list[Chart]:
    """One chart, or none if there are no boxes."""
    if dataset.box_type == "points" or not any(len(record.labels) for record in records):
        return []
    class_id = np.concatenate([record.labels.class_id for record in records])
    sizes = np.sqrt(np.concatenate([record.labels.sides.prod(1) for record in records]))
    by_class = {dataset.classes[index]: sizes[class_id == index] for index in np.unique(class_id)}
    return [charts.sizes(Chart("Object sizes", "The square root of each labelled box's area."), by_class)]


def curve_charts(curves: Mapping[str, Mapping[str, Any]], min_score: float | None) -> list[Chart]:
    precision = Chart(
        "Precision against recall", "Lowering the threshold moves right: more objects found, more false alarms."
    )
    f1 = Chart("F1 against the threshold", "F1 balances misses and false alarms.")
    if min_score:
        f1.caption += " The dotted line is the model's threshold."
    precisions = {name: (100 * RECALLS, curve["precision"]) for name, curve in curves.items()}
    f1_scores = {name: (SCORE_GRID, curve["f1"]) for name, curve in curves.items()}
    return [
        charts.lines(precision, "recall (%)", "precision (%)", precisions),
        charts.lines(f1, "score threshold", "F1 (%)", f1_scores, mark_x=min_score),
    ]
