import numpy as np
import pytest

from duskdet.surveying.finds import one_class_each
from duskdet.surveying.merging import locate_objects, merge
from duskdet.surveying.spots import Spots
from duskdet.surveying.views import Lines
from duskdet.types import Detections


def spots_of(*sightings, pose_error_m=0.05):
    """Each is a photo, the object's east and height, a class and a score. The photos are 6 m apart, 30 m up."""
    photo, east, height, class_id, score = np.array(sightings, float).T
    photo, count = photo.astype(int), len(sightings)
    origin = np.column_stack([6.0 * photo, np.zeros(count), np.full(count, 30)])
    slope = np.column_stack([(east - origin[:, 0]) / (30 - height), np.zeros(count)])
    found = Detections(np.zeros((count, 4)), score, class_id.astype(int))
    shifts = np.random.default_rng(0).normal(0, pose_error_m, (photo.max() + 1, 32, 2))[photo]
    level, height_sd, size_m, error_m = (np.full(count, value) for value in (0.0, 0.5, 0.6, 0.12))
    return Spots(photo, found, Lines(origin, slope), level, height_sd, size_m, error_m, shifts)


def groups(spots):
    group = merge(spots, 0.5)
    return sorted(np.flatnonzero(group == number).tolist() for number in set(group))


def test_two_objects_of_one_photo_never_merge():
    spots = spots_of((0, 5, 0, 0, 0.9), (0, 5.2, 0, 0, 0.9), (1, 5.02, 0, 0, 0.9), (1, 5.19, 0, 0, 0.9))
    assert groups(spots) == [[0, 2], [1, 3]]


def test_the_distance_that_merges_follows_the_photos_errors():
    apart = (0, 5, 0, 0, 0.9), (1, 7.5, 0, 0, 0.9)
    assert groups(spots_of(*apart)) == [[0], [1]]
    assert groups(spots_of(*apart, pose_error_m=2)) == [[0, 1]]


def test_weak_sightings_and_other_classes_join_their_object():
    assert groups(spots_of((0, 5, 0, 0, 0.9), (1, 5, 0, 1, 0.8), (2, 5, 0, 0, 0.2))) == [[0, 1, 2]]


def test_one_box_in_two_classes_is_one_object_but_a_rider_and_a_bicycle_are_two():
    xyxy = np.array([[0, 0, 40, 20], [1, 0, 40, 21], [60, 0, 70, 20], [60, 10, 70, 30]], np.float32)
    kept = one_class_each(Detections(xyxy, np.array([0.5, 0.9, 0.8, 0.7]), np.array([1, 3, 0, 2])))
    assert kept.class_id.tolist() == [3, 0, 2]


def test_something_on_a_mast_is_one_find_at_the_masts_foot():
    spots = spots_of(*((photo, 16, 7, 0, 0.9) for photo in range(3)))
    assert groups(spots) == [[0, 1, 2]]
    assert locate_objects(spots, np.zeros(3, int))[0][0] == pytest.approx([16, 0, 7], abs=0.15)


def test_a_hovering_drone_gives_one_find():
    spots = spots_of(*((photo, 5, 0, 0, 0.9) for photo in range(300)))
    spots.lines.origin[:, 0], spots.lines.slope[:, 0] = np.random.default_rng(0).normal(0, 0.1, 300), 0.2
    assert len(groups(spots)) == 1
