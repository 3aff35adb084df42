"""Which detections in different photos are one object.

There is no fixed radius. Two groups of detections join if their distance is within what the errors of their own
photos allow, the closest first, and never if one photo shows both.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from duskdet.surveying.spots import Spots, outer, scatter
from duskdet.surveying.views import group_means, triangulate
from duskdet.types import Array

_NEIGHBOURS = 10
_PAIRS_AT_ONCE = 50_000
_MAX_RISE = 0.3
"""Of the camera's height: how far above the ground a raised object may be."""


@dataclass(frozen=True)
class _Rule:
    gate: float
    """The largest squared Mahalanobis distance. One object's detections are within 14 with a chance of 99.9%."""
    weak: bool = False
    """Whether detections below the threshold take part."""
    other_class: bool = False
    """A model may call one thing a car in one photo and a van in the next."""
    raised: bool = False
    """Something on a pole or a roof lands in a different place in each photo, but its lines of sight cross."""


_RULES = (
    _Rule(2),
    _Rule(6),
    _Rule(14),
    _Rule(6, weak=True),
    _Rule(14, weak=True),
    _Rule(9, weak=True, other_class=True),
    _Rule(6, weak=True, raised=True),
)


@dataclass(frozen=True, eq=False)
class _Groups:
    """The means of each group's spots."""

    place: Array
    """Where the line of sight is at `height`."""
    slope: Array
    height: Array
    height_sd: Array
    clearance: Array
    size_m: Array
    covariance: Array
    shifts: Array
    class_id: Array
    best_score: Array

    @classmethod
    def of(cls, spots: Spots, group: Array) -> "_Groups":
        weight = spots.error_m**-2.0
        height = group_means(group, spots.height, weight)
        columns = {
            "place": spots.lines.at(height[group]),
            "slope": spots.lines.slope,
            "height_sd": spots.height_sd,
            "clearance": spots.lines.origin[:, 2] - spots.height,
            "size_m": spots.size_m,
            "covariance": spots.covariance,
            "shifts": spots.shifts,
        }
        best = best_of_each(group, spots.found.score)
        means = {name: group_means(group, values, weight) for name, values in columns.items()}
        return cls(height=height, class_id=spots.found.class_id[best], best_score=spots.found.score[best], **means)


def best_of_each(group: Array, score: Array) -> Array:
    """The row with the highest score in each group."""
    order = np.lexsort((-score, group))
    return order[np.flatnonzero(np.diff(group[order], prepend=-1))]


def merge(spots: Spots, min_score: float) -> Array:
    """The number of each spot's object, from 0."""
    group = np.arange(len(spots))
    if len(spots) < 2:
        return group
    photos = [{photo} for photo in spots.photo.tolist()]
    for rule in _RULES:
        while True:
            # A group joins one other in each round, so that every distance is between up-to-date means.
            pairs = _close_pairs(_Groups.of(spots, group), rule, min_score)
            target = np.arange(len(photos))
            joined: set[int] = set()
            for first, second in pairs.tolist():
                if first not in joined and second not in joined and photos[first].isdisjoint(photos[second]):
                    joined.update((first, second))
                    photos[first] |= photos[second]
                    target[second] = first
            kept, renumbered = np.unique(target, return_inverse=True)
            group, photos = renumbered[group], [photos[index] for index in kept.tolist()]
            if not joined:
                break
    return group


def _close_pairs(groups: _Groups, rule: _Rule, min_score: float) -> Array:
    """(N, 2) the groups that a rule allows to join, closest first."""
    members = np.flatnonzero(rule.weak | (groups.best_score >= min_score))
    if len(members) < 2:
        return np.zeros((0, 2), int)
    places = groups.place[members]
    _, nearest = KDTree(places).query(places, min(_NEIGHBOURS + 1, len(members)))
    first, second = np.repeat(members, nearest.shape[1]), members[nearest.ravel()]
    count = len(groups.place)
    first, second = np.divmod(np.unique(np.minimum(first, second) * count + np.maximum(first, second)), count)

    size_ratio = np.exp(np.abs(np.log(groups.size_m[first] / groups.size_m[second])))
    same_class = groups.class_id[first] == groups.class_id[second]
    max_size_ratio = 1.5 if rule.other_class or rule.raised else 4
    alike = (first != second) & (same_class | rule.other_class) & (size_ratio < max_size_ratio)
    pairs = np.column_stack([first, second])[alike]
    parts = np.array_split(pairs, 1 + len(pairs) // _PAIRS_AT_ONCE)
    distances = np.concatenate([_squared_distances(groups, part[:, 0], part[:, 1], rule.raised) for part in parts])
    close = distances < rule.gate
    return pairs[close][np.argsort(distances[close], kind="stable")]


def _squared_distances(groups: _Groups, first: Array, second: Array, raised: bool) -> Array:
    step = (groups.height[first] - groups.height[second])[:, None] / 2
    apart = groups.place[first] - groups.place[second] + (groups.slope[first] + groups.slope[second]) * step
    parallax = groups.slope[first] - groups.slope[second]
    if raised:
        rise = (apart * parallax).sum(1) / ((parallax**2).sum(1) + 1e-9)
        apart = apart - parallax * np.clip(rise, 0, _MAX_RISE * groups.clearance[first])[:, None]
    height_variance = (groups.height_sd[first] ** 2 + groups.height_sd[second] ** 2) / 2
    covariance = (
        groups.covariance[first]
        + groups.covariance[second]
        # Errors that the photos share, such as the satellites' bias, cancel in this difference.
        + scatter(groups.shifts[first] - groups.shifts[second])
        + outer(parallax) * height_variance[:, None, None]
    )
    (xx, xy), (_, yy) = covariance.transpose(1, 2, 0)
    east, north = apart.T
    return (yy * east**2 - 2 * xy * east * north + xx * north**2) / (xx * yy - xy**2)


def locate_objects(spots: Spots, group: Array) -> tuple[Array, Array]:
    """Each object's (G, 3) place and the (G, 2, 2) covariance of its position."""
    weight = spots.error_m**-2.0
    own_shifts = spots.shifts - group_means(group, spots.shifts, weight)[group]
    covariance = spots.covariance + scatter(own_shifts)
    weight = 2 / np.trace(covariance, axis1=1, axis2=2)
    level, ground_sd = group_means(group, spots.height, weight), group_means(group, spots.height_sd, weight)

    # An object is taken to stand on the ground, unless its lines of sight clearly cross elsewhere.
    clearance = group_means(group, spots.lines.origin[:, 2] - spots.height)
    free, free_variance = triangulate(group, spots.lines, weight, level, _MAX_RISE * clearance)
    proven = np.maximum((free[:, 2] - level) ** 2 - 4 * free_variance, 0)
    places, height_variance = triangulate(group, spots.lines, weight, level, np.sqrt(ground_sd**2 + proven))

    # The errors of a box's centre are much the same from photo to photo, so more sightings do not shrink them.
    misses = spots.lines.at(places[group, 2]) - places[group, :2]
    return places, (
        scatter(group_means(group, spots.shifts, weight))
        + group_means(group, spots.covariance + outer(misses) / 2, weight)
        + outer(group_means(group, spots.lines.slope, weight)) * height_variance[:, None, None]
    )
