"""The photos of one area, placed on its ground: from their tags, corrected by their overlaps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from duskdet.inference.journal import Journal
from duskdet.surveying import evidence, merging
from duskdet.surveying.adjustment import Adjusted, adjust, locate_points
from duskdet.surveying.first_guess import compass_from_detections, first_guess
from duskdet.surveying.ground import Ground
from duskdet.surveying.pose import MIN_HEIGHT_M, Lens, LocalFrame, Pose
from duskdet.surveying.priors import MAX_TIE_SLOPE, SATELLITE_ERROR_M, UP, Prior
from duskdet.surveying.shots import Prepared
from duskdet.surveying.spots import Spots
from duskdet.surveying.terrain import ElevationModel, Flat, Terrain
from duskdet.surveying.ties import Overlap, Ties, candidate_overlaps, link
from duskdet.surveying.views import Views
from duskdet.types import Array, Detections

UNKNOWN_LENS = "its lens is in neither its tags nor its overlaps with other photos; give --field-of-view"
BELOW_TAKE_OFF = "it was taken no higher than the take-off point; if the ground is lower there, give --elevation"
OFF_THE_MODEL = "it was taken outside the elevation model"
_SEARCH_START_DEG = 60
"""The field of view from which the search for an unknown one starts. No position ever rests on it."""
_ALTITUDE_SD_M = 10
_MOVED_M = 2
_UNTIED_SHARE = 0.1
"""Of the detections. So few merge well enough into the finds of tied photos."""


@dataclass(frozen=True, eq=False)
class Site:
    photos: Array
    """Indexes into the survey's photos. Everything else here counts them from 0."""
    frame: LocalFrame
    prior: Prior
    ties: Ties
    """Those that correct the poses."""
    all_ties: Ties
    adjusted: Adjusted
    ground: Ground
    usable: Array
    """A mask of the photos that can be placed."""
    held_out: Ties
    min_error_m: float
    """Flights on one day share much of the satellites' error, so several together do not shrink it."""

    def disagreements(self) -> Array:
        """Metres between two photos' places for one spot, for all the matches that were held out."""
        ties = self.held_out
        lines = self.adjusted.views.lines(ties.photo, ties.pixels)
        places = lines.at(self.ground.meet(lines)[0])
        distances = [np.zeros(0)]
        for step in range(1, np.bincount(ties.point).max(initial=0)):
            same_point = ties.point[step:] == ties.point[:-step]
            distances.append(np.linalg.norm(places[step:] - places[:-step], axis=1)[same_point])
        return np.concatenate(distances)

    def on_ground(self, photo: Array, found: Detections) -> Array:
        """A mask of the detections that can be given a position."""
        views, centres = self.adjusted.views, found.centres.astype(float)
        lines = views.lines(photo, centres)
        known = self.ground.terrain.knows(lines.at(self.ground.terrain.meet(lines)))
        return self.usable[photo] & views.sees_ground(photo, centres) & known

    def tied_by_detections(self, photo: Array, found: Detections) -> "Site":
        """Over water, snow or bare fields photos share no features, but they may share the objects in them."""
        untied = ~self.adjusted.tied
        if np.count_nonzero(untied[photo]) <= _UNTIED_SHARE * len(photo):
            return self
        prior, terrain = self.prior, self.ground.terrain
        for flight in np.setdiff1d(prior.flight[photo], prior.flight[~untied]):
            rows = prior.flight[photo] == flight
            prior = compass_from_detections(prior, flight, photo[rows], found.centres[rows], terrain)
        adjusted = self.adjusted if prior is self.prior else adjust(prior, self.ties, terrain)
        views, ground = adjusted.views, self.ground
        usable = views.sees_ground(photo, found.centres, MAX_TIE_SLOPE)
        for _ in range(3):
            spots = Spots.of(photo[usable], found[usable], adjusted, ground)
            group = merging.merge(spots, 0)
            order = np.argsort(group, kind="stable")
            spots, group = spots[order], group[order]
            error_px = spots.error_m / spots.lines.distance(spots.height) * views.focal_px[spots.photo]
            objects = Ties(group, spots.photo, spots.found.centres.astype(float), error_px, np.full(len(group), 0.03))
            objects = objects[np.isin(group, group[untied[spots.photo]])].in_short_chains()
            if not len(objects):
                break
            adjusted = adjust(prior, self.ties.joined(objects), terrain)
            ground = _ground(adjusted.views, self.all_ties, terrain)
        return replace(self, prior=prior, adjusted=adjusted, ground=ground)


def split_into_sites(shots: Sequence[Prepared]) -> list[tuple[LocalFrame, Array]]:
    """The photos with a pose, in groups that are each small enough for one local frame."""
    poses = {index: shot.tags.pose for index, shot in enumerate(shots) if shot.photo.searched and shot.tags.pose}
    frames = LocalFrame.around(np.array([(pose.longitude, pose.latitude) for pose in poses.values()]))
    return [(frame, np.array(list(poses))[members]) for frame, members in frames.items()]


