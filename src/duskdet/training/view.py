"""Telling views from above, which have no up and down, from level ones."""

from collections.abc import Sequence

import numpy as np

from duskdet.datasets.scan import THUMBNAIL
from duskdet.spec import BoxType
from duskdet.types import Array, Record

_MIN_OBJECTS = 20
_MAX_GROWTH = 0.9
"""How much the logarithm of an object's size may grow from the top of the frame to its bottom. In streets: 2 to 5."""
_MIN_HEIGHT_SHARE = 0.7
"""Objects seen from above spread as far up and down as they do sideways. In streets: 0.15 to 0.6 as far."""
_MAX_ASYMMETRY = 0.22
"""Between the top and the bottom of the mean image, in units of an image's contrast. From above: under 0.1."""


def seen_from_above(records: Sequence[Record], box_type: BoxType) -> bool:
    """Whether turned crops are as likely as upright ones.

    Any sign of a level view decides against it. Without one, points and oriented boxes are taken to be drawn from
    above, and boxes are if some class lies about as often as it stands.
    """
    if _has_a_top_and_a_bottom(records):
        return False
    class_id = np.concatenate([record.labels.class_id for record in records])
    if len(class_id) < _MIN_OBJECTS:
        return box_type != "boxes"
    centres = np.concatenate([record.labels.centres / record.size for record in records])
    sides = np.maximum(np.concatenate([record.labels.sides for record in records]), 1)
    if _keeps_to_a_horizon(centres) or _grows_downwards(centres[:, 1], sides, class_id):
        return False
    return box_type != "boxes" or _lies_as_often_as_it_stands(sides, class_id)


def _has_a_top_and_a_bottom(records: Sequence[Record]) -> bool:
    thumbnails = [np.frombuffer(record.thumbnail, np.uint8) for record in records if record.thumbnail]
    if not thumbnails:
        return False
    greys = np.array(thumbnails, np.float32)
    greys = (greys - greys.mean(1, keepdims=True)) / (greys.std(1, keepdims=True) + 2)
    mean = greys.mean(0).reshape(THUMBNAIL[::-1])
    by_chance = 1 / np.sqrt(len(thumbnails))
    return bool(np.sqrt(np.mean((mean - mean[::-1]) ** 2)) / 2 > max(_MAX_ASYMMETRY, by_chance))


def _keeps_to_a_horizon(centres: Array) -> bool:
    across, down = np.ptp(np.quantile(centres, [0.1, 0.9], axis=0), axis=0)
    return bool(down < _MIN_HEIGHT_SHARE * across)


def _grows_downwards(heights: Array, sides: Array, class_id: Array) -> bool:
    size = np.log(sides).mean(1)
    class_mean = np.bincount(class_id, size) / np.maximum(np.bincount(class_id), 1)
    slope = np.mean((heights - heights.mean()) * (size - class_mean[class_id])) / max(heights.var(), 1e-6)
    return bool(slope > _MAX_GROWTH)


def _lies_as_often_as_it_stands(sides: Array, class_id: Array) -> bool:
    slant = np.log(sides[:, 0] / sides[:, 1])
    common = [slant[class_id == index] for index in np.flatnonzero(np.bincount(class_id) >= _MIN_OBJECTS)]
    return any(own.std() > 0.2 and abs(own.mean()) < 0.5 * own.std() for own in common or [slant])
