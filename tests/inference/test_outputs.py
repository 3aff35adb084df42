"""`predict` with the bundled models: its options, its outputs, and what is kept when it is cut short."""

import json
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
from support import COMMAND, UTM, command, lines, load, messages, mosaic, pretend_a_gpu, put, put_tiff

import duskdet
from duskdet.errors import DuskdetError, UsageError
from duskdet.inference.batch import Task
from duskdet.io import files

LOW = 0.02
"""A score at which a model for streets finds something of every class in drawn scenes."""


@pytest.fixture(scope="module")
def street():
    return duskdet.load("street", "onnxruntime")


@pytest.fixture
def predict(street, few_scenes):
    def run(out, data=few_scenes, **options):
        return duskdet.predict(data / "visible", data / "infrared", model=street, out=out, min_score=LOW, **options)

    return run


def test_only_the_classes_asked_for_are_kept(predict, few_scenes, tmp_path):
    predict(tmp_path / "all.jsonl")
    predict(tmp_path / "some.jsonl", classes=["Person"])
    everything, some = ([row["detections"] for row in lines(tmp_path / f"{name}.jsonl")] for name in ("all", "some"))
    assert some == [[found for found in row if found["class"] == "person"] for row in everything] != everything
    assert any(some)
    with pytest.raises(UsageError, match="no class 'dog'; its classes are 'person'"):
        predict(tmp_path / "a.jsonl", classes=["car", "dog"])
    source = few_scenes / "visible/val"
    assert command("predict", "--visible", source, "--classes", "car", "person", "--out", tmp_path / "b.csv") == 0


def test_pixel_scale_enlarges_what_the_network_sees(few_scenes, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(
        duskdet.Detector, "infer", lambda _, canvas, *__: seen.append(canvas.pixels.shape) or duskdet.Detections.empty()
    )
    image = few_scenes / "visible/val/0008D.jpg"
    for scale in (1, 2):
        assert command("predict", "--visible", image, "--pixel-scale", scale, "--out", tmp_path / f"{scale}.csv") == 0
    assert seen[1] == (2 * seen[0][0], 2 * seen[0][1], 4)


@pytest.mark.parametrize(("out", "draw"), [("y", "y/pictures"), ("y", "y"), ("y/labels", "y")])
def test_labels_and_pictures_may_share_a_folder_even_after_an_interruption(predict, tmp_path, monkeypatch, out, draw):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("duskdet.results.formats.yolo.yolo_lines", interrupt)
        predict(tmp_path / out, format="yolo", draw=tmp_path / draw)
    monkeypatch.setattr(Task, "run", None)
    predict(tmp_path / out, format="yolo", draw=tmp_path / draw)
    assert len(list((tmp_path / out).glob("*/*.txt"))) == len(list((tmp_path / draw).glob("*.jpg"))) == 10
    assert not list(tmp_path.rglob("*.partial")) + list(tmp_path.rglob(".duskdet-*"))


def test_outputs_are_refused_before_any_work(predict, tmp_path, monkeypatch):
    monkeypatch.setattr(Task, "run", None)
    put(tmp_path / "a.dbf", "mine")
    with pytest.raises(DuskdetError, match=r"a\.dbf: already exists"):
        predict(tmp_path / "a.shp")
    with files.claim(tmp_path / "a.csv"), pytest.raises(DuskdetError, match="being written by another"):
        predict(tmp_path / "a.csv")
    with pytest.raises(DuskdetError, match="is not georeferenced"):
        predict(tmp_path / "a.kml")
    assert [path.name for path in tmp_path.iterdir()] == ["a.dbf"]


@pytest.mark.parametrize("name", ["found.json", "found.csv", "found.jsonl", "found.geojson", "found.gpkg", "found"])
def test_predictions_are_labels_only_when_asked_for(street, tmp_path, name):
    site = put_tiff(tmp_path / "site.tif", mosaic(1, 1), **UTM)
    format = "yolo" if name == "found" else None
    duskdet.predict(stacked=site, model=street, out=tmp_path / name, format=format, min_score=0.1)
    assert not any(len(record.labels) for record in load(tmp_path).records)
    assert name in messages(load(tmp_path), "error")
    put(tmp_path / "duskdet.yaml", f"labels: {name}")
    dataset, found = load(tmp_path), street.predict(stacked=site, min_score=0.1)
    labels = dataset.records[0].labels
    assert len(found) > 1
    assert labels.xyxy == pytest.approx(found.xyxy, abs=0.02)
    assert [dataset.classes[index] for index in labels.class_id] == [street.classes[index] for index in found.class_id]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals and a limit on the size of files")
@pytest.mark.parametrize("how", ["SIGTERM", "SIGINT", "a full disk"])
def test_finished_work_is_kept(few_scenes, tmp_path, capsys, how):
    for index in range(150):
        put(tmp_path / f"images/{index}.jpg", (few_scenes / "visible/val/0008D.jpg").read_bytes())
    out = tmp_path / "a.jsonl"
    arguments = ["predict", "--visible", tmp_path / "images", "--runtime", "onnxruntime", "--min-score", "0.01"]
    arguments += ["--out", out, "--draw", tmp_path / "drawn"]
    if how == "a full disk":
        limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))"
        commit = "from duskdet.inference import journal; journal._COMMIT_EVERY_S = 0"
        start = [sys.executable, "-B", "-c", f"{limit}; {commit}; from duskdet.cli import main; main()"]
    else:
        start = COMMAND
    # A test run in the background ignores Ctrl-C, and its children would too.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([*start, *arguments], stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        if how != "a full disk":
            while len(list(tmp_path.glob("drawn/[0-9]*.jpg"))) < 40 and process.poll() is None:
                time.sleep(0.002)
            process.send_signal(getattr(signal, how))
        said = process.stderr.read()
    assert process.returncode == (1 if how == "a full disk" else 130), said
    assert "a.jsonl" in said
    assert "Traceback" not in said
    assert not out.exists()
    assert command(*arguments) == 0
    assert int(capsys.readouterr().err.partition("Resuming: ")[2].split()[0]) > 0
    rows = lines(out)
    assert [row["id"] for row in rows] == [str(index) for index in range(150)]
    assert all(row["detections"] == rows[0]["detections"] != [] for row in rows)


