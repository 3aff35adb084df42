"""What release 0.1.0 wrote still opens, predicts and resumes as it did. See make_fixtures.py."""

import json
import os
import shutil
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest
from support import load, put

import duskdet
from duskdet.cli import app
from duskdet.errors import InputError
from duskdet.training.plan import Plan

FAMILIES = ["dusk", "isdg", "esm"]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("fixtures.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("file", ["model.safetensors", "model.onnx"])
@pytest.mark.parametrize("family", FAMILIES)
def test_weights_and_exports_predict_the_same_boxes(released, family, file):
    pixels, expected = np.load(released / "pair.npy"), read(released / family / "boxes.json")
    detector = duskdet.load(released / family / file, precision="float32")
    found = detector.predict(pixels[..., :3], pixels[..., 3], min_score=0.001)
    assert len(expected["score"]) > 1
    rows = np.column_stack([found.xyxy, 100 * found.score, found.class_id])
    wanted = np.column_stack([expected["xyxy"], 100 * np.array(expected["score"]), expected["class_id"]])
    # Scores that nearly tie may change places.
    assert np.mean(np.abs(wanted[:, None] - rows).max(2).min(1) < 0.05) >= 0.9


@pytest.mark.parametrize("family", FAMILIES)
def test_an_unfinished_run_resumes_to_the_same_loss(released, family, tmp_path):
    folder = shutil.copytree(released / family / "run", tmp_path / "run")
    settings = read(folder / "settings.json")
    settings["description"]["path"] = str(released / "data")
    (folder / "settings.json").write_text(json.dumps(settings))
    training, expected = (
        duskdet.train(resume=folder).metrics.training,
        read(released / family / "metrics.json")["training"],
    )
    assert training["steps"] == expected["steps"] > 1
    assert training["history"][-1]["loss"] == pytest.approx(expected["history"][-1]["loss"], rel=0.01)


def test_a_finished_run_opens_with_its_metrics(released):
    run = duskdet.train(resume=released / "esm")
    assert run.metrics == read(released / "esm/metrics.json")
    assert "mAP50" in str(run)


def test_a_rig_file_places_the_boxes_as_its_points_do(released):
    folder = released / "rig"
    images = folder / "visible.jpg", folder / "infrared.jpg"
    from_points = duskdet.register(*images, points=folder / "points.csv")
    assert from_points.homography == pytest.approx(np.array([[2, 0, 24], [0, 2, 16], [0, 0, 1]]), abs=1e-4)
    stored, expected, without = (
        duskdet.load("street", "onnxruntime").predict(*images, rig=rig, min_score=0.05).xyxy[:5]
        for rig in (folder / "rig.json", from_points, "aligned")
    )
    assert stored == pytest.approx(expected, abs=0.1) and stored != pytest.approx(without, abs=0.1)


@pytest.mark.parametrize("line", Path(__file__).with_name("commands.txt").read_text().splitlines())
def test_every_command_of_the_released_manual_is_understood(line):
    function, _, _ = app.parse_args(line.split()[1:], exit_on_error=False)
    assert function.__name__ == line.split()[1]


def test_a_released_run_notices_an_edit_but_not_a_changed_reading(released, tmp_path):
    data, folder = shutil.copytree(released / "data", tmp_path / "data"), tmp_path / "run"
    put(folder / "settings.json", (released / "dusk/run/settings.json").read_text())
    read_otherwise = Plan.read(folder).replace(fingerprint="0")
    read_otherwise.ensure_same_data(load(data), folder)
    label = put(data / "labels/train/0000D.txt", "")
    os.utime(label, (time.time() + 5,) * 2)
    with pytest.raises(InputError, match="has changed since"):
        Plan.read(folder).ensure_same_data(load(data), folder)
