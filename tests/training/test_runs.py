import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import UTM, command, kill_when, lines, put, put_tiff

import duskdet
from duskdet.datasets import leaks
from duskdet.datasets.dataset import open_dataset
from duskdet.datasets.description import describe
from duskdet.errors import InputError, UsageError
from duskdet.io import files
from duskdet.io.maps import Georeference
from duskdet.models import devices
from duskdet.models.families import preset_spec
from duskdet.models.weights import build, start_from
from duskdet.ops import boxes
from duskdet.results.formats.yolo import yolo_lines
from duskdet.settings import TrainSettings
from duskdet.training import planning
from duskdet.training.planning import make_plan
from duskdet.types import Detections

SAVE_OFTEN = "from duskdet.training import loop; loop.CHECKPOINT_EVERY_S = 0.05"


def same_weights(first, second):
    a, b = (load_file(folder / "model.safetensors") for folder in (first, second))
    return all(torch.equal(a[name], b[name]) for name in a)


def test_a_run_learns_and_ends_with_all_its_files(run):
    assert run.metrics.map50 > 0.85
    assert {path.name for path in run.path.glob("[!.]*")} - {"model.int8.onnx"} == {
        "model.safetensors",
        "model.onnx",
        "metrics.json",
        "report.html",
        "settings.json",
    }
    cameras = run.metrics.cameras
    assert cameras["both"]["map50"] > max(cameras["visible"]["map50"], cameras["infrared"]["map50"])


def test_train_and_evaluate_print_the_same_score(run, scenes, capsys):
    assert command("evaluate", scenes, "--model", run.path, "--json", "--in-depth") == 0
    again = json.loads(capsys.readouterr().out)
    assert again == {key: run.metrics[key] for key in again}
    assert duskdet.evaluate(scenes, run, only="infrared").map50 == run.metrics.cameras["infrared"]["map50"]


def test_scoring_on_training_images_is_reported(run, scenes):
    assert run.metrics.doubts == []
    assert "trained on 100 of these 140 pairs" in str(duskdet.evaluate(scenes, run.path, split="all"))


@pytest.mark.parametrize(
    "options",
    [{"epochs": 40}, {"epochs": 4, "model": "isdg-net", "recipe": "paper", "image_size": 64, "batch_size": 2}],
    ids=["fast", "paper"],
)
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(few_scenes, tmp_path, options):
    flags = [word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)]
    checkpoint = tmp_path / "killed/checkpoint.safetensors"
    kill_when(checkpoint.exists, "train", few_scenes, *flags, "--out", checkpoint.parent, prelude=SAVE_OFTEN)
    assert not (checkpoint.parent / "model.safetensors").exists()
    duskdet.train(resume=checkpoint.parent)
    duskdet.train(few_scenes, out=tmp_path / "unbroken", **options)
    assert same_weights(tmp_path / "unbroken", checkpoint.parent)


def test_seeds_matter_and_nothing_is_overwritten(few_scenes, tmp_path):
    for seed in (0, 1):
        duskdet.train(few_scenes, epochs=1, seed=seed, tensorboard=True, out=tmp_path / str(seed))
    with pytest.raises(InputError, match="already exists"):
        duskdet.train(few_scenes, epochs=1, out=tmp_path / "1")
    assert not same_weights(tmp_path / "0", tmp_path / "1")
    assert b"map50" in next((tmp_path / "0/tensorboard").iterdir()).read_bytes()


