import logging

import cv2
import numpy as np
import pytest
from support import lines, put

import duskdet
from duskdet.datasets.scenes import scene
from duskdet.inference.batch import Task
from duskdet.inference.detector import Detector
from duskdet.inference.runtimes import Engine
from duskdet.inference.zooms import Frame, Zooms, zooms_for
from duskdet.spec import ModelSpec

SPEC = ModelSpec(
    name="squares",
    architecture={"family": "dusk"},
    classes=("square",),
    longest=40,
    min_score=0.3,
    frame_sides=(554, 554, 554),
)
BLIND = SPEC.replace(frame_sides=None)


def frame(seed, factor=1, objects=12):
    """A thermal image of 640x480 times `factor`, with warm squares of 16 px times `factor`."""
    random = np.random.default_rng(seed)
    pixels = cv2.resize(random.integers(40, 80, (12, 16), np.uint8), (640, 480))
    for cell in random.permutation(48)[:objects]:
        top, left = 24 + 72 * (cell // 8), 24 + 72 * (cell % 8)
        pixels[top : top + 16, left : left + 16] = 255
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def mosaic(seed):
    return np.block([[frame(seed + 3 * row + column) for column in range(3)] for row in range(3)])


def squares(spec=SPEC):
    """A model that is sure only of squares of about 16 px, and the shapes that it was run on."""
    shapes = []

    def backend(images):
        shapes.append(images.shape[1:3])
        stats = cv2.connectedComponentsWithStats((images[0, ..., 3] > 230).astype(np.uint8))[2][1:].astype(np.float32)
        scores = 0.9 * np.exp(-2 * np.log2(stats[:, 2] / 16) ** 2)
        return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])[None], scores[None, :, None]

    return Detector(Engine(spec, "opencv", "float32", duskdet.model_files.BUNDLED, lambda _: backend)), shapes


def centres(found, factor=1):
    return sorted(np.rint(found.centres / factor / 4).tolist())


@pytest.mark.parametrize(
    ("spec", "factor"), [(SPEC, 0.5), (SPEC, 2), (SPEC, 3), (BLIND.replace(longest=400), 0.5), (BLIND, 2), (BLIND, 3)]
)
def test_another_resolution_gives_the_same_objects(spec, factor, tmp_path, caplog):
    expected = centres(squares()[0].predict(infrared=frame(0)))
    assert len(expected) == 12
    assert not len(squares(spec.at_scale(1))[0].predict(infrared=frame(0, factor)))
    assert centres(squares(spec)[0].predict(infrared=frame(0, factor)), factor) == expected
    for seed in range(3):
        put(tmp_path / f"{seed}.png", frame(seed, factor))
    caplog.clear()
    with caplog.at_level(logging.INFO):
        streamed = dict(duskdet.stream(infrared=tmp_path, model=squares(spec)[0]))
    assert centres(streamed["0"], factor) == expected
    assert caplog.text.count("Searching") == 1
    assert f"pixel scale of {1 / factor:.3g} " in caplog.text


@pytest.mark.parametrize("spec", [SPEC, BLIND], ids=["recorded", "released"])
def test_a_mosaic_keeps_its_small_objects(spec):
    assert len(squares(spec)[0].predict(infrared=mosaic(0))) == 108


@pytest.mark.parametrize(
    ("spec", "factor", "options"),
    [
        (SPEC, 1, {}),
        (BLIND, 1, {}),
        (BLIND, 0.5, {}),
        (SPEC.at_scale(1), 1.5, {}),
        (SPEC.replace(fit=640), 2, {}),
        (SPEC.replace(ground_m=0.1), 1.5, {"ground_m": 0.1}),
        (SPEC.replace(frame_sides=(300, 554, 900)), 1.5, {}),
    ],
)
def test_nothing_is_tried_where_the_scale_is_known(spec, factor, options):
    detector, shapes = squares(spec)
    detector.predict(infrared=frame(0, factor), **options)
    assert len(shapes) == 1


def test_a_thermal_image_of_the_usual_size_decides_for_a_far_finer_photo():
    photo = Frame.of((5120, 4096), (640, 512), None)
    assert zooms_for(photo, SPEC).values == (1 / 8,)
    assert zooms_for(Frame.of((1280, 1024), (640, 512), None), SPEC.replace(cameras=("infrared",))).values == (1 / 2,)


def test_empty_scenes_neither_move_the_choice_nor_keep_it_trying():
    detector, shapes = squares()
    detector.predict(infrared=frame(0, 2))
    empty = frame(1, 2, objects=0)
    shapes.clear()
    for _ in range(40):
        detector.predict(infrared=empty)
        assert shapes[-1] == (480, 640)
    assert len(shapes) < 60


def test_a_sequence_follows_a_change_of_content():
    detector, _ = squares()
    assert len(detector.predict(infrared=frame(0, 3))) == 12
    counts = [len(detector.predict(infrared=mosaic(0))) for _ in range(3)]
    assert counts[-1] == 108


