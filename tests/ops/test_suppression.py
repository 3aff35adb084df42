from dataclasses import replace

import numpy as np
import pytest
from support import detections, random_boxes

from duskdet.ops import boxes, tiling
from duskdet.ops.suppression import gis_factor, suppress
from duskdet.spec import Suppression
from duskdet.types import Detections

GIS = Suppression(method="gis")


@pytest.mark.parametrize(
    ("box", "ciou", "factor"),
    [
        ((0, 0, 20, 20), 1, 0.1353),
        ((2, 0, 22, 20), 0.8137, 0.2660),
        ((0, 0, 20, 10), 0.4655, 0.6483),
        ((10, 0, 30, 20), 0.2564, 0.8768),
        ((400, 400, 420, 420), -0.9070, 1),
    ],
)
def test_gis_vectors(box, ciou, factor):
    measured = boxes.ciou(np.array([0, 0, 20, 20.0]), np.array(box, float))
    assert (measured, gis_factor(measured, GIS)) == pytest.approx((ciou, factor), abs=1e-4)


def one_at_a_time(found, factor_of, floor):
    score, kept = dict(enumerate(found.score.tolist())), []
    while score:
        best = max(score, key=score.get)
        kept.append(score.pop(best))
        for other in score:
            if found.class_id[other] == found.class_id[best]:
                score[other] *= factor_of(found.xyxy[best], found.xyxy[other])
        score = {index: value for index, value in score.items() if value >= floor}
    return kept


@pytest.mark.parametrize("seed", range(5))
def test_every_method_equals_the_sequential_definition(seed):
    random = np.random.default_rng(seed)
    found = detections(random_boxes(random, 90, 50), random.uniform(0.1, 1, 90), random.integers(2, size=90))
    hard = one_at_a_time(found, lambda a, b: float(boxes.iou(a, b) <= 0.5), 0.1)
    assert suppress(found, Suppression(), 0.1).score == pytest.approx(hard)
    assert suppress(replace(found, corners=boxes.corners_of(found)), Suppression(), 0.1).score == pytest.approx(hard)
    soft = one_at_a_time(found, lambda a, b: gis_factor(boxes.ciou(a, b), GIS), 0.1)
    assert suppress(found, GIS, 0.1).score == pytest.approx(soft, abs=1e-5)


@pytest.mark.parametrize("iou", [0, 0.1, 0.5, 0.7])
@pytest.mark.parametrize("largest", [6, 40, 400])
def test_many_boxes_give_the_same_in_groups_as_all_at_once(monkeypatch, iou, largest):
    random = np.random.default_rng(largest)
    centres = random.uniform(-50, 900, (300, 2)).repeat(5, 0) + random.normal(0, 1.5, (1500, 2))
    halves = np.exp(random.uniform(0, np.log(largest), (300, 2))).repeat(5, 0) * random.uniform(0.4, 0.6, (1500, 2))
    found = detections(
        boxes.around(centres, halves), random.uniform(0.1, 1, 1500).round(2), random.integers(2, size=1500)
    )
    in_groups = suppress(found, Suppression(iou=iou), 0.1)
    monkeypatch.setattr("duskdet.ops.suppression._GROUP", 1500)
    assert np.array_equal(in_groups.xyxy, suppress(found, Suppression(iou=iou), 0.1).xyxy)
    assert len(in_groups) < 1500


def test_merging_takes_the_mean_weighted_by_score():
    merged = suppress(detections([[0, 0, 20, 20], [3, 0, 23, 20]], [0.8, 0.4]), Suppression(method="merge"), 0.1)
    assert merged.xyxy == pytest.approx(np.array([[1, 0, 21, 20]]))


def test_a_small_object_on_a_large_one_keeps_its_box():
    assert len(suppress(detections([[0, 0, 100, 100], [40, 40, 50, 50]], [0.9, 0.8]), Suppression(), 0.1)) == 2


@pytest.mark.parametrize("size", [(1000, 700), (257, 256), (100, 900), (641, 449)])
def test_each_object_has_one_box_however_the_tiles_fall(size):
    random = np.random.default_rng(1)
    centres = np.stack(np.meshgrid(*(np.arange(14, side - 14, 30.0) for side in size)), -1).reshape(-1, 2)

    def seen_by(tile):
        own = centres[boxes.inside(centres, tile.window)] - tile.window[:2]
        return tile, detections(boxes.around(own + random.uniform(-1, 1, own.shape), 10))

    joined = Detections.concatenate(list(tiling.stitch(map(seen_by, tiling.tiles(size, 256, 32)))))
    assert (np.abs(joined.centres[:, None] - centres).max(2) < 2).sum(0).tolist() == [1] * len(centres)
