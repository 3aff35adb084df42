"""Detections on the ground, each with all that is uncertain about its place."""

from dataclasses import dataclass

import numpy as np

from duskdet.surveying.adjustment import Adjusted
from duskdet.surveying.ground import Ground
from duskdet.surveying.views import Lines
from duskdet.types import Array, Detections

_OBJECT_HEIGHT_SD_M = 0.5
"""The middle of a box is some way above the ground."""


@dataclass(frozen=True, eq=False)
class Spots:
    """A row for each detection."""

    photo: Array
    found: Detections
    lines: Lines
    height: Array
    """Of the ground where the line of sight meets it."""
    height_sd: Array
    size_m: Array
    """The longer side."""
    error_m: Array
    """The standard deviation of the box's centre about the object's, across the line of sight."""
    shifts: Array
    """(N, samples, 2) how far each sample of the cameras moves the spot."""

    @classmethod
    def of(cls, photo: Array, found: Detections, adjusted: Adjusted, ground: Ground) -> "Spots":
        views, centres = adjusted.views, found.centres.astype(float)
        lines = views.lines(photo, centres)
        height, ground_sd = ground.meet(lines)
        pixel_m = lines.distance(height) / views.focal_px[photo]
        size_m = found.sides.max(1) * pixel_m
        cut_off = (found.xyxy[:, :2] < 2).any(1) | (found.xyxy[:, 2:] > 2 * views.centre[photo] - 2).any(1)
        error_m = np.hypot(2 * views.diagonal_px[photo] / 800 * pixel_m, np.where(cut_off, 0.4, 0.15) * size_m)
        shifts = shifts_of(adjusted, photo, centres, height)
        return cls(photo, found, lines, height, np.hypot(ground_sd, _OBJECT_HEIGHT_SD_M), size_m, error_m, shifts)

    def __len__(self) -> int:
        return len(self.photo)

    def __getitem__(self, rows: Array) -> "Spots":
        return Spots(**{name: values[rows] for name, values in vars(self).items()})

    @property
    def covariance(self) -> Array:
        """(N, 2, 2) of `error_m` on the ground, where a slanting view stretches it."""
        return self.error_m[:, None, None] ** 2 * (np.eye(2) + outer(self.lines.slope))


def shifts_of(adjusted: Adjusted, photo: Array, pixels: Array, height: Array) -> Array:
    places = adjusted.views.lines(photo, pixels).at(height)
    rises = adjusted.ground_rises(places)
    shifts = np.zeros((len(photo), len(adjusted.samples), 2), np.float32)
    for index, sample in enumerate(adjusted.samples):
        shifts[:, index] = sample.lines(photo, pixels).at(height + rises[:, index]) - places
    return shifts


def outer(vectors: Array) -> Array:
    return vectors[:, :, None] * vectors[:, None]


def scatter(shifts: Array) -> Array:
    """(N, samples, 2) to (N, 2, 2) covariances."""
    return shifts.swapaxes(1, 2) @ shifts / shifts.shape[1]


def radius_90(covariance: Array) -> Array:
    """The circle that holds a normal error nine times in ten: exact for a line and for a circle, within 1% between."""
    minor, major = np.sqrt(np.maximum(np.linalg.eigvalsh(covariance), 1e-12)).T
    return major * (1.645 + 0.501 * (minor / major) ** 2.5)
