"""What the tags say of the cameras, and how far that can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from duskdet.surveying.tags import Tags
from duskdet.surveying.terrain import Terrain
from duskdet.surveying.views import Views
from duskdet.types import Array

EAST, NORTH, UP, YAW, PITCH, ROLL = range(6)
"""The six corrections of a photo or a flight, in metres and radians."""
FOCAL, DISTORTION, LAG = range(3)
"""The corrections of a camera: the logarithm of its focal length, its distortion, and its tags' age in seconds."""
MAX_TIE_SLOPE = 6
"""Ground that is further away than this many heights is seen too flatly to tie photos together."""
_PHOTO_SD = np.array([1.0, 1.0, 0.3, *np.radians([3, 0.5, 0.5])])
_FLIGHT_SD = np.array([0.7, 0.7, 1.0, *np.radians([7, 0.5, 0.5])])
SATELLITE_ERROR_M = 1.5
"""What 0.7 m on each axis amounts to nine times in ten. All photos share it, so no overlap can reveal it."""
_LENS_SD = np.array([0.02, 0.02, 0.1])
_UNKNOWN_FOCAL_SD = 0.2
_MAX_SPEED_M_S = 30
_RTK_SD_M = 0.1
_LEVEL_SD = 0.03
"""Of the flying height: how far the ground may be above or below the take-off point."""


@dataclass(frozen=True, eq=False)
class Prior:
    """Each photo errs a little by itself. Larger errors are shared by a flight, or by the photos of one lens."""

    views: Views
    flight: Array
    """(N,) indexes."""
    lens: Array
    velocity: Array
    """(N, 2) in metres per second."""
    photo_sd: Array
    """(N, 6) standard deviations."""
    flight_sd: Array
    """(flights, 6)."""
    lens_sd: Array
    """(lenses, 3)."""
    lens_known: Array

    @classmethod
    def of(cls, views: Views, tags: Sequence[Tags], flights: Sequence[int], terrain: Terrain) -> "Prior":
        numbers: dict[object, int] = {}
        kinds = ((each.camera_model, each.size, each.zoom, each.lens) for each in tags)
        lens = np.array([numbers.setdefault(kind, len(numbers)) for kind in kinds])
        lens_known = np.zeros(len(numbers), bool)
        lens_known[lens] = [each.lens is not None for each in tags]
        flight = np.unique(flights, return_inverse=True)[1]
        rtk = np.array([each.rtk for each in tags])

        photo_sd = np.tile(_PHOTO_SD, (len(views), 1))
        photo_sd[rtk, :UP] = 3 * _RTK_SD_M
        flight_sd = np.tile(_FLIGHT_SD, (flight.max() + 1, 1))
        heights = clearances(views, terrain)
        for index, deviations in enumerate(flight_sd):
            deviations[UP] = max(deviations[UP], _LEVEL_SD * np.median(heights[flight == index]))
            if rtk[flight == index].all():
                deviations[:UP] = _RTK_SD_M
        lens_sd = np.tile(_LENS_SD, (len(lens_known), 1))
        lens_sd[~lens_known, FOCAL] = _UNKNOWN_FOCAL_SD
        # From straight above, a shorter lens at a lower height gives the same photos. Every photo pulls a little that
        # way, where its own errors are smaller, so the focal length is held the more firmly the more photos there are.
        straight_down = np.bincount(lens, views.rotation[:, 2, 2] < -0.95) / np.bincount(lens) > 0.8
        firm_sd = np.minimum(lens_sd[:, FOCAL], 0.15 / np.sqrt(np.bincount(lens)))
        lens_sd[straight_down, FOCAL] = firm_sd[straight_down]
        return cls(views, flight, lens, _velocities(views, tags, flight), photo_sd, flight_sd, lens_sd, lens_known)

    def __getitem__(self, photos: Array) -> "Prior":
        per_photo = self.flight[photos], self.lens[photos], self.velocity[photos], self.photo_sd[photos]
        return Prior(self.views[photos], *per_photo, self.flight_sd, self.lens_sd, self.lens_known)


def _velocities(views: Views, tags: Sequence[Tags], flight: Array) -> Array:
    """From the photos before and after each. 0 where the times do not tell."""
    seconds = np.array([(each.time - datetime.min).total_seconds() if each.time else np.nan for each in tags])
    photo = np.arange(len(views))
    before, after = (np.clip(photo + step, 0, len(views) - 1) for step in (-1, 1))
    before, after = (np.where(flight[other] == flight, other, photo) for other in (before, after))
    elapsed = seconds[after] - seconds[before]
    way = views.position[after, :2] - views.position[before, :2]
    possible = np.linalg.norm(way, axis=1) < _MAX_SPEED_M_S * elapsed
    return way / np.where(possible, elapsed, np.inf)[:, None]


def clearances(views: Views, terrain: Terrain) -> Array:
    """Each camera's height above the terrain below it."""
    return np.maximum(views.position[:, 2] - terrain.height(views.position[:, :2]), 1)
