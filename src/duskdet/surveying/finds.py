"""From a survey's detections to its finds."""

from collections.abc import Iterator, Sequence

import numpy as np

from duskdet.ops import boxes
from duskdet.surveying import coverage, merging
from duskdet.surveying.site import Site
from duskdet.surveying.spots import Spots, radius_90
from duskdet.surveying.state import Find, Photo, Sighting
from duskdet.types import Array, Detections

_SAME_BOX_IOU = 0.7


def one_class_each(found: Detections) -> Detections:
    """A model that cannot decide between two classes gives one box twice. The better stays."""
    found = found[np.argsort(-found.score, kind="stable")]
    found = Detections(found.xyxy, found.score, found.class_id, classes=found.classes)
    better, worse = boxes.touching(found.xyxy, found.xyxy)
    rivals = (better < worse) & (found.class_id[better] != found.class_id[worse])
    doubles = worse[rivals & (boxes.iou(found.xyxy[better], found.xyxy[worse]) > _SAME_BOX_IOU)]
    return found[np.setdiff1d(np.arange(len(found)), doubles)]


def sightings_of(photo: Array, found: Detections) -> list[Sighting]:
    rounded_boxes, scores = found.xyxy.astype(float).round(1).tolist(), found.score.astype(float).round(3).tolist()
    rows = zip(photo.tolist(), rounded_boxes, scores, found.class_id.tolist(), strict=True)
    return [
        Sighting(photo=index, box=box, score=score, class_name=found.classes[class_id])
        for index, box, score, class_id in rows
    ]


def unplaced_finds(photo: Array, found: Detections, min_score: float) -> Iterator[Find]:
    for sighting, weak in zip(sightings_of(photo, found), (found.score < min_score).tolist(), strict=True):
        yield Find(id=0, class_name=sighting.class_name, score=sighting.score, sightings=(sighting,), weak=weak)


def placed_finds(site: Site, spots: Spots, photos: Sequence[Photo], min_score: float) -> Iterator[Find]:
    if not len(spots):
        return
    group = merging.merge(spots, min_score)
    places, covariance = merging.locate_objects(spots, group)
    positions = site.frame.to_degrees(places[:, :2]).round(7).tolist()
    errors = (np.ceil(10 * np.maximum(radius_90(covariance), site.min_error_m)) / 10).tolist()
    covering = coverage.count_covering([photos[index] for index in site.photos], site.frame, places[:, :2]).tolist()
    sightings = sightings_of(site.photos[spots.photo], spots.found)
    order = np.lexsort((-spots.found.score, group))
    for index, rows in enumerate(np.split(order, np.flatnonzero(np.diff(group[order])) + 1)):
        scores = spots.found.score[rows]
        votes = np.bincount(spots.found.class_id[rows], scores**2)
        shown_in = max(covering[index], len(rows))
        # Half the score is never lost: what only one photo shows may be a person who has walked on.
        share_kept = 0.5 + 0.5 * len(rows) / shown_in
        yield Find(
            id=0,
            class_name=spots.found.classes[votes.argmax()],
            score=round(float(scores[0]) * share_kept, 3),
            sightings=tuple(sightings[row] for row in rows),
            covering=shown_in,
            position=positions[index],
            error_m=errors[index],
            weak=bool(scores[0] < min_score),
        )


def numbered(finds: Sequence[Find]) -> list[Find]:
    """Best first, and the weak ones last, so that the results are numbered without gaps."""
    ranked = sorted(finds, key=lambda find: (find.weak, -find.score))
    return [find.model_copy(update={"id": number}) for number, find in enumerate(ranked, 1)]
