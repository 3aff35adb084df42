"""A survey from start to end: place the photos, search them, and merge what was found."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from duskdet.cameras.pairs import FALSE_COLOUR
from duskdet.errors import InputError
from duskdet.inference.detector import Detector
from duskdet.inference.journal import Journal
from duskdet.surveying import coverage, evidence, finds
from duskdet.surveying.pose import ground_resolution
from duskdet.surveying.shots import Prepared
from duskdet.surveying.single_photos import in_steps
from duskdet.surveying.site import OFF_THE_MODEL, Site, place_site, split_into_sites
from duskdet.surveying.spots import Spots
from duskdet.surveying.state import Find, Photo
from duskdet.surveying.temperature import with_temperatures
from duskdet.types import Array, Detections, PairFiles

log = logging.getLogger(__name__)
WEAK_SCORE = 0.1
"""Detections down to this support the finds of other photos, and are offered for review."""


@dataclass(frozen=True)
class Surveyed:
    photos: list[Photo]
    finds: list[Find]
    agreement_m: float | None
    errors: list[str]
    """The photos that could not be searched after all."""


def run_survey(
    shots: Sequence[Prepared], detector: Detector, min_score: float, elevation: Path | None, journal: Journal
) -> Surveyed:
    photos = [shot.photo for shot in shots]
    sites = _place(shots, photos, elevation, journal)
    photo, found, errors = _search(shots, photos, detector, min(min_score, WEAK_SCORE), journal)

    all_finds: list[Find] = []
    disagreements = [np.zeros(0)]
    placed = np.zeros(len(found), bool)
    for site in sites:
        rows = np.flatnonzero(np.isin(photo, site.photos))
        rows = rows[site.on_ground(np.searchsorted(site.photos, photo[rows]), found[rows])]
        placed[rows] = True
        own_photo, own_found = np.searchsorted(site.photos, photo[rows]), found[rows]
        strong = own_found.score >= min_score
        retied = site.tied_by_detections(own_photo[strong], own_found[strong])
        if retied is not site:
            _note_placements(retied, photos)
        spots = Spots.of(own_photo, own_found, retied.adjusted, retied.ground)
        all_finds += finds.placed_finds(retied, spots, photos, min_score)
        disagreements.append(retied.disagreements())
    all_finds += finds.unplaced_finds(photo[~placed], found[~placed], min_score)

    distances = np.concatenate(disagreements)
    agreement_m = round(float(np.median(distances)), 2) if len(distances) else None
    return Surveyed(photos, finds.numbered(with_temperatures(all_finds, photos)), agreement_m, errors)


def _place(shots: Sequence[Prepared], photos: list[Photo], elevation: Path | None, journal: Journal) -> list[Site]:
    """Gives each of `photos` its placement or its problem."""
    sites = []
    problems: dict[int, str] = {}
    for frame, members in split_into_sites(shots):
        site, site_problems = place_site(shots, frame, members, elevation, journal)
        problems |= site_problems
        if site:
            sites.append(site)
            _note_placements(site, photos)
    if elevation and not sites and OFF_THE_MODEL in problems.values():
        raise InputError(elevation, "has no heights for the ground of these photos")
    for index, problem in problems.items():
        photos[index] = photos[index].replace(problem=problem)
    return sites


def _note_placements(site: Site, photos: list[Photo]) -> None:
    for index, placement in zip(site.photos.tolist(), coverage.placements(site), strict=True):
        if placement:
            ground_m = ground_resolution(placement.pose, placement.lens)
            photos[index] = photos[index].replace(placement=placement, ground_m=ground_m)


def _scaled(files: PairFiles, ground_m: float | None, model_ground_m: float | None) -> PairFiles:
    return replace(files, ground_m=in_steps(ground_m, model_ground_m)) if ground_m and model_ground_m else files


def _search(
    shots: Sequence[Prepared], photos: list[Photo], detector: Detector, min_score: float, journal: Journal
) -> tuple[Array, Detections, list[str]]:
    """All detections with the index of each one's photo, and the errors. Marks the photos that cannot be read."""
    searched = [index for index, photo in enumerate(photos) if photo.searched]
    units = [_scaled(shots[index].files, photos[index].ground_m, detector.spec.ground_m) for index in searched]
    parts, errors = [], []
    told_of_false_colour = False
    for index, unit, outcome in zip(searched, units, evidence.detect(units, detector, min_score, journal), strict=True):
        parts.append(finds.one_class_each(outcome.found))
        blind = sum(notice.endswith("treated as absent") for notice in outcome.notices) == len(unit.paths)
        if outcome.error or blind:
            cause = (outcome.error or "it shows nothing").removeprefix(f"{unit.path}: ")
            photos[index] = photos[index].replace(searched=False, problem=cause)
        if outcome.error:
            errors.append(outcome.error)
        for notice in () if blind else outcome.notices:
            if not (told_of_false_colour and notice.endswith(FALSE_COLOUR)):
                log.warning("%s", notice)
            told_of_false_colour |= notice.endswith(FALSE_COLOUR)
    return np.repeat(searched, [len(part) for part in parts]), Detections.concatenate(parts), errors
