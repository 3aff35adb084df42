"""Tie points: spots on the ground that several photos show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from duskdet.types import Array

_SECTORS = 6
_NEAREST = 30
_POINTS_PER_OVERLAP = 12
_MAX_PHOTOS_PER_POINT = 12
"""A hovering drone sees one spot in hundreds of photos, and the work on a point grows with the square of them."""
_HELD_OUT_EVERY = 10
_FEATURE_HEIGHT_SD = 1.0
"""So loose that even thousands of points together do not flatten a real hill."""


@dataclass(frozen=True, eq=False)
class Overlap:
    """The features that two photos share."""

    photos: tuple[int, int]
    features: Array
    """(N, 2) indexes into each photo's features."""


@dataclass(frozen=True, eq=False)
class Ties:
    """A row for each time that a photo shows a point, in the order of the points, which are numbered from 0."""

    point: Array
    photo: Array
    pixels: Array
    error_px: Array
    """Standard deviation."""
    height_sd: Array
    """How far the point may be from the terrain, as a share of the camera's height."""

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 2)), np.zeros(0), np.zeros(0))

    def __len__(self) -> int:
        return len(self.point)

    def __getitem__(self, rows: Array) -> "Ties":
        """The rows of a mask, less the points that are then seen only once."""
        kept = np.flatnonzero(rows)
        kept = kept[np.bincount(self.point[kept])[self.point[kept]] > 1]
        columns = {name: values[kept] for name, values in vars(self).items()}
        columns["point"] = np.unique(columns["point"], return_inverse=True)[1]
        return Ties(**columns)

    def joined(self, other: "Ties") -> "Ties":
        columns = {name: np.concatenate([values, getattr(other, name)]) for name, values in vars(self).items()}
        columns["point"][len(self) :] += self.point.max(initial=-1) + 1
        return Ties(**columns)

    def in_short_chains(self) -> "Ties":
        """With every point that very many photos show split into several."""
        rank = np.arange(len(self)) - np.searchsorted(self.point, self.point)
        split = replace(self, point=np.cumsum(rank % _MAX_PHOTOS_PER_POINT == 0) - 1)
        return split[np.ones(len(self), bool)]

    @property
    def firsts(self) -> Array:
        """The first row of each point."""
        return np.flatnonzero(np.diff(self.point, prepend=-1))


def candidate_overlaps(centres: Array, reach_m: Array) -> list[tuple[int, int]]:
    """The photos worth matching, from where each is centred and how far it sees. They are in the order of taking.

    Each is tried with the next two and with the nearest in each direction, so the number grows with the flight.
    """
    count = len(centres)
    pairs = {(photo, later) for photo in range(count) for later in range(photo + 1, min(photo + 3, count))}
    _, nearest = KDTree(centres).query(centres, list(range(1, min(_NEAREST, count) + 1)))
    for photo, others in enumerate(nearest):
        others = others[np.abs(others - photo) > 2]
        east, north = (centres[others] - centres[photo]).T
        sector = np.floor(np.arctan2(north, east) * _SECTORS / (2 * np.pi))
        chosen = others[np.unique(sector, return_index=True)[1]].tolist()
        pairs.update((min(photo, other), max(photo, other)) for other in chosen)
    return sorted((a, b) for a, b in pairs if np.hypot(*(centres[a] - centres[b])) < reach_m[a] + reach_m[b])


def link(overlaps: Sequence[Overlap], pixels: Sequence[Array], diagonal_px: Array) -> tuple[Ties, Ties, Ties]:
    """Chain matches into points. `pixels` holds each photo's features.

    Returns the few that correct the poses, the many that then show the ground, and some held out from both.
    """
    if not overlaps:
        return Ties.empty(), Ties.empty(), Ties.empty()
    counts = [len(each) for each in pixels]
    starts = np.cumsum([0, *counts])
    links = [overlap.features + starts[list(overlap.photos)] for overlap in overlaps]
    first, second = np.concatenate(links).T
    graph = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(starts[-1], starts[-1]))
    _, chain = connected_components(graph, directed=False)
    photo = np.repeat(np.arange(len(pixels)), counts)
    length = np.bincount(chain)

    features = np.flatnonzero(length[chain] > 1)
    features = features[np.argsort(chain[features], kind="stable")]
    # A chain that comes back to a photo at another feature holds a wrong match.
    repeats = (np.diff(chain[features]) == 0) & (np.diff(photo[features]) == 0)
    usable = length > 1
    usable[chain[features[1:][repeats]]] = False
    held_out = np.random.default_rng(0).integers(_HELD_OUT_EVERY, size=len(length)) == 0
    correcting = np.zeros(len(length), bool)
    for matches in links:
        chains = chain[matches[:, 0]]
        chains = chains[usable[chains] & ~held_out[chains]]
        correcting[chains[np.argsort(-length[chains], kind="stable")[:_POINTS_PER_OVERLAP]]] = True

    features = features[usable[chain[features]]]
    chain, photo = chain[features], photo[features]
    places = np.concatenate(pixels)[features].astype(float)
    ties = Ties(chain, photo, places, diagonal_px[photo] / 600, np.full(len(chain), _FEATURE_HEIGHT_SD))
    few, many, unused = (ties[rows[chain]].in_short_chains() for rows in (correcting, ~held_out, held_out))
    return few, many, unused
