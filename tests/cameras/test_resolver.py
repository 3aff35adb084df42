"""Folders, streams and single pairs follow one rule."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import load, put

import duskdet
from duskdet.cameras import alignment, registration, resolver
from duskdet.cameras.encoding import stated
from duskdet.cameras.memory import SetupMemory
from duskdet.cameras.pairs import as_pair, read_pair
from duskdet.datasets.scenes import scene
from duskdet.errors import InputError
from duskdet.ops.preprocess import translation
from duskdet.types import INFERRED, PairFiles, size_of

SIZE = WIDTH, HEIGHT = 384, 288
PAIRS = [scene(seed)[0] for seed in range(0, 8, 2)]
MIRROR = np.array([[-1.0, 0, WIDTH], [0, 1, 0], [0, 0, 1]])
CHANGES = {
    "aligned": (lambda grey: grey, np.eye(3)),
    "shifted": (lambda grey: np.roll(grey, (-3, 8), (0, 1)), translation(-8, 3)),
    "mirrored": (np.fliplr, MIRROR),
    "upside down": (np.flipud, np.array([[1.0, 0, 0], [0, -1, HEIGHT], [0, 0, 1]])),
    "mirrored and shifted": (lambda grey: np.roll(np.fliplr(grey), 20, 1), MIRROR @ translation(-20, 0)),
    "mirrored and halved": (
        lambda grey: cv2.resize(np.fliplr(grey), None, fx=0.5, fy=0.5),
        MIRROR @ np.diag([2, 2, 1]),
    ),
}


def as_folder(pairs, folder, rig=None, encoding=INFERRED):
    sized = {}
    for index, pair in enumerate(pairs):
        images = {name: pixels for name in ("visible", "infrared") if (pixels := getattr(pair, name)) is not None}
        paths = {name: put(folder / name / f"{index}.png", pixels) for name, pixels in images.items()}
        sized[PairFiles(str(index), **paths, encoding=encoding)] = {name: size_of(images[name]) for name in images}
    resolved = resolver.resolve_files(sized, rig)
    for outcome in resolved.values():
        if isinstance(outcome, InputError):
            raise outcome
    return [read_pair(resolved[files]) for files in sized]


def as_stream(pairs, _, rig=None, encoding=INFERRED):
    return list(resolver.resolve_stream(pairs, rig, "stream", encoding=encoding))


def one_by_one(pairs, _, rig=None, encoding=INFERRED):
    memory = SetupMemory()
    return [memory.resolve(pair, rig, encoding, "pair") for pair in pairs]


each_way = pytest.mark.parametrize("way", [as_folder, as_stream, one_by_one])


def changed(change, pairs=PAIRS):
    return [replace(pair, infrared=np.ascontiguousarray(change(pair.infrared))) for pair in pairs]


def error(pair, truth):
    found = np.eye(3) if pair.infrared_to_visible is None else pair.infrared_to_visible
    return registration.distance(truth, found, SIZE, size_of(pair.infrared)) * WIDTH


@each_way
@pytest.mark.parametrize("name", CHANGES)
def test_the_rig_is_found_whichever_way_the_pairs_come(tmp_path, way, name):
    change, truth = CHANGES[name]
    assert max(error(pair, truth) for pair in way(changed(change), tmp_path)) < 1


@pytest.mark.parametrize("way", [as_folder, as_stream])
@pytest.mark.parametrize(("shift", "put_right"), [((1, 0), False), ((3, 0), True), ((-2, 3), True)])
def test_a_small_shift_that_every_pair_shows_is_put_right(tmp_path, way, shift, put_right):
    for pair in way(changed(lambda grey: np.roll(grey, shift, (1, 0))), tmp_path):
        assert error(pair, translation(-shift[0], -shift[1])) < 0.01 if put_right else pair.infrared_to_visible is None


def test_small_shifts_that_differ_from_pair_to_pair_are_left_alone(tmp_path):
    pairs = [
        replace(pair, infrared=np.roll(pair.infrared, shift, 1))
        for pair, shift in zip(PAIRS, (3, -3, 0, 0), strict=True)
    ]
    assert all(pair.infrared_to_visible is None for pair in as_folder(pairs, tmp_path))


def test_a_camera_on_its_side_with_another_lens(tmp_path):
    (pair,) = as_stream(changed(lambda grey: np.rot90(grey[24:-24, 32:-32]), PAIRS[:1]), tmp_path)
    assert error(pair, np.array([[0.0, -1, WIDTH - 32], [1, 0, 24], [0, 0, 1]])) < 2


def test_one_detector_follows_cameras_that_change_from_pair_to_pair(tmp_path):
    names = ["aligned"] * 3 + ["shifted", "aligned", "mirrored", "shifted", "upside down", "aligned"]
    pairs = [changed(CHANGES[name][0])[index % 4] for index, name in enumerate(names)]
    assert max(error(pair, CHANGES[name][1]) for pair, name in zip(one_by_one(pairs, tmp_path), names, strict=True)) < 1


def test_one_detector_follows_a_camera_that_zooms(tmp_path):
    def zoomed(pair, margin):
        return replace(
            pair, infrared=cv2.resize(pair.infrared[3 * margin : -3 * margin, 4 * margin : -4 * margin], (192, 144))
        )

    margins = (4, 12, 20)
    for pair, margin in zip(one_by_one(list(map(zoomed, PAIRS, margins)), tmp_path), margins, strict=True):
        scale = (WIDTH - 8 * margin) / 192
        assert error(pair, translation(4 * margin, 3 * margin) @ np.diag([scale, scale, 1])) < 2


def test_an_aligned_camera_is_never_searched_and_a_silent_one_ever_more_rarely(tmp_path, monkeypatch):
    searches = []
    monkeypatch.setattr(alignment, "find_rigs", lambda *arguments: searches.append(arguments) or ())
    one_by_one(PAIRS * 10, tmp_path)
    assert [search for _, search in searches] == [False]
    random = np.random.default_rng(0)
    one_by_one(changed(lambda grey: random.integers(0, 255, grey.shape, np.uint8), PAIRS * 25), tmp_path)
    assert 2 <= sum(search for _, search in searches) <= 5


def test_the_network_sees_a_single_shifted_pair_put_right(monkeypatch):
    detector, (pair, _) = duskdet.load("street", "onnxruntime"), scene(0, (640, 480))
    monkeypatch.setattr(detector, "infer", lambda canvas, *_: canvas)
    aligned = detector.predict(pair.visible, pair.infrared)
    shifted = detector.predict(pair.visible, np.roll(pair.infrared, -12, 1))
    assert shifted.extent == (0, 0, 652, 480)
    assert np.abs(shifted.pixels[:, 6:320].astype(int) - aligned.pixels[:, 6:]).mean() < 1


@each_way
def test_a_stated_rig_stands(tmp_path, way):
    assert error(way(PAIRS[:1], tmp_path, rig="mirrored")[0], MIRROR) == 0
    assert way(changed(np.fliplr)[:1], tmp_path, rig="aligned")[0].infrared_to_visible is None


def warm_people(seed):
    """A thermal picture with the dark ground and the few bright objects of a night."""
    pair, _ = scene(seed)
    return replace(pair, infrared=(255 * (pair.infrared / 255) ** 2.5).astype(np.uint8))


@each_way
@pytest.mark.parametrize("alone", [False, True])
def test_black_hot_is_inverted_and_white_hot_is_not(tmp_path, way, alone):
    pairs = [replace(pair, visible=None) if alone else pair for pair in map(warm_people, range(4))]
    for name, given in (("white", pairs), ("black", changed(np.invert, pairs))):
        for read, pair in zip(way(given, tmp_path / name), pairs, strict=True):
            assert np.array_equal(read.infrared, pair.infrared)


@each_way
def test_black_hot_under_a_cold_sky(tmp_path, way):
    assert np.array_equal(way(changed(np.invert), tmp_path)[2].infrared, PAIRS[2].infrared)


@each_way
def test_near_infrared_light_with_dark_shadows_is_not_black_hot(tmp_path, way):
    bright = np.invert(warm_people(0).infrared)
    pair = replace(PAIRS[0], visible=np.dstack([bright, bright // 2, bright // 3]), infrared=bright)
    assert np.array_equal(way([pair], tmp_path)[0].infrared, bright)


@pytest.mark.parametrize("way", [as_folder, one_by_one])
def test_the_polarity_may_be_switched_half_way(tmp_path, way):
    pairs = [warm_people(seed) for seed in range(4)]
    for read, pair in zip(way(pairs[:2] + changed(np.invert, pairs[2:]), tmp_path), pairs, strict=True):
        assert np.array_equal(read.infrared, pair.infrared)


def test_a_stated_polarity_stands(tmp_path):
    (black,) = changed(np.invert, [warm_people(0)])
    (kept,) = as_folder([black], tmp_path / "a", encoding=stated(polarity="white-hot"))
    (inverted,) = as_folder(PAIRS[:1], tmp_path / "b", encoding=stated(polarity="black-hot"))
    assert np.array_equal(kept.infrared, black.infrared)
    assert np.array_equal(inverted.infrared, 255 - PAIRS[0].infrared)


@each_way
def test_two_grey_cameras_that_are_swapped_are_refused(tmp_path, way):
    greys = [(cv2.cvtColor(pair.visible, cv2.COLOR_RGB2GRAY), pair.infrared) for pair in PAIRS]
    swapped = [as_pair(heat, light) for light, heat in greys]
    assert len(way([as_pair(light, heat) for light, heat in greys], tmp_path / "right")) == 4
    with pytest.raises(InputError, match="cameras swapped"):
        way(swapped, tmp_path / "wrong")
    assert len(way(swapped, tmp_path / "vouched for", encoding=stated(polarity="white-hot"))) == 4


def test_a_refused_swap_is_not_held_against_the_right_order():
    memory, light = SetupMemory(), cv2.cvtColor(PAIRS[0].visible, cv2.COLOR_RGB2GRAY)
    swapped = as_pair(cv2.blur(PAIRS[0].infrared, (5, 5)), light)
    for _ in range(5):
        with pytest.raises(InputError, match="cameras swapped"):
            memory.resolve(swapped, None, INFERRED, "pair")
    assert memory.resolve(as_pair(light, PAIRS[0].infrared), None, INFERRED, "pair").infrared_to_visible is None


def test_a_dark_image_takes_the_white_level_of_its_folder(tmp_path):
    pictures = [pair.visible for pair in PAIRS[:3]] + [PAIRS[3].visible // 5]
    pairs = [replace(PAIRS[0], visible=picture.astype(np.uint16) * 257, infrared=None) for picture in pictures]
    assert np.array_equal(as_folder(pairs, tmp_path)[3].visible, pictures[3])


def test_lost_frames_pass_through_a_stream_in_order():
    mirrored = changed(np.fliplr)
    lost = replace(PAIRS[0], visible=None, infrared=None, id="lost")
    frames = [lost, mirrored[0], replace(mirrored[1], visible=None), lost, mirrored[2]]
    resolved = list(resolver.resolve_stream(frames, None, "stream"))
    assert [pair.id for pair in resolved] == [pair.id for pair in frames]
    assert error(resolved[-1], MIRROR) == 0


@pytest.mark.parametrize("name", ["native/llvip", "native/m3fd", "native/dronevehicle", "vedai"])
def test_clean_real_data_is_not_inverted_mirrored_or_refused(real, name):
    records = load(real / name).records
    assert len(records) >= 9
    for record in records:
        assert record.files.encoding == INFERRED
        assert all(np.linalg.det(rig) > 0 for rig in record.files.rigs)