def place_site(
    all_shots: Sequence[Prepared], frame: LocalFrame, photos: Array, elevation: Path | None, journal: Journal
) -> tuple[Site | None, dict[int, str]]:
    """Returns the site, and why each photo that cannot be placed cannot."""
    shots = [all_shots[index] for index in photos]
    lenses = [shot.tags.lens or Lens.from_field_of_view(_SEARCH_START_DEG, shot.tags.size) for shot in shots]
    poses: list[Pose] = [shot.tags.pose for shot in shots if shot.tags.pose]
    views = Views.of(poses, lenses, frame)
    terrain: Terrain = Flat()
    if elevation:
        terrain = ElevationModel.read(elevation, frame, views.position[:, :2])
        views = _above_sea(views, shots, terrain)
    covered = terrain.knows(views.position[:, :2])
    airborne = views.position[:, 2] - terrain.height(views.position[:, :2]) >= MIN_HEIGHT_M
    problems = dict.fromkeys(photos[~airborne].tolist(), BELOW_TAKE_OFF)
    problems |= dict.fromkeys(photos[~covered].tolist(), OFF_THE_MODEL)
    kept = np.flatnonzero(covered & airborne)
    if not len(kept):
        return None, problems
    photos, shots = photos[kept], [shots[index] for index in kept]

    prior = Prior.of(views[kept], [shot.tags for shot in shots], [shot.photo.flight for shot in shots], terrain)
    if elevation:
        prior.flight_sd[:, UP] = _ALTITUDE_SD_M
    found = evidence.find_features(shots, journal)
    pixels = [each.pixels for each in found]
    overlaps = _overlaps(prior, terrain, found, journal)
    prior, overlaps, known_lenses = first_guess(prior, overlaps, pixels, terrain)
    correcting, on_ground, held_out = (
        ties[prior.views.sees_ground(ties.photo, ties.pixels, MAX_TIE_SLOPE)]
        for ties in link(overlaps, pixels, prior.views.diagonal_px)
    )
    adjusted = adjust(prior, correcting, terrain)
    usable = known_lenses[prior.lens]
    problems |= dict.fromkeys(photos[~usable].tolist(), UNKNOWN_LENS)
    ground = _ground(adjusted.views, on_ground, terrain)
    min_error_m = 0 if any(shot.tags.rtk for shot in shots) else SATELLITE_ERROR_M
    return Site(photos, frame, prior, correcting, on_ground, adjusted, ground, usable, held_out, min_error_m), problems


def _above_sea(views: Views, shots: Sequence[Prepared], terrain: Terrain) -> Views:
    """Add each flight's take-off height, for the overlaps to correct.

    It comes from the tags' altitude if that keeps the drone in the air, else from the ground below the first photo.
    """
    position = views.position.copy()
    below = terrain.height(position[:, :2])
    flights = np.array([shot.photo.flight for shot in shots])
    altitudes = np.array([shot.tags.altitude_m for shot in shots], float)
    for flight in np.unique(flights):
        members = np.flatnonzero(flights == flight)
        take_off = float(np.median(altitudes[members] - position[members, 2]))
        clearance = position[members, 2] + take_off - below[members]
        if not (np.quantile(clearance, 0.1) > MIN_HEIGHT_M and np.median(clearance) < 1000):
            take_off = below[members[0]]
        position[members, 2] += take_off
    return replace(views, position=position)


def _overlaps(
    prior: Prior, terrain: Terrain, found: Sequence[evidence.PhotoFeatures], journal: Journal
) -> list[Overlap]:
    views = prior.views
    lines = views.lines(np.arange(len(views)), views.centre)
    steepness = np.linalg.norm(lines.slope, axis=1, keepdims=True)
    lines = replace(lines, slope=lines.slope / np.maximum(steepness / 2, 1))
    level = terrain.meet(lines)
    reach_m = lines.distance(level) * views.diagonal_px / 2 / views.focal_px
    candidates = candidate_overlaps(lines.at(level), np.where(prior.lens_known[prior.lens], reach_m, 2 * reach_m))
    moved = np.array([np.hypot(*(views.position[a, :2] - views.position[b, :2])) > _MOVED_M for a, b in candidates])
    return evidence.find_overlaps(candidates, found, moved, journal)


def _ground(views: Views, ties: Ties, terrain: Terrain) -> Ground:
    """From the points whose lines of sight cross, and at an angle that fixes their height."""
    if not len(ties):
        return Ground(terrain, np.zeros((0, 3)))
    points = locate_points(views, ties, terrain)
    lines, places = views.lines(ties.photo, ties.pixels), points.places[ties.point]
    miss_m = np.linalg.norm(lines.at(places[:, 2]) - places[:, :2], axis=1)
    misfit = miss_m / lines.distance(places[:, 2]) * views.focal_px[ties.photo] / ties.error_px
    crosses = np.maximum.reduceat(misfit, ties.firsts) < 4
    return Ground(terrain, points.places[crosses & (np.sqrt(points.height_variance) < 0.03 * points.clearance)])
