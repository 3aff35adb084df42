"""Choosing frames that differ from each other. Neighbours in a video teach little more than one of them."""

from collections.abc import Sequence

import numpy as np

from duskdet.ops.sampling import evenly_spaced
from duskdet.types import Array

_MAX_CANDIDATES = 20_000
"""Of more, an evenly spaced sample is compared."""
_MIN_CONTRAST = 8
"""In grey levels. It keeps the noise of a blank frame from passing as variety."""


def varied(thumbnails: Sequence[bytes], count: int, known: Sequence[bytes] = ()) -> list[int]:
    """The indices of up to `count` thumbnails, in order. Each is the one least like those before it and the `known`.

    A large map has no thumbnail, and is chosen first.
    """
    if len(thumbnails) <= count:
        return list(range(len(thumbnails)))
    chosen = [index for index, thumbnail in enumerate(thumbnails) if not thumbnail][:count]
    pictured = [index for index, thumbnail in enumerate(thumbnails) if thumbnail]
    if len(chosen) == count:
        return chosen
    candidates = evenly_spaced(pictured, max(_MAX_CANDIDATES, 2 * count))
    features = np.array([_features(thumbnails[index]) for index in candidates])
    lengths = (features**2).sum(1)

    def distances_to(other: Array) -> Array:
        return lengths - 2 * features @ other + other @ other

    nearest = np.full(len(candidates), np.inf)
    for thumbnail in evenly_spaced([one for one in known if one], count):
        nearest = np.minimum(nearest, distances_to(_features(thumbnail)))
    while len(chosen) < count:
        farthest = int(nearest.argmax())
        chosen.append(candidates[farthest])
        nearest = np.minimum(nearest, distances_to(features[farthest]))
        nearest[farthest] = -np.inf
    return sorted(chosen)


def _features(thumbnail: bytes) -> Array:
    """At a common contrast, or the dark frames would all seem alike."""
    grey = np.frombuffer(thumbnail, np.uint8).astype(np.float32)
    return (grey - grey.mean()) / (grey.std() + _MIN_CONTRAST)
