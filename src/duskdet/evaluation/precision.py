"""Average precision under the rules that published tables use. The same detections score differently under each."""

import numpy as np

from duskdet.settings import Rule
from duskdet.types import Array

RECALLS = np.linspace(0, 1, 101)


def _falling(precision: Array) -> Array:
    return np.maximum.accumulate(precision[::-1])[::-1]


def coco_curve(recall: Array, precision: Array) -> Array:
    """The best precision at or beyond each of the 101 recalls."""
    return np.append(_falling(precision), 0)[np.searchsorted(recall, RECALLS)]


def curve(hits: Array, labels: float, weights: Array | None = None) -> tuple[Array, Array]:
    """Recall and precision after each detection, taken best first."""
    right = np.cumsum(hits if weights is None else hits * weights)
    seen = np.arange(1, len(hits) + 1) if weights is None else np.maximum(np.cumsum(weights), 1)
    return right / labels, right / seen


def average_precision(hits: Array, labels: float, rule: Rule = "coco", weights: Array | None = None) -> float:
    """`weights` count each detection several times or not at all, for the bootstrap."""
    if not len(hits):
        return 0.0
    recall, precision = curve(hits, labels, weights)
    if rule == "coco":
        return float(coco_curve(recall, precision).mean())
    if rule == "all-point":
        return float((np.diff(recall, prepend=0) * _falling(precision)).sum())
    tail = {"v5": [recall[-1] + 0.01], "ramp": [1], "cliff": [recall[-1], 1]}[rule]
    precision = _falling(np.concatenate([[1], precision, np.zeros(len(tail))]))
    return float(np.trapezoid(np.interp(RECALLS, np.concatenate([[0], recall, tail]), precision), RECALLS))
