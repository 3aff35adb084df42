import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.optimize import linear_sum_assignment
from support import detections, random_boxes

from duskdet.evaluation import analysis, table
from duskdet.evaluation.matching import match_boxes, match_points
from duskdet.evaluation.precision import average_precision
from duskdet.evaluation.scores import Scored
from duskdet.ops import boxes


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("v5", (0.5594, 0.2550, 1)),
        ("ramp", (0.6672, 0.6250, 0.9950)),
        ("cliff", (0.5550, 0.2450, 0.9950)),
        ("coco", (0.5545, 0.2574, 1)),
        ("all-point", (0.5556, 0.25, 1)),
    ],
)
def test_the_vectors_of_each_rule(rule, expected):
    cases = ([True, False, True], 3), ([True], 4), ([True, True], 2)
    assert [average_precision(np.array(hits), labels, rule) for hits, labels in cases] == pytest.approx(
        expected, abs=1e-4
    )


def as_coco(sets):
    rows = [
        {
            "image_id": image,
            "category_id": int(class_id),
            "bbox": [*box[:2].tolist(), *(box[2:].astype(float) - box[:2]).tolist()],
            "area": 1,
            "score": float(score),
            "iscrowd": int(not required),
        }
        for image, own in enumerate(sets)
        for box, class_id, score, required in zip(own.xyxy, own.class_id, own.score, own.required, strict=True)
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(sets))],
        "categories": [{"id": index} for index in range(4)],
        "annotations": [row | {"id": index} for index, row in enumerate(rows, 1)],
    }
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(8))
def test_coco_scores_equal_pycocotools(seed):
    random = np.random.default_rng(seed)
    labels, found = [], []
    for count in random.integers(0, 14, 25):
        truth = detections(
            random_boxes(random, count, 40), class_id=random.integers(3, size=count), ignored=random.random(count) < 0.1
        )
        near = truth[random.integers(max(count, 1), size=2 * count)]
        xyxy = np.vstack([near.xyxy + random.uniform(-1.9, 1.9, near.xyxy.shape), random_boxes(random, 4, 40)])
        labels.append(truth)
        found.append(detections(xyxy, random.random(len(xyxy)).round(2), [*near.class_id, *random.integers(4, size=4)]))
    reference = COCOeval(as_coco(labels), as_coco(found), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    summary = Scored.of(found, labels, tuple("abcd")).summary(0.5)
    assert (summary["map50_95"], summary["map50"]) == pytest.approx(reference.stats[:2], abs=1e-9)


def test_the_yolo_rules_give_no_second_choice():
    labels = detections([[0, 0, 20, 20], [4, 0, 24, 20]])
    found = detections([[0, 3, 20, 23], [0, 0, 20, 20]], [0.9, 0.8])
    assert [match_boxes(found, labels, rule)[1, [0, 9]].tolist() for rule in ("coco", "ramp", "v5")] == [
        [1, 0],
        [-1, 0],
        [-1, -1],
    ]


@pytest.mark.parametrize("seed", range(5))
def test_points_match_as_an_optimal_assignment_at_every_threshold(seed):
    random = np.random.default_rng(seed)
    found, labels = random.uniform(0, 80, (60, 2)), random.uniform(0, 80, (50, 2))
    matched = match_points(detections(boxes.around(found, 5)), detections(boxes.around(labels, 5)), 10)[:, 0]
    near = np.linalg.norm(found[:, None] - labels, axis=2) <= 10
    assert near[matched >= 0, matched[matched >= 0]].all()
    assert len(set(matched[matched >= 0])) == (matched >= 0).sum()
    for count in (10, 35, 60):
        assert (matched[:count] >= 0).sum() == near[linear_sum_assignment(near[:count], maximize=True)].sum()


def test_two_thousand_objects_are_all_scored():
    crowd = detections(boxes.around(np.stack(np.meshgrid(np.arange(50), np.arange(40)), -1).reshape(-1, 2) * 12.0, 5))
    assert Scored.of([crowd], [crowd], ("a",)).summary(0.5)["map50_95"] == 1


def test_threshold_sizes_confusion_and_interval():
    labels = detections([[0, 0, 10, 10], [20, 20, 70, 70], [100, 0, 150, 50]], class_id=[0, 0, 1])
    found = detections([[20, 20, 70, 70], [100, 0, 150, 50], [200, 0, 210, 10]], [0.9, 0.7, 0.2], [0, 0, 1])
    scored = Scored.of([found, labels], [labels, labels], ("a", "b"))
    assert 0.7 < scored.best_threshold() <= 0.9
    assert analysis.confusion(scored, 0.5) == [[3, 0, 1], [1, 1, 0], [0, 0, 0]]
    assert {name: (row["objects"], round(row["map50"], 2)) for name, row in analysis.by_size(scored, 0.5).items()} == {
        "under 16 px": (2, 0.5),
        "32 to 96 px": (4, 0.75),
    }
    assert scored.interval() == pytest.approx((Scored.of([found], [labels], ("a", "b")).map50, 1))


def test_tables_give_the_spread_and_keep_names_as_text():
    runs = [dict.fromkeys(table.SCORES, score) | {"rule": "coco"} for score in (0.5, 0.7)]
    rows = [table.row("=a_b|c", runs, parameters=1000, gflops=1, input_size=512, latency_ms=2, runtime="a")]
    assert r"| =a\_b\|c | 2 | 60.0 ± 14.1 |" in table.markdown(rows)
    assert r"=a\_b|c & 2 & 60.0 $\pm$ 14.1 &" in table.latex(rows)
    assert table.as_csv(rows).splitlines()[1].startswith("'=a_b|c,2,0.6,")
