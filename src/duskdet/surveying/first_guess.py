"""Taking out the gross errors of the tags, by comparing how far the picture moves with how far the drone does.

The direction gives the compass's bias. The length gives an unknown focal length, or else the ground's level. Places on
the ground are complex numbers here, east + i north, so that a turn and a zoom are one multiplication.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.spatial import KDTree

from duskdet.surveying.priors import MAX_TIE_SLOPE, YAW, Prior, clearances
from duskdet.surveying.terrain import Terrain
from duskdet.surveying.ties import Overlap
from duskdet.surveying.views import Views, turned
from duskdet.types import Array

_MIN_BASELINE_M = 2
_MIN_EVIDENCE_M = 15
_OVERLAPS_AT_ONCE = 3000


def _complex(places: Array) -> Array:
    return places[:, 0] + 1j * places[:, 1]


def _weighted_median(values: Array, weight: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weight, method="inverted_cdf"))


def _median_angle(ratios: Array, weight: Array) -> float:
    rough = np.angle((weight * ratios / np.abs(ratios)).sum())
    return float(rough + _weighted_median(np.angle(ratios * np.exp(-1j * rough)), weight))


def _baselines_seen(views: Views, overlaps: Sequence[Overlap], pixels: Sequence[Array], terrain: Terrain) -> Array:
    """(N, 2) complex: the way from each photo of an overlap to the other, as that photo's tags make it appear.

    NaN if the matches are not on the ground.
    """
    counts = [len(overlap.features) for overlap in overlaps]
    group = np.repeat(np.arange(len(overlaps)), counts)
    usable = np.ones(len(group), bool)
    places = []
    for side in (0, 1):
        photo = np.repeat([overlap.photos[side] for overlap in overlaps], counts)
        matched = np.concatenate([pixels[overlap.photos[side]][overlap.features[:, side]] for overlap in overlaps])
        lines = views.lines(photo, matched)
        usable &= np.linalg.norm(lines.slope, axis=1) < MAX_TIE_SLOPE
        places.append(_complex(lines.at(terrain.meet(lines)) - lines.origin[:, :2]))

    def mean(values: Array) -> Array:
        total = np.zeros(len(overlaps), complex)
        np.add.at(total, group[usable], values[usable])
        return total / np.bincount(group, usable)

    with np.errstate(invalid="ignore", divide="ignore"):
        first, second = (mean(each) for each in places)
        spread_first, spread_second = places[0] - first[group], places[1] - second[group]
        # The turn and zoom that lay the second photo's matches on the first's.
        similarity = mean(spread_first * spread_second.conj()) / mean(np.abs(spread_second) ** 2)
        return np.column_stack([first - similarity * second, second - first / similarity])


@dataclass(frozen=True, eq=False)
class _Baselines:
    """The way from each photo of an overlap to the other. All are (N, 2), and complex but for `photos`."""

    photos: Array
    flown: Array
    """By the positions in the tags."""
    seen: Array
    """By the pictures."""
    velocity_change: Array

    @classmethod
    def of(cls, prior: Prior, overlaps: Sequence[Overlap], pixels: Sequence[Array], terrain: Terrain) -> "_Baselines":
        photos = np.array([overlap.photos for overlap in overlaps])
        places, velocities = _complex(prior.views.position)[photos], _complex(prior.velocity)[photos]
        parts = (overlaps[start : start + _OVERLAPS_AT_ONCE] for start in range(0, len(overlaps), _OVERLAPS_AT_ONCE))
        seen = np.concatenate([_baselines_seen(prior.views, part, pixels, terrain) for part in parts])
        return cls(photos, places[:, ::-1] - places, seen, velocities[:, ::-1] - velocities)

    def without_lag(self, lens: Array) -> "_Baselines":
        """Tags that are some seconds old put strips that were flown in opposite directions far out of step."""
        flown = self.flown.copy()
        turning = (np.abs(self.velocity_change) > 1) & np.isfinite(self.seen)
        for camera in np.unique(lens[self.photos[turning]]):
            own = lens[self.photos] == camera
            change = self.velocity_change[own & turning]
            lags_s = ((self.seen - self.flown)[own & turning] / change).real
            flown[own] += np.clip(_weighted_median(lags_s, np.abs(change)), -5, 5) * self.velocity_change[own]
        return replace(self, flown=flown)


def first_guess(
    prior: Prior, overlaps: Sequence[Overlap], pixels: Sequence[Array], terrain: Terrain
) -> tuple[Prior, list[Overlap], Array]:
    """Returns a better prior, the overlaps that are then plausible, and a mask of the lenses that are now known."""
    known_lenses = prior.lens_known.copy()
    if not overlaps:
        return prior, [], known_lenses
    sample = overlaps[:: 1 + len(overlaps) // _OVERLAPS_AT_ONCE]
    # Repeated, as an oblique view does not grow in simple proportion to its focal length.
    for _ in range(4):
        turn, zoom = _turns_and_zooms(_Baselines.of(prior, sample, pixels, terrain), prior, terrain)
        known_lenses[prior.lens[zoom != 1]] = True
        prior = replace(prior, views=_zoomed(_rotated(prior.views, turn), prior, zoom, terrain))

    baselines = _Baselines.of(prior, overlaps, pixels, terrain).without_lag(prior.lens)
    photos = baselines.photos
    turn = _turns_of_single_photos(baselines, len(prior.views))
    photo_sd = prior.photo_sd.copy()
    photo_sd[turn != 0, YAW] = np.radians(30)
    # Look-alike places, such as rows of solar panels, match where the drone cannot have been.
    allowed = 5 + 0.3 * np.abs(baselines.flown) + 0.1 * clearances(prior.views, terrain)[photos]
    plausible = (np.abs(baselines.seen * np.exp(1j * turn[photos]) - baselines.flown) < allowed).any(1)
    plausible &= known_lenses[prior.lens[photos]].all(1)
    better = replace(prior, views=_rotated(prior.views, turn), photo_sd=photo_sd)
    return better, list(compress(overlaps, plausible)), known_lenses


def _turns_and_zooms(baselines: _Baselines, prior: Prior, terrain: Terrain) -> tuple[Array, Array]:
    """For each photo, those of its flight and lens; 0 and 1 where the overlaps do not tell."""
    min_seen_m = 0.02 * clearances(prior.views, terrain)[baselines.photos]
    long = (np.abs(baselines.flown) > _MIN_BASELINE_M) & (np.abs(baselines.seen) > min_seen_m)
    photo, flown, seen = baselines.photos[long], baselines.flown[long], baselines.seen[long]
    # A lag of the tags cancels between photos that were taken at the same velocity.
    weight = np.abs(seen) / (1 + np.abs(baselines.velocity_change[long]) ** 2)
    turn, zoom = np.zeros(len(prior.views)), np.ones(len(prior.views))
    for flight, lens in np.unique(np.column_stack([prior.flight, prior.lens])[photo], axis=0):
        members = (prior.flight == flight) & (prior.lens == lens)
        rows = members[photo]
        # Each baseline is a metre off, so a few short ones say less than the tags.
        evidence_m = np.sqrt((np.abs(flown[rows]) ** 2).sum() / 2)
        if evidence_m < _MIN_EVIDENCE_M:
            continue
        ratios = flown[rows] / seen[rows]
        turn[members] = _median_angle(ratios, weight[rows])
        measured = np.clip(_weighted_median(np.abs(ratios), weight[rows]), 0.2, 5)
        # With a known lens a small difference is left to the adjustment, which weighs it against the tagged height.
        if not prior.lens_known[lens] or abs(measured - 1) > 0.1 + 4 / evidence_m:
            zoom[members] = measured
    return turn, zoom


def _rotated(views: Views, turn: Array) -> Views:
    return replace(views, rotation=turned(2, turn) @ views.rotation)


def _zoomed(views: Views, prior: Prior, zoom: Array, terrain: Terrain) -> Views:
    """Enlarge each photo's footprint: by its focal length if that is unknown, else by its flight's height."""
    focal_px, position = views.focal_px.copy(), views.position.copy()
    for lens in np.flatnonzero(~prior.lens_known):
        measured = zoom[(prior.lens == lens) & (zoom != 1)]
        focal_px[prior.lens == lens] /= np.median(measured) if len(measured) else 1
    rise = clearances(views, terrain) * (zoom - 1)
    measured = prior.lens_known[prior.lens] & (zoom != 1)
    for flight in np.unique(prior.flight[measured]):
        position[prior.flight == flight, 2] += np.median(rise[measured & (prior.flight == flight)])
    return replace(views, focal_px=focal_px, position=position)


def _turns_of_single_photos(baselines: _Baselines, count: int) -> Array:
    """Some drones write a yaw that is half a turn off for part of a flight. 0 for each photo that seems right."""
    photos, flown, seen = baselines.photos, baselines.flown, baselines.seen
    long = (np.abs(flown) > _MIN_BASELINE_M) & (np.abs(seen) > _MIN_BASELINE_M)
    agreement = np.zeros(count, complex)
    np.add.at(agreement, photos[long], flown[long] * seen[long].conj())
    size = np.bincount(photos[long], np.abs(flown[long] * seen[long]), count)
    consistent = (size > 8**2) & (np.abs(agreement) > 0.85 * size) & (np.bincount(photos[long], minlength=count) > 1)
    turn = np.angle(agreement)
    return np.where(consistent & (np.abs(turn) > np.radians(40)), turn, 0)


def compass_from_detections(prior: Prior, flight: int, photo: Array, pixels: Array, terrain: Terrain) -> Prior:
    """For a flight over ground without texture: the compass bias that brings its detections closest together."""
    if len(photo) < 6:
        return prior
    lines = prior.views.lines(photo, pixels)
    cameras = _complex(lines.origin)
    offsets = _complex(lines.at(terrain.meet(lines))) - cameras
    turns = np.radians(np.arange(-30, 31))
    closeness = []
    for turn in turns:
        places = cameras + offsets * np.exp(1j * turn)
        points = np.column_stack([places.real, places.imag])
        distances, neighbours = KDTree(points).query(points, 6)
        closeness.append(np.exp(-(distances[photo[neighbours] != photo[:, None]] ** 2) / 4).sum())
    if max(closeness) < max(8, 1.5 * np.median(closeness)):
        return prior
    flight_sd = prior.flight_sd.copy()
    flight_sd[flight, YAW] = np.radians(2)
    turn = np.where(prior.flight == flight, turns[np.argmax(closeness)], 0)
    return replace(prior, views=_rotated(prior.views, turn), flight_sd=flight_sd)
