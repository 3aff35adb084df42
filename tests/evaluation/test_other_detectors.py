"""`evaluate --detections`, the miss rate, and how classes and ignored regions enter a score."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from support import command, detections, load, put, put_pairs, random_boxes

import duskdet
from duskdet.errors import InputError, UsageError
from duskdet.evaluation.assessment import assess
from duskdet.evaluation.scores import Scored
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.models.families import preset_spec

BOX, ELSEWHERE = [10, 10, 30, 50], [60, 20, 80, 60]


@pytest.fixture
def data(tmp_path):
    """Two pairs, each with one of 'People' at BOX."""
    images = [{"id": 7, "file_name": "a.png"}, {"id": 9, "file_name": "b.png"}]
    labels = [{"id": id, "image_id": id, "category_id": 4, "bbox": [10, 10, 20, 40]} for id in (7, 9)]
    document = {"images": images, "annotations": labels, "categories": [{"id": 4, "name": "People"}]}
    put(tmp_path / "data/labels.json", json.dumps(document))
    return put_pairs(tmp_path / "data")


@pytest.mark.parametrize("name", ["found.jsonl", "found.json"])
def test_a_results_file_scores_like_the_model_that_wrote_it(detector, scenes, tmp_path, capsys, name):
    duskdet.predict(
        scenes / "visible/val", scenes / "infrared/val", model=detector, min_score=0.03, out=tmp_path / name
    )
    assert command("evaluate", scenes, "--detections", tmp_path / name, "--json", "--report", tmp_path / "a.html") == 0
    scored, expected = json.loads(capsys.readouterr().out), duskdet.evaluate(scenes, detector)
    for key in ("map50", "map50_95", "miss_rate", "pairs"):
        assert scored[key] == pytest.approx(expected[key], abs=2e-3)
    assert name in (tmp_path / "a.html").read_text()


def test_a_bare_coco_list_takes_its_ids_from_the_labels(data, tmp_path):
    put(
        tmp_path / "found.json", json.dumps([{"image_id": 9, "category_id": 4, "bbox": [10, 10, 20, 40], "score": 0.8}])
    )
    result = duskdet.evaluate(data, detections=tmp_path / "found.json")
    assert (result.precision, result.recall, result.miss_rate) == (1, 0.5, pytest.approx(0.5))
    put(tmp_path / "other.json", json.dumps([{"image_id": 1, "category_id": 4, "bbox": [1, 1, 2, 4], "score": 0.8}]))
    with pytest.raises(InputError, match="no COCO label file of the data has its image and category ids"):
        duskdet.evaluate(data, detections=tmp_path / "other.json")


def test_synonyms_match_and_unlabelled_classes_are_left_out(data):
    found = detections([BOX, ELSEWHERE], [0.8, 0.9], [1, 0], classes=("car", "person"))
    result = duskdet.evaluate(data, detections={"a": found, "b": found})
    assert (result.map50, result.precision, list(result.per_class)) == (1, 1, ["person"])
    assert "'People' in the data is scored as the model's 'person'" in str(result)
    assert "no labels for car" in str(result)


def test_pairs_without_detections_count_as_missed_and_strangers_are_named(data):
    result = duskdet.evaluate(data, detections={"a": detections([BOX], [0.8]), "z": detections([BOX])})
    assert result.recall == 0.5
    assert "such as 'z'" in str(result)
    assert "1 of the 2 pairs are not among the detections" in str(result)


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        ({"z": detections([BOX])}, "names none of the pairs"),
        ({"a": detections([BOX], [80])}, "between 0 and 1"),
        ({"a": detections([BOX], class_id=[3])}, "not among the 1 classes"),
    ],
)
def test_detections_that_do_not_fit_the_data_are_refused(data, found, cause):
    with pytest.raises(InputError, match=cause):
        duskdet.evaluate(data, detections=found)


@pytest.mark.parametrize("options", [{"protocol": "llvip"}, {"rule": "voc"}, {"detections": {}}])
def test_mistyped_options_are_errors(data, options):
    with pytest.raises(UsageError):
        duskdet.evaluate(data, "street", **options)


def test_results_check_their_keys_and_values(data):
    result = duskdet.evaluate(data, detections={"a": detections([BOX])})
    assert json.loads(json.dumps(result)) == result
    for change in ({"mpa50": 1}, {"map50": 71.5}, {"rule": "voc"}):
        with pytest.raises(ValueError, match=next(iter(change))):
            type(result)(**result | change)
    with pytest.raises(ValueError, match=r"score must have the shape \(1,\)"):
        detections([BOX], [0.5, 0.5])
    with pytest.raises(ValueError, match="pixel_scael"):
        preset_spec("dusk-n", ("a",)).replace(pixel_scael=2)


def test_a_false_alarm_in_an_ignored_region_of_any_class_does_not_count():
    found, labels = detections([BOX, ELSEWHERE], [0.5, 0.9]), detections([BOX])
    halves = np.array([[50, 0, 100, 40], [50, 40, 100, 80]], np.float32)
    assert Scored.of([found], [labels], ("a",)).map50 == pytest.approx(0.5)
    assert Scored.of([found], [labels], ("a",), ignored_regions=[halves]).map50 == 1


def caltech_miss_rate(images):
    """Dollar's procedure in plain loops. Each image is (scored boxes, wanted boxes, ignored boxes)."""

    def area(box):
        return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)

    def shared(a, b):
        return area([max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])])

    verdicts = []
    for found, wanted, ignored in images:
        free = list(wanted)
        for score, box in sorted(found, reverse=True):
            iou, best = max(
                ((shared(box, one) / (area(box) + area(one) - shared(box, one)), one) for one in free),
                default=(0, None),
            )
            if iou >= 0.5:
                free.remove(best)
                verdicts.append((score, True))
            elif not any(shared(box, one) / area(box) >= 0.5 for one in ignored):
                verdicts.append((score, False))
    objects, logs = sum(len(wanted) for _, wanted, _ in images), []
    for step in range(9):
        hits = alarms = 0
        for _, hit in sorted(verdicts, reverse=True):
            alarms += not hit
            if alarms / len(images) > 10 ** (step / 4 - 2):
                break
            hits += hit
        logs.append(math.log(max(1 - hits / objects, 1e-10)))
    return math.exp(sum(logs) / 9)


