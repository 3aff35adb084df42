"""What duskdet writes, it reads back as written when asked to."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import detections, load, messages, noise, put

import duskdet
from duskdet.ops import boxes
from duskdet.results import writers
from duskdet.results.rows import Result

CLASSES = ("=a,b", "é c")
SIZE = (100, 80)
OUTPUTS = {"coco": "found.json", "csv": "found.csv", "jsonl": "found.jsonl", "yolo": "found"}


@pytest.fixture(scope="module")
def spec():
    return duskdet.load("street").spec.replace(classes=CLASSES)


def found(seed, box_type):
    random = np.random.default_rng(seed)
    centres, sides = random.uniform(25, 55, (3, 2)), random.uniform(4, 30, (3, 2))
    scores, class_ids = random.uniform(0.1, 0.9, 3), [0, 1, 1]
    if box_type != "oriented":
        half_sides = 10 if box_type == "points" else sides / 2
        return detections(boxes.around(centres, half_sides), scores, class_ids, classes=CLASSES)
    corners = boxes.corners_of_xywhr(np.column_stack([centres, sides, random.uniform(0, np.pi, 3)])).astype(np.float32)
    return detections(boxes.envelope(corners), scores, class_ids, corners=corners, classes=CLASSES)


@pytest.mark.parametrize("box_type", ["boxes", "oriented", "points"])
@pytest.mark.parametrize("format", OUTPUTS)
@settings(max_examples=4)
@given(seed=st.integers(0, 1000))
def test_every_output_reads_back(spec, format, box_type, seed):
    written = found(seed, box_type)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        put(root / "a.png", noise(0, SIZE))
        results = [Result("a", SIZE, [written], "a.png")]
        writers.write(root / OUTPUTS[format], format, results, spec.replace(box_type=box_type))
        assert "a model's output" in messages(load(root), "error")
        dataset = load(put(root / "my.yaml", f"labels: {OUTPUTS[format]}"))
    read = dataset.records[0].labels
    # YOLO has no points: it holds the square around each.
    assert (dataset.box_type, dataset.problems) == (
        "boxes" if (format, box_type) == ("yolo", "points") else box_type,
        [],
    )
    assert [dataset.classes[class_id] for class_id in read.class_id] == [CLASSES[0], CLASSES[1], CLASSES[1]]
    assert boxes.overlaps(read, written).min() > 0.99
