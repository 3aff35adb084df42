"""The finds as they stand after a person's review."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from duskdet.surveying.pose import LocalFrame, locate
from duskdet.surveying.state import Box, Decision, Find, Photo, Position, Sighting, Survey

_SAME_OBJECT_M = 1
"""A drawn box this near a find of its class, which its photo has no box for, is a further sighting of it."""


def apply(survey: Survey, decisions: Sequence[Decision]) -> list[Find]:
    """The finds that belong in the results. A find's last decision gives its status and class."""
    by_find = defaultdict(list)
    for decision in decisions:
        by_find[decision.find].append(decision)
    listed = []
    for find in survey.finds:
        own = by_find.get(find.id)
        if not own and not find.weak:
            listed.append(find)
        elif own and own[-1].status == "accepted":
            for decision in own:
                find = _accepted(find, decision, survey.photos)
            listed.append(find)
    next_id = max((find.id for find in survey.finds), default=0) + 1
    for number, decision in enumerate(by_find[None], next_id):
        if decision.status == "accepted":
            _add(listed, number, decision, survey.photos[decision.photo])
    return listed


def _position(photo: Photo, box: Box) -> Position | None:
    if photo.placement is None:
        return None
    centre = np.array(box).reshape(2, 2).mean(0, keepdims=True)
    longitude, latitude = locate(photo.placement.pose, photo.placement.lens, centre)[0].round(7).tolist()
    return None if np.isnan(longitude) else (longitude, latitude)


def _accepted(find: Find, decision: Decision, photos: Sequence[Photo]) -> Find:
    changes: dict[str, object] = {"class_name": decision.class_name, "accepted": True}
    sightings = list(find.sightings)
    for index, sighting in enumerate(sightings):
        if sighting.photo == decision.photo and not np.allclose(sighting.box, decision.box, atol=0.11):
            sightings[index] = sighting.replace(box=decision.box)
            changes["sightings"] = tuple(sightings)
            before, after = (_position(photos[sighting.photo], box) for box in (sighting.box, decision.box))
            if find.position and before and after:
                shift = (np.array(after) - before) / len(sightings)
                changes["position"] = tuple((find.position + shift).round(7).tolist())
    return find.model_copy(update=changes)


def _add(listed: list[Find], number: int, decision: Decision, photo: Photo) -> None:
    sighting = Sighting(photo=decision.photo, box=decision.box, score=1, class_name=decision.class_name)
    position = _position(photo, decision.box)
    known = None if position is None else _same_object(listed, sighting, position)
    if known is None:
        error_m = photo.placement.error_m if position and photo.placement else None
        new = Find(id=number, class_name=decision.class_name, score=1, sightings=(sighting,))
        listed.append(new.replace(position=position, error_m=error_m, accepted=True))
    else:
        find = listed[known]
        sightings = (*find.sightings, sighting)
        listed[known] = find.replace(sightings=sightings, covering=max(find.covering, len(sightings)), accepted=True)


def _same_object(listed: Sequence[Find], sighting: Sighting, position: Position) -> int | None:
    candidates = [
        index for index, find in enumerate(listed) if find.position and find.class_name == sighting.class_name
    ]
    places = np.array([listed[index].position for index in candidates]).reshape(-1, 2)
    distances = np.linalg.norm(LocalFrame(*position).to_metres(places), axis=1)
    for rank in np.argsort(distances)[: np.count_nonzero(distances < _SAME_OBJECT_M)]:
        if all(other.photo != sighting.photo for other in listed[candidates[rank]].sightings):
            return candidates[rank]
    return None
