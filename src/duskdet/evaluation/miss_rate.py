"""The log-average miss rate of pedestrian benchmarks (Dollar et al. 2012), as KAIST reports it. Lower is better."""

from dataclasses import replace

import numpy as np

from duskdet.types import Array, Record

FALSE_ALARMS_PER_IMAGE = np.logspace(-2, 0, 9)
MIN_HEIGHT_PX, MAX_OCCLUSION, BORDER_PX = 55, 1, 5
"""KAIST's "reasonable" subset: at least this tall, at most partly hidden, and this far inside the frame."""


def log_average_miss_rate(hits: Array, objects: int, images: int) -> float:
    """The geometric mean of the miss rate at nine rates of false alarms. `hits` are sorted best first."""
    alarm_rate = np.cumsum(~hits) / images
    kept = np.searchsorted(alarm_rate, FALSE_ALARMS_PER_IMAGE * (1 + 1e-9), "right")
    missed = 1 - np.append(0, np.cumsum(hits))[kept] / objects
    return float(np.exp(np.log(np.maximum(missed, 1e-10)).mean()))


def reasonable(record: Record) -> Record:
    """With the labels outside the reasonable subset ignored: finding them is no false alarm."""
    labels, (width, height) = record.labels, record.size
    left, top, right, bottom = labels.xyxy.T
    inside = (np.minimum(left, top) >= BORDER_PX) & (right <= width - BORDER_PX) & (bottom <= height - BORDER_PX)
    wanted = labels.required & inside & (bottom - top >= MIN_HEIGHT_PX)
    if labels.occlusion is not None:
        wanted &= labels.occlusion <= MAX_OCCLUSION
    return replace(record, labels=replace(labels, ignored=~wanted))
