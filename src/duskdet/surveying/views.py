"""The cameras of many photos as arrays, in one local frame. Most functions take a photo's index for each pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from duskdet.surveying import pose
from duskdet.surveying.pose import Lens, LocalFrame, Pose
from duskdet.types import Array


@dataclass(frozen=True, eq=False)
class Views:
    position: Array
    """(N, 3) east, north and up."""
    rotation: Array
    """(N, 3, 3) from each camera's axes to the ground's."""
    centre: Array
    """(N, 2) half of each picture's size."""
    focal_px: Array
    distortion: Array

    @classmethod
    def of(cls, poses: Sequence[Pose], lenses: Sequence[Lens], frame: LocalFrame) -> Self:
        places = frame.to_metres(np.array([(each.longitude, each.latitude) for each in poses]))
        return cls(
            np.column_stack([places, [each.height_m for each in poses]]),
            np.array([each.rotation for each in poses]),
            np.array([lens.size for lens in lenses]) / 2,
            np.array([lens.focal_px for lens in lenses]),
            np.array([lens.distortion for lens in lenses], float),
        )

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, photos: Array) -> "Views":
        return Views(**{name: values[photos] for name, values in vars(self).items()})

    @property
    def diagonal_px(self) -> Array:
        return 2 * np.linalg.norm(self.centre, axis=1)

    def rays(self, photo: Array, pixels: Array) -> Array:
        return pose.rays(pixels, self.rotation[photo], self.centre[photo], self.focal_px[photo], self.distortion[photo])

    def sees_ground(self, photo: Array, pixels: Array, max_slope: float = np.inf) -> Array:
        return np.linalg.norm(pose.slopes(self.rays(photo, pixels)), axis=1) < max_slope

    def lines(self, photo: Array, pixels: Array) -> "Lines":
        """Rays that do not descend are taken as descending a little, so that every value is finite."""
        directions = self.rays(photo, pixels)
        descent = np.maximum(-directions[:, 2:], 0.02 * np.linalg.norm(directions, axis=1, keepdims=True))
        return Lines(self.position[photo], directions[:, :2] / descent)


@dataclass(frozen=True, eq=False)
class Lines:
    """Lines of sight that go down to the ground."""

    origin: Array
    """(N, 3)."""
    slope: Array
    """(N, 2) metres east and north for each metre of descent."""

    def __getitem__(self, rows: Array) -> "Lines":
        return Lines(self.origin[rows], self.slope[rows])

    def at(self, height: Array | float) -> Array:
        """(N, 2) where each line is at a height."""
        return self.origin[:, :2] + self.slope * (self.origin[:, 2] - height)[:, None]

    def distance(self, height: Array) -> Array:
        """From each camera to where its line is at a height."""
        return np.maximum(self.origin[:, 2] - height, pose.MIN_HEIGHT_M) * np.sqrt(1 + (self.slope**2).sum(1))


def group_means(group: Array, values: Array, weight: Array | None = None) -> Array:
    """The mean of the rows of each group. Groups are numbered from 0, and none is empty."""
    weight = np.ones(len(group)) if weight is None else weight
    share = weight / np.bincount(group, weight)[group]
    averaging = sparse.csr_array((share.astype(values.dtype), (group, np.arange(len(group)))))
    return (averaging @ values.reshape(len(group), -1)).reshape(-1, *values.shape[1:])


def triangulate(
    group: Array, lines: Lines, weight: Array, likely_height: Array, height_sd: Array
) -> tuple[Array, Array]:
    """The (G, 3) point nearest to each group of lines, and the variance of its height.

    `weight` is one over the variance of each line's place on the ground. Where the lines are nearly parallel, the
    group's `likely_height` decides.
    """
    places = lines.at(likely_height[group])
    mean_place, mean_slope = group_means(group, places, weight), group_means(group, lines.slope, weight)
    parallax = lines.slope - mean_slope[group]
    information = np.bincount(group, weight * (parallax**2).sum(1)) + height_sd**-2.0
    rise = np.bincount(group, weight * (parallax * (places - mean_place[group])).sum(1)) / information
    return np.column_stack([mean_place - mean_slope * rise[:, None], likely_height + rise]), 1 / information


def turned(axis: int, angles: Array) -> Array:
    """(N, 3, 3) anticlockwise rotations about one of the three axes."""
    first, second = (axis + 1) % 3, (axis + 2) % 3
    rotations = np.zeros((len(angles), 3, 3))
    rotations[:, axis, axis] = 1
    rotations[:, first, first] = rotations[:, second, second] = np.cos(angles)
    rotations[:, second, first] = np.sin(angles)
    rotations[:, first, second] = -np.sin(angles)
    return rotations
