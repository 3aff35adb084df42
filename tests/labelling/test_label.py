"""`label`, with a teacher whose findings are known: it takes squares of pure red, green and blue for objects."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO
from support import command, load, messages, noise, put, put_tiff

import duskdet
from duskdet.api.review import opened
from duskdet.cameras.pairs import read_pair
from duskdet.errors import InputError, UsageError
from duskdet.evaluation.splits import scored_records
from duskdet.inference.runtimes import Engine
from duskdet.labelling.variety import varied
from duskdet.ops import boxes
from duskdet.spec import ModelSpec
from duskdet.training.division import divide

SIZE = (128, 96)
PERSON, UNSURE, CAR = [10, 20, 26, 52], [60, 10, 76, 42], [70, 60, 110, 84]
FINDINGS = [(0, 0.9), (0, 0.3), (1, 0.8)]
"""The class and the score of red, green and blue."""


def teacher(calls=None, fail_after=None):
    calls = [] if calls is None else calls

    def backend(images):
        if len(calls) == fail_after:
            raise KeyboardInterrupt
        calls.append(images[0, ..., 3].any())
        xyxy, scores = np.zeros((1, 3, 4), np.float32), np.zeros((1, 3, 3), np.float32)
        rgb = images[0, ..., :3].astype(int)
        for band, (class_id, score) in enumerate(FINDINGS):
            y, x = np.nonzero(2 * rgb[..., band] - rgb.sum(2) > 150)
            if len(x):
                xyxy[0, band], scores[0, band, class_id] = (x.min(), y.min(), x.max() + 1, y.max() + 1), score
        return xyxy, scores

    described = {"name": "teacher", "architecture": {"family": "colours"}, "classes": ("person", "car", "kite")}
    spec = ModelSpec.model_validate(described | {"min_score": 0.5})
    return duskdet.Detector(Engine(spec, "numpy", "float32", Path(__file__), lambda _: backend, "teacher"))


def frame(seed, objects=(PERSON, UNSURE, CAR)):
    grey = cv2.resize(noise(seed, (16, 12), colour=False), SIZE)
    visible = np.dstack([grey, grey, grey // 2 + 60])
    for band, (left, top, right, bottom) in enumerate(objects):
        visible[top:bottom, left:right] = 255 * np.eye(3)[band]
    return visible, grey


def footage(root, seeds, split=""):
    for index, seed in enumerate(seeds):
        for camera, image in zip(("visible", "infrared"), frame(seed), strict=True):
            put(root / camera / split / f"{split}{index:03d}.png", image)
    return root


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_folder_is_untouched_and_the_data_set_refers_to_it(tmp_path):
    folder, calls = footage(tmp_path / "footage", range(6)), []
    put(folder / "classes.txt", "person\ncar\n")
    before = contents(folder)
    done = duskdet.label(folder, model=teacher(calls), out=tmp_path / "data")
    assert contents(folder) == before
    assert calls == [True] * 6
    assert (done.model_labelled, done.kept, done.objects, done.uncertain) == (6, 0, {"person": 6, "car": 6}, 6)
    assert {path.name for path in tmp_path.iterdir()} == {"footage", "data"}

    dataset = load(tmp_path / "data")
    assert dataset.classes == ("person", "car")
    assert "all model-labelled" in messages(dataset, "warning")
    assert not messages(dataset, "error")
    for record in dataset.records:
        assert record.files.infrared.parent == folder / "infrared"
        assert record.labels.xyxy.tolist() == [PERSON, CAR, UNSURE]
        assert record.labels.required.tolist() == [True, True, False]
    coco = COCO(Path(done.out, "labels.json"))
    assert all(image["model_labelled"] for image in coco.imgs.values())
    assert [one["score"] for one in coco.imgToAnns[1]] == [0.9, 0.8, 0.3]
    assert duskdet.evaluate(done.out, teacher()).map50 == pytest.approx(1)
    with opened(Path(done.out)) as session:
        assert sum("model-labelled" in item.reason for item in session.review.items) == 12
    assert len(load(session.folder).model_labelled) == 6


def test_classes_and_the_threshold_choose_the_labels(tmp_path):
    folder = footage(tmp_path / "footage", range(2))
    done = duskdet.label(folder, model=teacher(), classes=["Person", "kite"], min_score=0.25, out=tmp_path / "data")
    assert (done.objects, done.uncertain, load(tmp_path / "data").classes) == ({"person": 4}, 0, ("person", "kite"))
    with pytest.raises(UsageError, match="no class 'deer'"):
        duskdet.label(folder, model=teacher(), classes=["deer"], out=tmp_path / "other")
    with pytest.raises(InputError, match="found nothing in 2 pairs"):
        duskdet.label(folder, model=teacher(), classes=["kite"], out=tmp_path / "other")
    assert duskdet.label(folder, model=teacher(), out=tmp_path / "other").model_labelled == 2
    with pytest.raises(InputError, match="already exists"):
        duskdet.label(folder, model=teacher(), out=done.out)


def test_one_frame_of_each_scene_is_chosen_however_long_the_others_last():
    random = np.random.default_rng(0)
    scenes = random.uniform(0, 200, (5, 432))
    scenes[3:] /= 5
    scene_of = np.repeat(range(5), [60, 2, 30, 1, 3])
    thumbnails = [(scenes[scene] + random.uniform(0, 6, 432)).astype(np.uint8).tobytes() for scene in scene_of]
    assert scene_of[varied(thumbnails, 5)].tolist() == [0, 1, 2, 3, 4]
    assert scene_of[varied(thumbnails, 4, known=thumbnails[:1])].tolist() == [1, 2, 3, 4]
    assert len(set(varied(thumbnails[:1] * 9, 4))) == 4


def test_splits_are_kept_and_copies_and_test_images_are_passed_over(tmp_path):
    folder = footage(tmp_path / "footage", [0, 0, 0, 1, 2, 3], "train")
    footage(folder, range(10, 16), "val")
    footage(folder, range(20, 22), "test")
    dataset = load(Path(duskdet.label(folder, model=teacher(), frames=10, out=tmp_path / "data").out))
    assert [len(dataset.split(name)) for name in ("train", "val", "test")] == [4, 2, 0]


def with_real_labels(root, count, names="pedestrian\ncar\n"):
    footage(root, range(30))
    put(root / "classes.txt", names)
    for index in range(count):
        put(root / f"labels/{index:03d}.txt", "0 0.25 0.5 0.125 0.25\n" if index else "")
    return root


def test_real_labels_are_kept_and_only_they_are_scored_on(tmp_path):
    calls = []
    done = duskdet.label(with_real_labels(tmp_path / "footage", 10), model=teacher(calls), out=tmp_path / "data")
    assert (done.kept, done.model_labelled, len(calls)) == (10, 20, 20)
    dataset = load(tmp_path / "data")
    assert (dataset.classes, messages(dataset)) == (("pedestrian", "car"), "")
    real = [record for record in dataset.records if not dataset.is_model_labelled(record)]
    assert [record.labels.xyxy.tolist() for record in real] == [[]] + [[[24, 36, 40, 60]]] * 9

    division = divide(dataset)
    assert division.val and set(division.val) < set(real)
    assert set(division.train) == set(dataset.records) - set(division.val)
    assert scored_records(dataset, None)[0] == real
    trained = teacher().spec.replace(trained_on=" ".join(record.digest for record in division.train[:-1]))
    assert scored_records(dataset, None, trained)[0] == division.val


def test_a_real_validation_split_is_the_only_one(tmp_path):
    folder = footage(tmp_path / "footage", range(4), "train")
    footage(folder, range(10, 14), "val")
    put(folder / "classes.txt", "person\n")
    put(folder / "labels/val/val001.txt", "0 0.25 0.5 0.125 0.25\n")
    dataset = load(Path(duskdet.label(folder, model=teacher(), out=tmp_path / "data").out))
    division = divide(dataset)
    assert (len(division.train), [record.files.id for record in division.val]) == (4, ["val001"])
    with pytest.raises(InputError, match="is model-labelled"):
        scored_records(dataset, "train")


def test_labels_that_would_be_lost_or_contradicted_stop_it(tmp_path):
    folder = with_real_labels(tmp_path / "footage", 3, "deer\n")
    with pytest.raises(InputError, match="'deer', which teacher does not know"):
        duskdet.label(folder, model=teacher(), out=tmp_path / "data")
    put(folder / "labels/001.txt", "0 0.25 oops 0.125 0.25\n")
    with pytest.raises(InputError, match=r"001\.txt"):
        duskdet.label(folder, model=teacher(), out=tmp_path / "data")


def test_a_damaged_file_costs_only_itself(tmp_path):
    folder = footage(tmp_path / "footage", range(4))
    put(folder / "visible/002.png", b"not a picture")
    put(folder / "clip.mp4", b"not a video")
    done = duskdet.label(folder, model=teacher(), out=tmp_path / "data")
    assert done.model_labelled == 3
    assert [Path(error.split(": ")[0]).name for error in done.errors] == ["002.png", "clip.mp4"]


def put_video(path, images):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"FFV1"), 10, SIZE)
    for image in images:
        writer.write(cv2.cvtColor(image, cv2.COLOR_RGB2BGR if image.ndim == 3 else cv2.COLOR_GRAY2BGR))
    writer.release()


@pytest.mark.parametrize("names", [("visible", "thermal"), ("a_W", "a_T"), ("rgb/a", "ir/a")])
def test_videos_are_paired_and_a_killed_run_carries_on(tmp_path, names):
    scenes = [frame(seed) for seed in range(4)]
    for camera, name in enumerate(names):
        put_video(tmp_path / f"footage/{name}.mkv", [scene[camera] for scene in scenes for _ in range(6)])
    first, second, out = [], [], tmp_path / "data"
    with pytest.raises(KeyboardInterrupt):
        duskdet.label(tmp_path / "footage", model=teacher(first, fail_after=3), out=out)
    assert not (out / "duskdet.yaml").exists()
    duskdet.label(tmp_path / "footage", model=teacher(second), out=out)
    assert 1 <= len(second) < 4

    dataset = load(shutil.move(out, tmp_path / "moved"))
    assert not messages(dataset, "error")
    for record, (visible, infrared) in zip(dataset.records, scenes, strict=True):
        pair = read_pair(record.files)
        assert np.array_equal(pair.visible, visible) and np.array_equal(pair.infrared, infrared)
        assert record.labels.xyxy.tolist() == [PERSON, CAR, UNSURE]


def test_a_pattern_chooses_between_two_lenses_and_the_screen_is_passed_over(tmp_path):
    folder, (visible, infrared) = tmp_path / "footage", frame(0)
    for mark, image in {"W": visible, "Z": frame(1)[0], "S": visible, "T": infrared}.items():
        put_video(folder / f"DJI_0001_{mark}.mkv", [image] * 2)
    with pytest.raises(InputError, match="choose with a pattern"):
        duskdet.label(folder, model=teacher(), out=tmp_path / "data")
    put(folder / "duskdet.yaml", 'visible: "*_W*"\ninfrared: "*_T*"\n')
    assert duskdet.label(folder, model=teacher(), out=tmp_path / "data").model_labelled == 1
    assert np.array_equal(read_pair(load(tmp_path / "data").records[0].files).visible, visible)


def test_what_the_teachers_only_camera_does_not_see_is_not_learnt(tmp_path):
    folder = footage(tmp_path / "footage", [0])
    infrared = np.full(SIZE[::-1], 60, np.uint8) + noise(0, SIZE, colour=False) // 64
    infrared[40:46, 60:66] = 250
    put(folder / "infrared/000.png", infrared)
    image = {"id": 1, "file_name": "visible/000.png", "rigs": [[[0.5, 0, 32], [0, 0.5, 24], [0, 0, 1]]]}
    image["files"] = {"visible": "visible/000.png", "infrared": "infrared/000.png"}
    put(folder / "pairs.json", json.dumps({"images": [image], "categories": [], "annotations": []}))
    put(folder / "duskdet.yaml", "pairs: pairs.json\n")
    duskdet.label(folder, model="hot-spots", out=tmp_path / "data")
    ignored = load(tmp_path / "data").records[0].ignored_regions
    assert boxes.area(ignored).sum() == 0.75 * SIZE[0] * SIZE[1]
    assert not boxes.intersection(ignored, np.array([32, 24, 96, 72])).any()


def test_a_large_map_is_labelled_in_its_own_pixels(tmp_path):
    pixels = np.dstack([noise(1, (4400, 4000), colour=False) // 8 + 90] * 4)
    pixels[3000:3040, 4100:4120, :3] = (255, 0, 0)
    put_tiff(tmp_path / "footage/map.tif", pixels, tiled=True, photometric="minisblack")
    done = duskdet.label(tmp_path / "footage", model=teacher(), out=tmp_path / "data")
    assert [one["bbox"] for one in COCO(Path(done.out, "labels.json")).anns.values()] == [[4100, 3000, 20, 40]]


def test_the_command_labels_with_a_bundled_model(few_scenes, tmp_path, capsys):
    folder = shutil.copytree(few_scenes, tmp_path / "footage", ignore=shutil.ignore_patterns("labels"))
    flags = "--model", "hot-spots", "--frames", 5, "--min-score", 0.3, "--json"
    assert command("label", folder, "--out", tmp_path / "data", *flags) == 0
    assert json.loads(capsys.readouterr().out)["model_labelled"] == 5
    assert command("check", tmp_path / "data") == 0