def test_a_full_disk_leaves_the_last_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    files.write(tmp_path / "checkpoint", "whole")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        files.write(tmp_path / "checkpoint", "half")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_ctrl_c_is_resumable_unless_the_data_changed(few_scenes, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    data = shutil.copytree(few_scenes, tmp_path / "data")
    monkeypatch.setattr("duskdet.training.loop._seed_dropout", interrupt)
    assert command("train", data, "--epochs", 1, "--out", tmp_path / "run") == 130
    monkeypatch.undo()
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    assert duskdet.train(resume=tmp_path / "copy").metrics.training["steps"] > 0
    put(data / "labels/train/0000D.txt", "")
    with pytest.raises(InputError, match="has changed since"):
        duskdet.train(resume=tmp_path / "run")


def test_settings_come_from_a_file_then_flags_and_unknown_keys_are_errors(few_scenes, tmp_path):
    put(tmp_path / "my.yaml", "minutes: 50\nseed: 3\ncrop: 64")
    assert (
        command("train", few_scenes, "--settings", tmp_path / "my.yaml", "--epochs", 1, "--out", tmp_path / "run") == 0
    )
    saved = json.loads((tmp_path / "run/settings.json").read_text())["settings"]
    assert (saved["minutes"], saved["epochs"], saved["seed"], saved["crop"]) == (None, 1, 3, 64)
    with pytest.raises(UsageError, match="minuets: unknown key"):
        duskdet.train(few_scenes, minuets=1)


def test_one_camera_alone_trains_and_predicts(few_scenes, tmp_path):
    data = shutil.copytree(few_scenes, tmp_path / "data", ignore=shutil.ignore_patterns("visible"))
    detector = duskdet.train(data, minutes=0.01, out=tmp_path / "run").load()
    assert detector.spec.cameras == ("infrared",)
    assert len(detector.predict(infrared=data / "infrared/val/0008D.jpg", min_score=0.001))
    with pytest.raises(InputError, match="trained on infrared images alone"):
        detector.predict(few_scenes / "visible/val/0008D.jpg")


def test_fine_tuning_starts_from_the_weights(run, scenes, tmp_path):
    assert duskdet.train(scenes, model=run.path, epochs=1, out=tmp_path / "run").metrics.map50 > 0.7
    assert json.loads((tmp_path / "run/settings.json").read_text())["start"] == str(run.path.resolve())


def planned(data, **settings):
    description = describe(data)
    dataset = open_dataset(description)
    return make_plan(data, description, dataset, TrainSettings(**settings))


def test_dusk_n_starts_from_a_bundled_model_unless_told_not_to(few_scenes):
    assert Path(planned(few_scenes).start).name == Path(planned(few_scenes, view="above").start).name == "base"
    assert planned(few_scenes, scratch=True).start is None
    assert planned(few_scenes, model="dusk-s").start is None
    with pytest.raises(UsageError, match="--scratch needs a preset"):
        planned(few_scenes, model="street", scratch=True)


def test_a_base_that_has_seen_the_validation_images_is_no_start(real, tmp_path, monkeypatch):
    """Not even if the files were saved anew. `street` stands in for the base, as its images are at hand."""
    monkeypatch.setattr(planning, "BASE", "street")
    for name, sources in {"seen": ("val", "train"), "unseen": ("train", "val")}.items():
        for split, source in zip(("train", "val"), sources, strict=True):
            for path in sorted((real / "msrs/visible" / source).iterdir())[:6]:
                put(tmp_path / name / f"visible/{split}/{path.stem}.png", cv2.imread(str(path))[..., ::-1])
                put(tmp_path / name / f"labels/{split}/{path.stem}.txt", "0 0.5 0.5 0.1 0.2")
    assert planned(tmp_path / "seen").start is None
    assert Path(planned(tmp_path / "unseen").start).name == "street"


def test_the_base_has_seen_none_of_the_data_that_is_for_testing_only(real):
    base = planning.stored_spec("base")
    assert len(base.trained_on.split()) > 5000
    for name in ("msrs", "vedai", "native/llvip", "native/m3fd", "native/dronevehicle"):
        assert not leaks.any_seen(open_dataset(describe(real / name)).records, base)


def test_outputs_of_shared_classes_carry_over():
    trained, network = (build(preset_spec("dusk-n", names)).eval() for names in (("bus", "car"), ("Car", "cow", "van")))
    start_from(network, trained)
    images = torch.rand(1, 4, 64, 64)
    before, after = trained(images)[0], network(images)[0]
    assert torch.allclose(after[:, [0, 1, 2, 3, 4, 6]], before[:, [0, 1, 2, 3, 5, 5]], atol=1e-5)
    assert not torch.allclose(after[:, 5], before[:, 4], atol=1e-5)


def test_the_papers_recipe_loads_at_twice_the_size_for_the_full_branch(few_scenes, tmp_path):
    run = duskdet.train(
        few_scenes,
        model="esm-yolo-plus",
        recipe="paper",
        reconstruction="full",
        image_size=64,
        epochs=1,
        out=tmp_path / "run",
    )
    assert json.loads((run.path / "settings.json").read_text())["zoom"] == 2
    assert run.metrics.training["steps"] == 4


def shapes(seed, side, xywhr):
    """Bright rectangles on noise, as four bands."""
    pixels = np.random.default_rng(seed).integers(30, 70, (side, side, 4), np.uint8)
    corners = boxes.corners_of_xywhr(xywhr.astype(np.float32))
    for outline in corners:
        cv2.fillPoly(pixels, [np.rint((outline - 0.5) * 16).astype(np.int32)], (220, 170, 90, 200), shift=4)
    return pixels, Detections(boxes.envelope(corners), np.ones(len(corners)), np.zeros(len(corners), int), corners)


def test_oriented_boxes_from_labels_to_results(tmp_path):
    random = np.random.default_rng(0)
    for index in range(30):
        centres = np.array([[36, 36], [36, 92], [92, 36], [92, 92]]) + random.uniform(-8, 8, (4, 2))
        pixels, labels = shapes(
            index,
            128,
            np.column_stack([centres, random.uniform(26, 36, 4), random.uniform(9, 13, 4), random.uniform(0, 4, 4)]),
        )
        put_tiff(tmp_path / f"data/images/{index}.tif", pixels)
        put(tmp_path / f"data/labels/{index}.txt", yolo_lines(labels, (128, 128)))
    run = duskdet.train(tmp_path / "data", oriented=True, epochs=90, scratch=True, out=tmp_path / "run")
    assert (run.metrics.matching, run.metrics.split) == ("oriented IoU", "held out")
    assert run.metrics.map50 > 0.9
    assert duskdet.evaluate(tmp_path / "data", run.path).pairs == run.metrics.pairs == 6
    duskdet.predict(
        stacked=tmp_path / "data/images/29.tif", model=run.path, out=tmp_path / "a.jsonl", draw=tmp_path / "drawn"
    )
    found = np.array([row["corners"] for row in lines(tmp_path / "a.jsonl")[0]["detections"]])
    truth = labels.corners[np.abs(found.mean(1)[:, None] - labels.centres).sum(2).argmin(1)]
    assert len(found) == 4
    assert (boxes.oriented_intersection(found, truth) / boxes.xywhr_of_corners(truth)[:, 2:4].prod(1)).min() > 0.6


def test_objects_from_four_pixels_to_most_of_the_frame(tmp_path):
    random = np.random.default_rng(0)
    for index in range(30):
        large = [*random.uniform(105, 115, 2), *random.uniform(140, 200, 2), 0]
        small = [[x, 232, 4, 4, 0] for x in random.integers(10, 50, 3) + np.array([0, 80, 160])]
        pixels, labels = shapes(index, 256, np.array([large, *small]))
        put_tiff(tmp_path / f"data/images/{index}.tif", pixels)
        put(
            tmp_path / f"data/labels/{index}.txt",
            yolo_lines(Detections(labels.xyxy, labels.score, np.array([0, 1, 1, 1])), (256, 256)),
        )
    run = duskdet.train(tmp_path / "data", epochs=12, out=tmp_path / "run")
    assert min(row["map50"] for row in run.metrics.per_class.values()) > 0.8


def test_points_on_a_large_map_from_geojson(tmp_path):
    centres = np.stack(np.meshgrid(*[np.arange(20, 1590, 32.0)] * 2), -1).reshape(-1, 2)
    centres += np.random.default_rng(0).uniform(-6, 6, centres.shape)
    put_tiff(
        tmp_path / "data/map.tif",
        shapes(0, 1600, np.column_stack([centres, np.tile([8, 8, 0], (len(centres), 1))]))[0],
        **UTM,
    )
    geometry = {"type": "MultiPoint", "coordinates": Georeference(**UTM).to_lonlat(centres).tolist()}
    put(tmp_path / "data/trees.geojson", json.dumps({"type": "Feature", "geometry": geometry, "properties": {}}))
    run = duskdet.train(tmp_path / "data", epochs=8, out=tmp_path / "run")
    assert (run.metrics.headline, run.load().spec.ground_m) == ("f1", pytest.approx(0.6, abs=0.01))
    assert run.metrics.f1 > 0.95
    assert len(run.load().predict(stacked=tmp_path / "data/map.tif")) == pytest.approx(len(centres), rel=0.01)
    assert len(centres) > 2000


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_predicts_and_learns_like_the_cpu(run, scenes, tmp_path):
    on_cpu, on_gpu = (duskdet.load(run, "torch", device=device) for device in ("cpu", "cuda"))
    images = scenes / "visible/val/0100D.jpg", scenes / "infrared/val/0100D.jpg"
    expected = on_cpu.predict(*images)
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    assert on_gpu.predict(*images).xyxy == pytest.approx(expected.xyxy, abs=0.5)
    assert torch.cuda.max_memory_allocated() > held
    trained = duskdet.train(scenes, epochs=5, scratch=True, device="cuda", out=tmp_path / "run")
    assert duskdet.evaluate(scenes, duskdet.load(trained, device="cpu")).map50 == pytest.approx(
        run.metrics.map50, abs=0.05
    )


def pretend_a_card(monkeypatch, processors, gigabytes):
    card = SimpleNamespace(multi_processor_count=processors, total_memory=gigabytes << 30)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)


@pytest.mark.parametrize(("processors", "gigabytes", "factor"), [(6, 2, 1), (40, 16, 2), (108, 8, 2), (132, 80, 8)])
def test_a_batch_grows_with_the_card(monkeypatch, processors, gigabytes, factor):
    pretend_a_card(monkeypatch, processors, gigabytes)
    assert (devices.batch_factor("cuda"), devices.batch_factor("cpu")) == (factor, 1)


def test_only_the_default_batch_of_a_run_by_minutes_grows(scenes):
    description = describe(scenes)

    def batch_size(factor, **settings):
        plan = make_plan(scenes, description, open_dataset(description), TrainSettings(**settings), batch_factor=factor)
        return plan.settings.batch_size

    assert batch_size(4) == 4 * batch_size(1) == 4 * batch_size(4, epochs=1)
    assert batch_size(4, batch_size=3) == 3


def test_a_run_learns_from_crops_that_torch_cuts(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("duskdet.training.session.fits_on", lambda *_: True)
    monkeypatch.setattr("duskdet.training.crops.CropSampler._pixels", lambda *_: pytest.fail("OpenCV cut them"))
    assert duskdet.train(scenes, epochs=2, out=tmp_path / "run").metrics.map50 > 0.5
