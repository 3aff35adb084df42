"""Telling whether two files that label one image say the same."""

from collections.abc import Sequence

import numpy as np

from duskdet.cameras.class_names import class_key
from duskdet.datasets.claims import Claim
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import BACKGROUND, IGNORE, Label
from duskdet.errors import InputError
from duskdet.types import Array

_TOLERANCE_PX = 2.0
"""Tools round to whole pixels, and count them from 0 or from 1."""


def combined(rivals: Sequence[Claim]) -> list[Claim]:
    """Of several files in one format, those whose labels add up. A file that only repeats another is left out."""
    kept: list[Claim] = []
    for claim in sorted(rivals, key=lambda claim: -len(claim.labels)):
        classes = {class_key(label.name) for label in claim.labels}
        overlapping = [other for other in kept if other.file != claim.file and _could_conflict(other, claim, classes)]
        if not overlapping:
            kept.append(claim)
        elif not any(_repeats(claim, other) for other in overlapping):
            image, other_file = claim.pair.files.path.name, overlapping[0].file
            cause = f"labels the same pair ({image}) as {other_file}, but differently; name one as `labels`"
            raise InputError(claim.file, f"{cause} in duskdet.yaml")
    return kept


def _could_conflict(first: Claim, second: Claim, second_classes: set[str]) -> bool:
    """Files for a whole set may each hold classes of their own."""
    return second.is_own_file or any(class_key(label.name) in second_classes for label in first.labels)


def _repeats(claim: Claim, other: Claim) -> bool:
    if claim.is_own_file and len(claim.labels) != len(other.labels):
        return False
    return all(
        _all_among(
            [label for label in claim.labels if class_key(label.name) == key],
            [label for label in other.labels if class_key(label.name) == key],
        )
        for key in {class_key(label.name) for label in claim.labels}
    )


def same_objects(first: Sequence[Label], second: Sequence[Label]) -> bool:
    """Whatever the classes are called, since one format may only number them."""
    first, second = ([label for label in own if label.name not in (IGNORE, BACKGROUND)] for own in (first, second))
    return _all_among(first, second) and _all_among(second, first)


def _all_among(labels: Sequence[Label], others: Sequence[Label]) -> bool:
    from scipy.spatial import KDTree

    if not labels or not others:
        return not labels
    own, theirs = _edges(labels), _edges(others)
    distances, _ = KDTree(theirs).query(own, p=np.inf)
    longer_sides = (own[:, 2:] - own[:, :2]).max(1)
    # One of two exports may have clipped a box to the image, or stood an oriented one upright.
    return bool((distances <= _TOLERANCE_PX + 0.25 * longer_sides).all())


def _edges(labels: Sequence[Label]) -> Array:
    return np.array([outlines.envelope(label.coordinates) for label in labels])