@pytest.mark.parametrize("seed", range(4))
def test_the_miss_rates_equal_an_independent_calculation(data, seed):
    random, dataset = np.random.default_rng(seed), load(data)
    records, found, everyone, reasonable = [], [], [], []
    for count in random.integers(0, 5, 150):
        truth = random_boxes(random, count, 200) * np.float32(2.5) - 20
        occlusion = random.integers(0, 3, count)
        labels = detections(truth, occlusion=occlusion)
        records.append(replace(dataset.records[0], size=(640, 512), labels=labels))
        xyxy = np.vstack([truth + random.uniform(-5, 5, truth.shape), 2.5 * random_boxes(random, 2, 200)])
        found.append(detections(xyxy, np.append(random.uniform(0.3, 1, count), random.uniform(0, 0.7, 2))))
        scored = list(zip(found[-1].score.tolist(), found[-1].xyxy.tolist(), strict=True))
        kept = [
            box[3] - box[1] >= 55 and hidden < 2 and min(box[:2]) >= 5 and box[2] <= 635 and box[3] <= 507
            for box, hidden in zip(truth, occlusion, strict=True)
        ]
        everyone.append((scored, truth.tolist(), []))
        reasonable.append((scored, truth[kept].tolist(), truth[np.logical_not(kept)].tolist()))
    metrics = assess(preset_spec("dusk-n", ("person",)), ValidationSet(dataset, records), found, "all", False).metrics
    assert 0.1 < metrics.miss_rate == pytest.approx(caltech_miss_rate(everyone))
    assert metrics.miss_rate != metrics.miss_rate_reasonable == pytest.approx(caltech_miss_rate(reasonable))
