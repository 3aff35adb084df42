"""The ground that each photo shows, and that a survey did and did not cover."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import shapely

from duskdet.surveying.pose import Lens, LocalFrame, Pose, angles_of
from duskdet.surveying.site import Site
from duskdet.surveying.spots import radius_90, scatter, shifts_of
from duskdet.surveying.state import Photo, Placement
from duskdet.types import Array

_MAX_SLOPE = 4
"""Ground further away than this many heights is seen too flatly to count as searched."""
_BORDER = np.array([(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (1, 2), (0, 2), (0, 1)], float)
"""Corners and the middles of the sides, in halves of the picture."""
_SAME_AREA_M = 500
"""The ground between flights that are further apart was never meant to be covered."""


def placements(site: Site) -> list[Placement | None]:
    views, count = site.adjusted.views, len(site.photos)
    photo = np.repeat(np.arange(count), len(_BORDER))
    pixels, shows_ground = _outline(site, photo)
    lines = views.lines(photo, pixels)
    height, height_sd = site.ground.meet(lines)
    outlines = site.frame.to_degrees(lines.at(height)).reshape(count, -1, 2).round(7)
    level = np.median(height.reshape(count, -1), axis=1)
    # A placement takes the ground within one photo as level.
    unevenness = np.hypot(height - level[photo], height_sd) * np.linalg.norm(lines.slope, axis=1)
    errors = np.hypot(radius_90(scatter(shifts_of(site.adjusted, photo, pixels, height))), 1.645 * unevenness)
    errors = np.maximum(errors.reshape(count, -1).mean(1), site.min_error_m)
    places = site.frame.to_degrees(views.position[:, :2])

    def placement(index: int) -> Placement:
        yaw, pitch, roll = angles_of(views.rotation[index])
        pose = Pose(
            longitude=places[index, 0],
            latitude=places[index, 1],
            height_m=min(views.position[index, 2] - level[index], 6000),
            yaw_deg=yaw,
            pitch_deg=pitch,
            roll_deg=roll,
        )
        width, height = np.rint(2 * views.centre[index]).astype(int).tolist()
        return Placement(
            pose=pose,
            lens=Lens(size=(width, height), focal_px=views.focal_px[index], distortion=views.distortion[index]),
            footprint=outlines[index].tolist() if shows_ground[index] else (),
            error_m=round(errors[index], 1),
            corrected=bool(site.adjusted.tied[index]),
        )

    return [placement(index) if site.usable[index] else None for index in range(count)]


def _outline(site: Site, photo: Array) -> tuple[Array, Array]:
    """The pixels around the part of each photo that shows nearby ground, and a mask of the photos that show any."""
    views = site.adjusted.views
    border = np.tile(_BORDER, (len(views), 1)) * views.centre[photo]
    steepness = np.linalg.norm(views.lines(photo, border).slope, axis=1).reshape(len(views), -1)
    nearest = border[steepness.argmin(1) + len(_BORDER) * np.arange(len(views))][photo]
    # A pixel that looks too far moves towards the one that looks nearest, by bisection.
    share = np.where(steepness.ravel() < _MAX_SLOPE, 1.0, 0)
    for halving in range(1, 8):
        further = np.minimum(share + 0.5**halving, 1)
        near = views.sees_ground(photo, nearest + further[:, None] * (border - nearest), _MAX_SLOPE)
        share = np.where(near, further, share)
    return nearest + share[:, None] * (border - nearest), steepness.min(1) < _MAX_SLOPE


def footprints(photos: Sequence[Photo], frame: LocalFrame) -> Array:
    """Shapely polygons in a frame, of the photos that were searched and show ground."""
    outlines = [photo.placement.footprint for photo in photos if photo.placement and photo.searched]
    corners = np.array([outline for outline in outlines if outline]).reshape(-1, len(_BORDER), 2)
    return shapely.buffer(shapely.polygons(frame.to_metres(corners)), 0)


def count_covering(photos: Sequence[Photo], frame: LocalFrame, places: Array) -> Array:
    """The number of photos that show each of (N, 2) places of the frame."""
    _, inside = shapely.STRtree(shapely.points(places)).query(footprints(photos, frame), predicate="contains")
    return np.bincount(inside, minlength=len(places))


@dataclass(frozen=True)
class Coverage:
    """Shapely geometries, in longitude and latitude."""

    covered: list[shapely.Geometry]
    missed: list[shapely.Geometry]
    """Within the outline of the flights, but in no photo that was searched."""
    paths: list[shapely.Geometry]
    covered_m2: float
    missed_m2: float


def coverage_of(photos: Sequence[Photo]) -> Coverage:
    placed = [(photo, photo.placement.pose) for photo in photos if photo.placement]
    sites = LocalFrame.around(np.array([(pose.longitude, pose.latitude) for _, pose in placed]).reshape(-1, 2))
    covered, missed, paths = [], [], []
    covered_m2 = missed_m2 = 0.0
    for frame, members in sites.items():
        searched = shapely.union_all(footprints([placed[index][0] for index in members], frame)).simplify(0.2)
        areas = shapely.get_parts(searched.buffer(_SAME_AREA_M / 2, quad_segs=2))
        hulls = shapely.convex_hull(shapely.intersection(areas, searched))
        gaps = shapely.get_parts(shapely.union_all(hulls).difference(searched))
        gaps = gaps[~shapely.is_empty(shapely.buffer(gaps, -0.25))]
        covered_m2 += searched.area
        missed_m2 += float(shapely.area(gaps).sum())
        covered += list(shapely.transform(shapely.get_parts(searched), frame.to_degrees))
        missed += list(shapely.transform(gaps, frame.to_degrees))
        for _, flight in groupby((placed[index] for index in members), lambda each: each[0].flight):
            track = [(pose.longitude, pose.latitude) for _, pose in flight]
            paths.append(shapely.LineString(track if len(track) > 1 else 2 * track))
    return Coverage([part for part in covered if not part.is_empty], missed, paths, covered_m2, missed_m2)
