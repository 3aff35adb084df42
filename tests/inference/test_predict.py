import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image
from support import (
    command,
    kill_when,
    lines,
    mosaic,
    noise,
    put,
    put_tiff,
    share_matched,
    stacked,
    through_rig,
)

import duskdet
from duskdet.datasets.scenes import scene
from duskdet.errors import InputError
from duskdet.inference import runtimes
from duskdet.inference.infer import infer
from duskdet.ops.preprocess import prepare
from duskdet.types import Pair

PAIR, LABELS = scene(1000)


def test_every_form_of_a_pair_gives_the_same_detections(detector, tmp_path):
    expected = detector.predict(PAIR.visible, PAIR.infrared)
    assert share_matched(LABELS, expected, 0.5) > 0.7
    for found in (
        detector.predict(put(tmp_path / "v.png", PAIR.visible), put(tmp_path / "i.png", PAIR.infrared)),
        detector.predict(Image.fromarray(PAIR.visible), Image.fromarray(PAIR.infrared).convert("RGB")),
        detector.predict(stacked=put_tiff(tmp_path / "s.tif", stacked(PAIR))),
        detector.predict(stacked=stacked(PAIR)),
    ):
        assert np.array_equal(found.xyxy, expected.xyxy)
    assert detector.draw(expected, PAIR.visible, PAIR.infrared).size == (768, 288)


def test_a_model_trained_on_pictures_works_on_counts_and_degrees(detector):
    night = scene(1001)[0]
    expected = detector.predict(night.visible, night.infrared)
    degrees = night.infrared * np.float32(0.08) + 4
    degrees[0, 0] = np.nan
    for infrared in (night.infrared.astype(np.uint16) * 3 + 7800, degrees):
        assert detector.predict(night.visible, infrared).xyxy == pytest.approx(expected.xyxy, abs=0.5)


@pytest.mark.parametrize("value", [0, 255])
def test_a_dead_camera_scores_as_an_absent_one_and_is_reported(detector, caplog, value):
    assert np.array_equal(
        detector.predict(PAIR.visible, np.full_like(PAIR.infrared, value)).xyxy, detector.predict(PAIR.visible).xyxy
    )
    assert np.array_equal(
        detector.predict(np.full_like(PAIR.visible, value), PAIR.infrared).xyxy,
        detector.predict(infrared=PAIR.infrared).xyxy,
    )
    assert caplog.text.count("treated as absent") == 2


def test_the_three_runtimes_agree(run, scenes):
    scores = [
        duskdet.evaluate(scenes, duskdet.load(run.path, runtime)).map50
        for runtime in ("torch", "onnxruntime", "openvino")
    ]
    assert max(scores) - min(scores) < 0.005


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_images_of_any_size(run, detector, runtime):
    other = duskdet.load(run.path, runtime)
    for size in [(1, 1), (7, 500), *((40 * step, 33) for step in range(1, 8))]:
        found = other.predict(noise(0, size), min_score=0.001)
        assert (found.xyxy >= 0).all()
        assert (found.xyxy <= np.tile(size, 2) + 1e-3).all()
    wide = mosaic(3, 1)
    assert share_matched(detector.predict(stacked=wide, min_score=0.6), other.predict(stacked=wide), 0.9) == 1


def test_tiled_and_untiled_detections_agree(detector):
    pixels = mosaic(6, 6)
    canvas, backend = (
        prepare(Pair(pixels[..., :3].copy(), pixels[..., 3].copy()), detector.spec),
        detector.engine.start(False),
    )
    whole, tiled = (infer(canvas, backend, detector.spec, detector.spec.min_score, side) for side in (9999, 512))
    assert len(whole) > 150
    assert min(share_matched(whole, tiled), share_matched(tiled, whole)) >= 0.99
    assert len(tiled) == pytest.approx(len(whole), rel=0.01)


def test_what_only_the_infrared_camera_sees_is_searched(detector, tmp_path):
    night, labels = scene(1003)
    rig = put(tmp_path / "rig.json", json.dumps({"infrared_to_visible": [[1, 0, -192], [0, 1, 0], [0, 0, 1]]}))
    found = detector.predict(night.visible[:, 192:], night.infrared, rig=rig)
    beyond = labels[labels.xyxy[:, 2] < 192].moved(shift=(-192, 0))
    assert len(beyond) >= 2
    assert share_matched(beyond, found, 0.5) >= 0.5