def test_a_rare_small_object_in_large_empty_frames_is_kept(tmp_path):
    for index in range(3):
        put(tmp_path / f"{index}.png", frame(index, 2, objects=0))
    detector, _ = squares()
    rare = frame(0, 2, objects=0)
    rare[100:116, 100:116] = 255
    for path in tmp_path.iterdir():
        detector.predict(infrared=path)
    assert len(detector.predict(infrared=rare)) == 1


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch):
    for index in range(8):
        put(tmp_path / "in" / f"{index}.png", frame(index, 2, objects=12 * (index < 2)))
    duskdet.predict(infrared=tmp_path / "in", model=squares()[0], out=tmp_path / "whole.jsonl")
    run = Task.run

    def interrupted(task, detector, unit, *more):
        if unit.id == "1":
            raise KeyboardInterrupt
        return run(task, detector, unit, *more)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Task, "run", interrupted)
        duskdet.predict(infrared=tmp_path / "in", model=squares()[0], out=tmp_path / "resumed.jsonl")
    duskdet.predict(infrared=tmp_path / "in", model=squares()[0], out=tmp_path / "resumed.jsonl")
    assert lines(tmp_path / "resumed.jsonl") == lines(tmp_path / "whole.jsonl")
    assert len(lines(tmp_path / "whole.jsonl")[0]["detections"]) == 12


def test_track_and_evaluate_choose_too(tmp_path):
    found = squares()[0].predict(infrared=frame(0))
    rows = [f"0 {x / 640} {y / 480} {16 / 640} {16 / 480}" for x, y in found.centres]
    for index in range(5):
        pixels = frame(0, 2)
        pixels[0, index] = 0
        put(tmp_path / "infrared" / "val" / f"{index}.png", pixels)
        put(tmp_path / "labels" / "val" / f"{index}.txt", "\n".join(rows))
    put(tmp_path / "classes.txt", "square")
    *_, (_, tracked) = duskdet.track_stream(infrared=tmp_path / "infrared" / "val", model=squares()[0])
    assert centres(tracked, 2) == centres(found)
    result = duskdet.evaluate(tmp_path, squares()[0])
    assert result["map50"] > 0.99
    assert any("1280x960 frames at a pixel scale of 0.5" in note for note in result["notes"])


def test_a_spec_without_the_new_fields_is_stored_as_before():
    assert not {"frame_sides", "fixed_scale"} & BLIND.model_dump().keys()


def test_a_run_records_the_size_of_its_frames(detector):
    width, height = scene(0)[0].size
    assert detector.spec.frame_sides == (round((width * height) ** 0.5),) * 3


def test_the_model_for_the_other_view_is_named(real, tmp_path, caplog):
    for path in sorted((real / "msrs" / "infrared" / "val").iterdir())[::20]:
        put(tmp_path / path.name, path.read_bytes())
    list(duskdet.stream(infrared=tmp_path))
    assert "--model" not in caplog.text
    list(duskdet.stream(infrared=tmp_path, model="aerial"))
    assert caplog.text.count("`--model street`") == 1


def test_a_wide_scene_keeps_its_pixels_though_a_coarser_zoom_finds_most():
    zooms = Zooms((0.2, 1 / 3, 0.59, 1))
    assert zooms.best(np.array([0, 2, 30, 35.3])) == 3
    assert zooms.best(np.array([0, 2, 34, 35.3])) == 2
    assert zooms.best(np.array([25, 28, 30, 35.3])) == 0


@pytest.mark.parametrize(
    ("any_camera", "frames", "smaller", "objects", "found", "tried"),
    [(True, 12, True, 12, 48, 2), (True, 12, False, 12, 12, 2), (True, 12, True, 0, 0, 2),
     (True, 11, True, 12, 0, 1), (False, 12, True, 12, 0, 1)],
)  # fmt: skip
def test_a_model_for_any_camera_enlarges_a_folder_of_small_objects(
    tmp_path, caplog, any_camera, frames, smaller, objects, found, tried
):
    for seed in range(frames):
        pixels = np.tile(frame(seed, 0.5, objects), (2, 2)) if smaller else frame(seed, 1, objects)
        put(tmp_path / f"{seed}.png", pixels)
    detector, shapes = squares(SPEC.replace(any_camera=any_camera))
    with caplog.at_level(logging.INFO):
        assert {len(boxes) for _, boxes in duskdet.stream(infrared=tmp_path, model=detector)} == {found}
    assert (shapes[-1] != (480, 640)) == ("Searching" in caplog.text) == (found == 48)
    assert min(len(set(shapes)), 2) == tried


@pytest.mark.parametrize(("smaller", "found"), [(True, 48), (False, 12)])
def test_it_enlarges_a_recording_too_and_rarely_tries_again(tmp_path, smaller, found):
    for index in range(40):
        put(tmp_path / f"{index:02d}.png", np.tile(frame(index, 0.5), (2, 2)) if smaller else frame(index))
    detector, shapes = squares(SPEC.replace(any_camera=True))
    assert {len(boxes) for _, boxes in duskdet.track_stream(infrared=tmp_path, model=detector)} == {found}
    assert smaller or 40 < shapes.count((480, 640)) <= 46


def test_a_slightly_larger_sensor_is_searched_as_finely_as_the_usual_one():
    any_camera = SPEC.replace(any_camera=True)
    assert zooms_for(Frame((1024, 768)), any_camera).values == pytest.approx((0.625, 1.25), abs=0.01)
    assert zooms_for(Frame((1024, 768)), SPEC).values == pytest.approx((0.625, 1), abs=0.01)
