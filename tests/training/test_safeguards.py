"""What keeps a run honest: its data, folder, budget, threshold and precision, and what its files give away."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from support import command, detections, load, noise, pretend_a_gpu, put, put_pairs

import duskdet
from duskdet.datasets.description import describe
from duskdet.errors import InputError
from duskdet.exporting import fastest, parity
from duskdet.io import files
from duskdet.model_files import metadata_of
from duskdet.models.esm.recipe import RECIPE
from duskdet.models.families import preset_spec
from duskdet.models.family import Crops
from duskdet.models.targets import Targets
from duskdet.settings import TrainSettings
from duskdet.training import monitor
from duskdet.training.cache import build_cache
from duskdet.training.crops import CropSampler
from duskdet.training.division import divide
from duskdet.training.loop import Budget
from duskdet.training.optimisers import FastOptimiser, PublishedOptimiser, Step
from duskdet.training.planning import make_plan
from duskdet.training.view import seen_from_above


def planned(data, **settings):
    return make_plan(data, describe(data), load(data), TrainSettings(**settings))


def move_to_val(data):
    for kind, suffix in (("visible", "jpg"), ("infrared", "jpg"), ("labels", "txt")):
        (data / f"{kind}/train/0007N.{suffix}").rename(data / f"{kind}/val/0007N.{suffix}")


@pytest.mark.parametrize(
    "change",
    [
        lambda data: shutil.copy(data / "infrared/train/0002D.jpg", data / "infrared/train/0000D.jpg"),
        move_to_val,
        lambda data: put(data / "classes.txt", "car\nperson\n"),
    ],
    ids=["infrared", "split", "names"],
)
def test_any_change_of_the_data_is_noticed(few_scenes, tmp_path, change):
    data = shutil.copytree(few_scenes, tmp_path / "data")
    plan = planned(data)
    plan.write(tmp_path / "run")
    plan.ensure_same_data(load(data), tmp_path / "run")
    change(data)
    with pytest.raises(InputError, match="has changed since"):
        duskdet.train(resume=tmp_path / "run")


@pytest.fixture(scope="module")
def unsplit(few_scenes, tmp_path_factory):
    """Ten pairs without a split, and a comparison of one short run on them."""
    data = tmp_path_factory.mktemp("unsplit") / "data"
    for path in few_scenes.glob("*/*/*"):
        put(data / path.parts[-3] / path.name, path.read_bytes())
    shutil.copy(few_scenes / "classes.txt", data)
    duskdet.compare(data, ["dusk-n"], epochs=1, out=data.parent / "compared")
    return data, duskdet.train(resume=data.parent / "compared/dusk-n-seed0")


def test_evaluate_takes_the_pairs_that_the_run_held_out(unsplit):
    data, run = unsplit
    again = duskdet.evaluate(data, run)
    assert (again.split, again.pairs, again.fingerprint) == ("held out", 2, run.metrics.fingerprint)
    assert duskdet.evaluate(data, run, split="all").trained_on_pairs == 8


def test_a_run_that_was_too_short_says_so(unsplit, run):
    assert "too short to learn" in str(unsplit[1])
    assert "too short" not in str(run)


def test_only_the_run_folder_keeps_hashes_of_the_images(unsplit):
    data, run = unsplit
    digest = load(data).records[0].digest
    assert digest in (run.path / "settings.json").read_text()
    stored = metadata_of(run.path / "model.safetensors"), onnx.load(run.path / "model.onnx").metadata_props
    assert digest not in str(stored)
    assert len(str(stored)) < 2500


def test_a_comparison_does_not_go_on_with_changed_data(unsplit):
    data, _ = unsplit
    image = data / "infrared/0000D.jpg"
    original = image.read_bytes()
    try:
        shutil.copy(data / "infrared/0002D.jpg", image)
        with pytest.raises(InputError, match="has changed since"):
            duskdet.compare(data, ["dusk-n", "dusk-s"], epochs=1, out=data.parent / "compared")
    finally:
        image.write_bytes(original)


def test_two_runs_never_share_a_folder(few_scenes, tmp_path, capsys):
    with files.claim(tmp_path / "run"), pytest.raises(InputError, match="another"):
        duskdet.train(few_scenes, epochs=1, out=tmp_path / "run")
    planned(few_scenes).write(tmp_path / "run")
    with files.claim(tmp_path / "run", new=False), pytest.raises(InputError, match="another"):
        duskdet.train(resume=tmp_path / "run")
    assert command("train", few_scenes, "--out", tmp_path / "run") == 1
    assert "--resume" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model", "esm-yolo", "--fusion", "my.Fusion"], "duskdet.create_model"),
        (["--view", "side"], "above"),
        (["--crop", "70"], "multiple of 32"),
    ],
)
def test_a_bad_setting_is_one_clear_line(few_scenes, tmp_path, capsys, flags, cause):
    assert command("train", few_scenes, *flags, "--out", tmp_path / "run") == 2
    line = capsys.readouterr().err.splitlines()[-1]
    assert cause in line
    assert len(line) < 220


def test_a_file_size_limit_names_the_run(few_scenes, tmp_path, capsys):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, before[1]))
    try:
        code = command("train", few_scenes, "--epochs", 1, "--out", tmp_path / "run")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert code == 1
    assert str(tmp_path / "run") in capsys.readouterr().err.splitlines()[-1]


def test_validation_keeps_to_its_share_of_the_budget(scenes, tmp_path, monkeypatch):
    from duskdet.evaluation.validation_set import ValidationSet

    clock = [0.0]

    def slow(*_):
        clock[0] += 0.25
        return detections([])

    plan, dataset = planned(scenes), load(scenes)
    watch = monitor.Monitor(
        plan, ValidationSet(dataset, dataset.split("val")), Budget(30, None, 2), "cpu", False, tmp_path
    )
    monkeypatch.setattr(monitor, "infer", slow)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    assert watch(duskdet.create_model(), {})["map50"] == 0
    assert clock[0] < 1


def test_torchs_threads_yield_unless_the_user_decided():
    def spin_count(**stated):
        clean = {key: value for key, value in os.environ.items() if "OMP" not in key}
        script = "import duskdet, os; print(os.environ.get('GOMP_SPINCOUNT'))"
        return subprocess.check_output([sys.executable, "-c", script], env=clean | stated, text=True).strip()

    assert int(spin_count()) < 100_000
    assert spin_count(OMP_WAIT_POLICY="active") == "None"


def test_a_papers_warm_up_fits_into_a_run_by_minutes():
    timed, by_epochs = (
        PublishedOptimiser(torch.nn.Linear(1, 1), RECIPE, 2, 500, timed=timed) for timed in (True, False)
    )
    assert timed.rate(Step(15, 0.1)) == pytest.approx(0.01, rel=0.03)
    assert by_epochs.rate(Step(15, 0.1)) == pytest.approx(0.0001, rel=0.03)


def test_a_papers_test_set_never_chooses_the_threshold(tmp_path):
    def divided(*splits):
        for number, split in enumerate(splits):
            put(tmp_path / f"visible/{split}/{number}.png", noise(number))
            put(tmp_path / f"labels/{split}/{number}.txt", "0 0.5 0.5 0.2 0.2")
        division = divide(load(tmp_path), "llvip-isdg")
        return [part[0].split for part in (division.train, division.val, division.threshold)]

    assert divided("train", "test") == ["train", "test", "train"]
    assert divided("train", "test", "val") == ["train", "test", "val"]


def test_a_model_that_bfloat16_harms_runs_in_float32_and_cudnn_is_left_alone(few_scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(parity, "MAX_LOSS", -1)
    # A run would prefer INT8 to either, if that held its accuracy.
    monkeypatch.setattr(fastest, "MAX_LOSS", -2)
    if duskdet.load(duskdet.model_files.BUNDLED / "street/model.onnx", device="cpu").precision != "bfloat16":
        pytest.skip("no bfloat16 here")
    run = duskdet.train(few_scenes, minutes=0.002, device="cpu", out=tmp_path / "run")
    assert (run.metrics.runtime, duskdet.load(run, device="cpu").precision) == ("openvino float32", "float32")
    assert duskdet.load(run, "openvino", "bfloat16").precision == "bfloat16"
    assert not torch.backends.cudnn.benchmark


def test_the_cpu_is_used_when_it_is_asked_for(monkeypatch):
    pretend_a_gpu(monkeypatch)
    assert (duskdet.load("street").runtime, duskdet.load("street", device="cpu").precision) == ("torch", "int8")


@pytest.mark.parametrize("box_type", ["boxes", "oriented", "points"])
def test_a_street_is_level_however_it_is_labelled(scenes, box_type):
    assert not seen_from_above(load(scenes).records, box_type)


def test_people_and_cars_from_a_slanted_drone_are_from_above(tmp_path):
    random = np.random.default_rng(0)
    put(put_pairs(tmp_path, map(str, range(30))) / "labels/0.txt", "0 0.5 0.5 0.2 0.2")
    records = []
    for record in load(tmp_path).records:
        corners = random.uniform(0, 60, (4, 2))
        sides = np.array([[4, 9], [4, 9], [8, 16], [16, 8]]) * random.uniform(0.8, 1.2, (4, 2))
        records.append(replace(record, labels=detections(np.hstack([corners, corners + sides]), class_id=[0, 0, 1, 1])))
    assert seen_from_above(records, "boxes")
    assert not seen_from_above([replace(record, labels=record.labels[:2]) for record in records], "boxes")


def test_the_view_of_real_data(real):
    views = {"msrs": False, "native/m3fd": False, "native/llvip": False, "vedai": True, "native/dronevehicle": True}
    assert {name: seen_from_above(load(real / name).records, "oriented") for name in views} == views


def test_the_view_is_a_setting(few_scenes):
    assert (planned(few_scenes).from_above, planned(few_scenes, view="above").from_above) == (False, True)


def test_fine_tuning_on_few_labels_of_known_classes_is_gentle(few_scenes, tmp_path):
    assert 20 < planned(few_scenes, model="street").few_objects < 80
    assert planned(few_scenes).few_objects == planned(few_scenes, model="street").few_objects
    assert planned(few_scenes, scratch=True).few_objects is None
    gentle = FastOptimiser(torch.nn.Linear(16, 16), False, few_objects=50)
    assert [gentle.fine_tuning_share(steps) for steps in (100, 3000)] == pytest.approx([0.1, 0.025])
    other = put(tmp_path / "other.yaml", json.dumps({"path": str(few_scenes), "classes": {"car": "cow"}}))
    assert planned(other, model="street").few_objects is None


def test_a_run_refines_a_start_that_knows_its_classes_or_their_relatives(few_scenes, tmp_path):
    def renamed(name):
        return put(tmp_path / f"{name}.yaml", json.dumps({"path": str(few_scenes), "classes": {"car": name}}))

    assert planned(few_scenes).refines and planned(renamed("van")).refines
    assert not planned(few_scenes, scratch=True).refines and not planned(renamed("pylon")).refines
    assert FastOptimiser(torch.nn.Linear(16, 16), False, refines=True).fine_tuning_share(3000) == 0.4


@pytest.mark.parametrize("box_type", ["boxes", "points"])
def test_unlabelled_ground_is_not_learnt_and_hard_negatives_are_aimed_at(tmp_path, box_type):
    """The right half is unlabelled and bright. In the dark half, a blue mark is a hard negative."""
    pixels = np.full((400, 1600, 3), 40, np.uint8)
    pixels[:, 800:, :2], pixels[190:210, 390:410, 2] = 220, 220
    put(tmp_path / "visible/a.png", pixels)
    put(tmp_path / "labels/a.txt", "0 0.05 0.1 0.0125 0.05")
    regions, negatives = np.array([[800, 0, 1600, 400]], np.float32), np.array([[390, 190, 410, 210]], np.float32)
    record = replace(load(tmp_path).records[0], ignored_regions=regions, hard_negatives=negatives)
    spec = preset_spec("dusk-n", ("a",)).replace(cameras=["visible"], box_type=box_type)
    batch = CropSampler(build_cache([record], spec, None), spec, Crops(128, 400), [0], True).batch(0, 0)

    middle = np.arange(2, 128, 4)
    points = torch.tensor([[x + 0.5, y + 0.5] for y in middle for x in middle])
    counted = Targets.of(batch.labels, batch.image_index, torch.device("cpu")).counted(points, 400).numpy()
    bright = batch.images[:, 2::4, 2::4, 0].reshape(400, -1) > 170
    assert 0 < bright.mean() < 0.05
    assert not counted[bright].any()
    assert counted[~bright].mean() > 0.95
    assert (batch.images[..., 2] > 150).any((1, 2)).mean() > 0.3


def test_the_zoom_widens_once_a_run_has_seen_its_data_often(few_scenes):
    spec = preset_spec("dusk-n", load(few_scenes).classes)
    sampler = CropSampler(build_cache(load(few_scenes).records, spec, None), spec, Crops(128, 200), [0], False)
    early, late = (np.log(sampler.batch(step * sampler.steps_per_epoch + 1, 0).labels.sides[:, 1]) for step in (4, 64))
    assert np.quantile(late, 0.98) > np.quantile(early, 0.98) + 0.1


def test_a_run_on_very_few_labels_ends_part_of_the_way_back_to_its_start(few_scenes, tmp_path, monkeypatch):
    def change(name):
        run = duskdet.train(few_scenes, model="street", epochs=2, device="cpu", out=tmp_path / name)
        trained, start = (duskdet.create_model(model).state_dict()["head.0.conv.weight"] for model in (run, "street"))
        return trained - start

    blended = change("blended")
    monkeypatch.setattr("duskdet.training.plan._MAX_SHARE_OF_START", 0)
    plain = change("plain")
    assert float((blended - 0.6 * plain).norm() / plain.norm()) < 0.01


def test_crops_of_upright_boxes_are_turned_only_once_the_data_has_been_seen(tmp_path):
    put(put_pairs(tmp_path, "a", size=(400, 400)) / "labels/a.txt", "0 0.5 0.5 0.02 0.1")
    spec = preset_spec("dusk-n", ("a",))
    sampler = CropSampler(build_cache(load(tmp_path).records, spec, None), spec, Crops(128, 100), [0], True)
    early, late = (sampler.batch(epoch * sampler.steps_per_epoch, 0).labels for epoch in (0, 9))
    lying = [float(np.mean(np.diff(labels[labels.required].sides) < 0)) for labels in (early, late)]
    assert lying[0] == 0 and 0.3 < lying[1] < 0.7
