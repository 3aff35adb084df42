"""A survey as the source of a review, and the review as changes to the survey."""

import numpy as np

from duskdet.reviewing.items import Item, Photo, Source, classes_to_keep
from duskdet.reviewing.queues import usefulness_of_find
from duskdet.reviewing.review import Review
from duskdet.surveying import state
from duskdet.types import Detections, Record


def source_of(survey: state.Survey, name: str) -> Source:
    """Its photos are those that were searched."""
    searched = _searched(survey)
    positions = {index: position for position, index in enumerate(searched)}
    items = [
        Item(
            origin="find",
            class_name=find.class_name,
            sightings={positions[sighting.photo]: sighting.box for sighting in find.sightings},
            score=find.score,
            usefulness=usefulness_of_find(_best_score(find), survey.min_score, len(find.sightings)),
            reason=_description(find),
            find_id=find.id,
        )
        for find in survey.finds
    ]
    photos = [_photo(survey.photos[index]) for index in searched]
    classes = classes_to_keep(survey.model, survey.classes)
    return Source(name, photos, items, classes, "boxes", 0, _pixel_settings(survey), survey.model)


def decisions_of(review: Review, survey: state.Survey) -> list[state.Decision]:
    """All that stand: one for each box that was decided on or moved."""
    searched = _searched(survey)
    decided_in = dict.fromkeys((step.item, step.photo) for step in review.steps)
    decisions = []
    for index, photo in decided_in:
        if index is None or photo is None:
            continue
        item = review.items[index]
        if item.find_id is not None or item.status == "accepted":
            decision = {
                "find": item.find_id,
                "status": item.status,
                "class_name": item.class_name,
                "photo": searched[photo],
                "box": item.sightings[photo],
            }
            decisions.append(state.Decision.model_validate(decision))
    return decisions


def _searched(survey: state.Survey) -> list[int]:
    return [index for index, photo in enumerate(survey.photos) if photo.searched]


def _pixel_settings(survey: state.Survey) -> dict[str, object]:
    """How the thermal pictures were read, where that is the same for all. A few reviewed ones might not tell."""
    thermal = [photo for photo in survey.photos if photo.searched and photo.infrared]
    used = {key: {getattr(photo, key) for photo in thermal} for key in ("palette", "polarity")}
    return {key: values.pop() for key, values in used.items() if len(values) == 1 and None not in values}


def _best_score(find: state.Find) -> float:
    return max(sighting.score for sighting in find.sightings)


def _description(find: state.Find) -> str:
    parts = [f"Find {find.id}, seen in {len(find.sightings)} of the {find.covering} photos of its place."]
    if find.position:
        longitude, latitude = find.position
        parts.append(f"At {latitude:.6f}, {longitude:.6f}.")
    if find.temperature_c is not None:
        parts.append(f"Up to {find.temperature_c:.1f} °C.")
    if find.weak:
        parts.append("Below the threshold: listed only if accepted.")
    return " ".join(parts)


def _photo(photo: state.Photo) -> Photo:
    record = Record(photo.searched_files, photo.size, Detections.empty(), ground_m=photo.ground_m)
    if photo.reference == "infrared" and photo.visible and photo.infrared_to_visible:
        visible_to_infrared = np.linalg.inv(np.array(photo.infrared_to_visible))
        return Photo(record, shown_visible=(photo.file_of("visible"), visible_to_infrared))
    return Photo(record)