def test_an_unaligned_folder_is_registered_by_default(run, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data", ignore=shutil.ignore_patterns("train"))
    view, truth = through_rig(PAIR.infrared, np.random.default_rng(4))
    for path in data.glob("infrared/val/*"):
        put(path, view(cv2.imread(str(path), 0)))
    assert duskdet.evaluate(data, run.path).map50 > run.metrics.cameras["visible"]["map50"] + 0.1
    sources = ["--visible", data / "visible", "--infrared", data / "infrared"]
    assert command("register", *sources, "--out", tmp_path / "rig.json") == 0
    assert np.array(json.loads((tmp_path / "rig.json").read_text())["infrared_to_visible"])[:2] == pytest.approx(
        truth[:2], rel=0.03, abs=2
    )
    assert (tmp_path / "rig.overlay.jpg").exists()
    for name, flags in (("auto", []), ("given", ["--rig", tmp_path / "rig.json"])):
        assert command("predict", *sources, "--model", run.path, *flags, "--out", tmp_path / f"{name}.jsonl") == 0
    auto, given = (
        sum(len(row["detections"]) for row in lines(tmp_path / f"{name}.jsonl")) for name in ("auto", "given")
    )
    assert auto == pytest.approx(given, rel=0.05)


def test_unrelated_images_are_refused_and_picked_points_are_the_way_out(detector, tmp_path):
    visible, infrared = (
        put(tmp_path / "v.png", noise(0, (400, 300))),
        put(tmp_path / "i.png", noise(1, (160, 128), False)),
    )
    with pytest.raises(InputError, match="cannot be registered"):
        detector.predict(visible, infrared)
    assert command("register", "--visible", visible, "--infrared", infrared, "--out", tmp_path / "rig.json") == 1
    points = put(
        tmp_path / "points.csv", "infrared_x,infrared_y,visible_x,visible_y\n0,0,10,20\n100,0,210,20\n0,100,10,220\n"
    )
    rig = duskdet.register(visible, infrared, tmp_path / "rig.json", points)
    assert np.array(rig.infrared_to_visible) == pytest.approx(np.array([[2, 0, 10], [0, 2, 20], [0, 0, 1]]), abs=1e-6)
    with pytest.raises(InputError, match="the rig is for 400x300 and 160x128"):
        detector.predict(PAIR.visible, infrared, rig=tmp_path / "rig.json")


def test_the_real_dji_pair_needs_no_flags(real, tmp_path):
    folder = real / "cameras/dji"
    assert command("predict", "--visible", folder, "--infrared", folder, "--out", tmp_path / "a.jsonl") == 0
    (row,) = lines(tmp_path / "a.jsonl")
    assert (row["id"], row["width"], row["height"]) == ("DJI_20250101120000_0003", 5184, 3888)


def test_a_bad_file_is_named_and_the_rest_go_on(run, few_scenes, tmp_path, capsys):
    data = shutil.copytree(few_scenes, tmp_path / "data")
    cut = data / "infrared/train/0002D.jpg"
    put(cut, cut.read_bytes()[:900])
    put(data / "visible/train/0003N.jpg", b"")
    arguments = [
        "predict",
        "--visible",
        data / "visible",
        "--infrared",
        data / "infrared",
        "--model",
        run.path,
        "--out",
        tmp_path / "a.jsonl",
    ]
    assert command(*arguments, "--draw", tmp_path / "drawn") == 1
    said = capsys.readouterr().err
    assert "0002D.jpg: the image is truncated" in said
    assert "0003N.jpg: the file is empty" in said
    assert len(lines(tmp_path / "a.jsonl")) == len(list((tmp_path / "drawn").glob("*.jpg"))) == 8
    assert command(*arguments) == 1
    assert "already exists" in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {"data", "a.jsonl", "drawn"}


def test_a_killed_batch_resumes_with_no_row_lost_or_doubled(run, scenes, tmp_path, capsys):
    arguments = ["predict", "--visible", scenes / "visible", "--infrared", scenes / "infrared", "--model", run.path]
    killed = [*arguments, "--out", tmp_path / "killed.jsonl", "--draw", tmp_path / "drawn"]
    prelude = "from duskdet.inference import journal; journal._COMMIT_EVERY_S = 0"
    kill_when(lambda: len(list(tmp_path.glob("drawn/*.jpg"))) > 30, *killed, prelude=prelude)
    assert not (tmp_path / "killed.jsonl").exists()
    assert command(*killed) == 0
    assert "Resuming" in capsys.readouterr().err
    assert command(*arguments, "--out", tmp_path / "unbroken.jsonl") == 0
    assert lines(tmp_path / "killed.jsonl") == lines(tmp_path / "unbroken.jsonl")
    streamed = dict(duskdet.stream(scenes / "visible", scenes / "infrared", model=run.path))
    assert {row["id"]: len(row["detections"]) for row in lines(tmp_path / "killed.jsonl")} == {
        id: len(found) for id, found in streamed.items()
    }


def test_predict_imports_neither_torch_nor_telemetry_and_opens_no_socket(few_scenes, tmp_path):
    script = (
        "import sys; opened = []; sys.addaudithook(lambda event, _: event.startswith('socket.') and "
        "opened.append(event))\n"
        "from duskdet import cli; assert cli.run(sys.argv[1:]) == 0\n"
        "print(opened, [name for name in sys.modules if name == 'torch' or 'telemetry' in name])"
    )
    arguments = ["predict", "--visible", few_scenes / "visible/val/0008D.jpg", "--out", tmp_path / "a.jsonl"]
    assert subprocess.check_output([sys.executable, "-c", script, *arguments], text=True) == "[] []\n"


def test_a_backend_makes_its_first_call_alone():
    running, crowds = [], []

    def backend(images):
        running.append(1)
        time.sleep(0.05)
        crowds.append(len(running))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(runtimes._first_call_alone(backend), range(4)))
    assert (crowds[0], len(crowds)) == (1, 4)


def test_a_processor_held_to_avx2_predicts_in_float32(run, scenes):
    pair = next((scenes / "visible/val").iterdir())
    model = run.path / "model.onnx"
    code = f"import duskdet; d = duskdet.load({str(model)!r}); d.predict({str(pair)!r}); print(d.precision)"
    capped = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=capped, text=True).strip() == "float32"


def test_a_compiled_model_is_reused_unless_it_is_damaged(scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    images = scenes / "visible/val/0100D.jpg", scenes / "infrared/val/0100D.jpg"

    def scores():
        return duskdet.load("street", device="cpu").predict(*images, min_score=0.05).score.tolist()

    expected = scores()
    (stored,) = (tmp_path / "duskdet/compiled").iterdir()
    whole, written = stored.read_bytes(), stored.stat().st_mtime_ns
    assert expected and scores() == expected and stored.stat().st_mtime_ns == written
    middle = len(whole) // 2
    stored.write_bytes(whole[:middle] + bytes(20_000) + whole[middle + 20_000 :])
    assert scores() == expected and bytes(20_000) not in stored.read_bytes()
