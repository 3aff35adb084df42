"""Where a camera was and how it pointed, its lens, and the way from a pixel to flat ground.

The ground's axes are east, north and up, in metres. A camera's are right, down and forward.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from duskdet.spec import Frozen
from duskdet.types import Array

MIN_DEPRESSION_DEG = 3
"""A ray that is nearer to the horizon gets no position: one degree of error would move it by a third of its range."""
MIN_HEIGHT_M = 1
"""Above the ground. A lower camera has not taken off."""
_FRAME_RADIUS_M = 30_000
_EQUATOR_RADIUS_M = 6_378_137.0
_ECCENTRICITY_SQUARED = 6.694_379_990_14e-3


class Pose(Frozen):
    latitude: Annotated[float, Field(ge=-90, le=90)]
    longitude: Annotated[float, Field(ge=-180, le=180)]
    height_m: Annotated[float, Field(ge=-3000, le=6000)]
    """Above the take-off point."""
    yaw_deg: Annotated[float, Field(ge=-360, le=360)]
    """Clockwise from north."""
    pitch_deg: Annotated[float, Field(ge=-135, le=135)]
    """0 is level, and -90 is straight down."""
    roll_deg: Annotated[float, Field(ge=-360, le=360)] = 0
    """Clockwise about the line of sight, as seen from behind the camera."""

    @property
    def rotation(self) -> Array:
        """3x3, from the camera's axes to the ground's."""
        return rotation_of(self.yaw_deg, self.pitch_deg, self.roll_deg)


class Lens(Frozen):
    size: tuple[PositiveInt, PositiveInt]
    """Width and height of the picture as it is displayed."""
    focal_px: PositiveFloat
    distortion: float = 0
    """The share by which a corner must move outwards to make straight lines straight."""

    @classmethod
    def from_equivalent(cls, focal_mm: float, size: tuple[int, int]) -> "Lens":
        """From a 35 mm equivalent focal length. A 16:9 picture is taken as the full width of a 4:3 sensor."""
        long_side, short_side = max(size), min(size)
        if long_side > 1.6 * short_side:
            short_side = long_side * 3 // 4
        return cls(size=size, focal_px=focal_mm * float(np.hypot(long_side, short_side) / np.hypot(36, 24)))

    @classmethod
    def from_field_of_view(cls, diagonal_deg: float, size: tuple[int, int]) -> "Lens":
        return cls(size=size, focal_px=float(np.hypot(*size) / 2 / np.tan(np.radians(diagonal_deg) / 2)))

    @property
    def field_of_view_deg(self) -> float:
        """Along the diagonal, as data sheets give it."""
        return float(np.degrees(2 * np.arctan(np.hypot(*self.size) / 2 / self.focal_px)))


@dataclass(frozen=True)
class LocalFrame:
    """Metres east and north of an origin on the WGS 84 ellipsoid, for the few kilometres that a flight spans."""

    longitude: float
    latitude: float

    @classmethod
    def around(cls, places: Array) -> dict["LocalFrame", list[int]]:
        """Enough frames for (N, 2) longitudes and latitudes, each with the indexes of the places near it."""
        frames: dict[LocalFrame, list[int]] = {}
        for index, place in enumerate(places):
            near = (frame for frame in reversed(frames) if np.hypot(*frame.to_metres(place)) < _FRAME_RADIUS_M)
            frames.setdefault(next(near, None) or cls(*place.tolist()), []).append(index)
        return frames

    @property
    def _metres_per_degree(self) -> Array:
        latitude = np.radians(self.latitude)
        flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
        across = _EQUATOR_RADIUS_M / np.sqrt(flattening)
        along = across * (1 - _ECCENTRICITY_SQUARED) / flattening
        return np.radians([across * np.cos(latitude), along])

    def to_metres(self, degrees: Array) -> Array:
        """(..., 2) longitude and latitude to east and north."""
        return _wrapped(degrees - np.array([self.longitude, self.latitude])) * self._metres_per_degree

    def to_degrees(self, metres: Array) -> Array:
        return _wrapped(metres / self._metres_per_degree + np.array([self.longitude, self.latitude]))


def _wrapped(degrees: Array) -> Array:
    return (degrees + 180) % 360 - 180


def rotation_of(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Array:
    yaw, pitch, roll = np.radians([yaw_deg, pitch_deg, roll_deg])
    forward = np.array([np.sin(yaw) * np.cos(pitch), np.cos(yaw) * np.cos(pitch), np.sin(pitch)])
    right = np.array([np.cos(yaw), -np.sin(yaw), 0])
    down = np.array([np.sin(yaw) * np.sin(pitch), np.cos(yaw) * np.sin(pitch), -np.cos(pitch)])
    rolled_right = right * np.cos(roll) + down * np.sin(roll)
    rolled_down = down * np.cos(roll) - right * np.sin(roll)
    return np.column_stack([rolled_right, rolled_down, forward])


def angles_of(rotation: Array) -> tuple[float, float, float]:
    """Yaw, pitch and roll in degrees: the inverse of `rotation_of`."""
    east, north, up = rotation[:, 2]
    yaw = float(np.degrees(np.arctan2(east, north)))
    pitch = float(np.degrees(np.arctan2(up, np.hypot(east, north))))
    along_right, along_down, _ = rotation[:, 0] @ rotation_of(yaw, pitch, 0)
    return yaw, pitch, float(np.degrees(np.arctan2(along_down, along_right)))


def radius_squared(offsets: Array, centre: Array) -> Array:
    """Of (N, 2) offsets from the picture's centre; 1 at a corner. Capped, as distortion is unknown further out."""
    return np.minimum((offsets**2).sum(-1) / (centre**2).sum(-1), 1)


def rays(pixels: Array, rotation: Array, centre: Array, focal_px: Array | float, distortion: Array | float) -> Array:
    """(N, 3) directions on the ground's axes, one metre deep along the line of sight.

    The camera's values are either one for all pixels or one for each.
    """
    offsets = pixels - centre
    scale = (1 + distortion * radius_squared(offsets, centre)) / focal_px
    in_camera = np.column_stack([offsets * scale[:, None], np.ones(len(pixels))])
    return (rotation @ in_camera[..., None])[..., 0]


def slopes(directions: Array) -> Array:
    """(N, 2) metres east and north that each ray travels per metre of descent; NaN if it does not descend."""
    descent = -directions[:, 2:]
    descends = descent > np.sin(np.radians(MIN_DEPRESSION_DEG)) * np.linalg.norm(directions, axis=1, keepdims=True)
    return directions[:, :2] / np.where(descends, descent, np.nan)


def locate(pose: Pose, lens: Lens, pixels: Array) -> Array:
    """(N, 2) longitude and latitude of (N, 2) pixels, on flat ground as high as the take-off point.

    NaN for a pixel that shows the sky, and for all if the camera is not above that ground.
    """
    if pose.height_m < MIN_HEIGHT_M:
        return np.full((len(pixels), 2), np.nan)
    directions = rays(pixels, pose.rotation, np.array(lens.size) / 2, lens.focal_px, lens.distortion)
    return LocalFrame(pose.longitude, pose.latitude).to_degrees(slopes(directions) * pose.height_m)


def ground_resolution(pose: Pose, lens: Lens) -> float | None:
    """Metres per pixel across the line of sight, at the picture's centre. None if that shows no ground nearby."""
    descent = np.sin(np.radians(-pose.pitch_deg))
    if pose.height_m < MIN_HEIGHT_M or descent < np.sin(np.radians(15)):
        return None
    return float(pose.height_m / descent / lens.focal_px)
