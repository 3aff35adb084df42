"""The ground as the overlaps show it: the terrain, plus the heights of the tie points above it."""

import numpy as np
from scipy.spatial import KDTree

from duskdet.surveying.terrain import Terrain
from duskdet.surveying.views import Lines
from duskdet.types import Array

_NEIGHBOURS = 9
_UNSEEN_SLOPE = 0.05
"""How fast the ground's height grows uncertain away from the tie points."""
_MAX_UNSEEN_M = 5


class Ground:
    def __init__(self, terrain: Terrain, points: Array) -> None:
        """`points` (N, 3) lie on the ground, or on what stands on it."""
        self.terrain = terrain
        self._lifts = points[:, 2] - terrain.height(points[:, :2])
        self._tree = KDTree(points[:, :2]) if len(points) >= _NEIGHBOURS else None

    def meet(self, lines: Lines) -> tuple[Array, Array]:
        """The height at which each line meets the ground, and its standard deviation."""
        height = self.terrain.meet(lines)
        if self._tree is None or not len(height):
            return height, np.zeros(len(height))
        for _ in range(3):
            distances, neighbours = self._tree.query(lines.at(height), _NEIGHBOURS)
            lift = np.median(self._lifts[neighbours], axis=1)
            height = self.terrain.meet(lines, lift)
        roughness = 1.25 * np.abs(self._lifts[neighbours] - lift[:, None]).mean(1)
        unseen = np.minimum(_UNSEEN_SLOPE * distances.mean(1), _MAX_UNSEEN_M)
        # Nothing that a camera sees below it can be above it.
        return np.minimum(height, lines.origin[:, 2] - 0.5), np.hypot(roughness, unseen)