def test_pictures_that_were_removed_are_drawn_again(predict, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space left on device: .*a\.jsonl"):
        patch.setattr("duskdet.results.formats.jsonl.write_line", full)
        predict(tmp_path / "a.jsonl", draw=tmp_path / "drawn")
    shutil.rmtree(tmp_path / "drawn")
    predict(tmp_path / "a.jsonl", draw=tmp_path / "drawn")
    assert len(list(tmp_path.glob("drawn/*.jpg"))) == 10


def test_a_file_that_vanishes_midway_is_named_and_the_rest_go_on(predict, few_scenes, tmp_path, monkeypatch):
    data, run = shutil.copytree(few_scenes, tmp_path / "data"), Task.run
    victim = data / "infrared/val/0008D.jpg"
    monkeypatch.setattr(Task, "run", lambda *arguments: victim.unlink(missing_ok=True) or run(*arguments))
    done = predict(tmp_path / "a.json", data)
    assert [error.startswith(str(victim)) for error in done.errors] == [True]
    assert len(json.loads(done.out.read_text())["images"]) == done.pairs == 9


def test_cluster_workers_choose_their_own_runtime(tmp_path, monkeypatch):
    from duskdet.cluster import PackedModel

    with monkeypatch.context() as patch:
        pretend_a_gpu(patch)
        on_the_host = duskdet.load("street")
    assert on_the_host.runtime == "torch"
    on_a_worker = PackedModel.of(on_the_host).unpack(tmp_path)
    assert (on_a_worker.runtime, on_a_worker.precision) == (duskdet.load("street").runtime, "int8")
    assert PackedModel.of(duskdet.load("street", "onnxruntime")).unpack(tmp_path).runtime == "onnxruntime"
