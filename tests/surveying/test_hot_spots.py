import struct

import cv2
import numpy as np
import pytest

import duskdet
from duskdet.ops import boxes
from duskdet.surveying.temperature import Calibration, read_celsius


@pytest.fixture(scope="module")
def hot_spots():
    return duskdet.load("hot-spots")


def scene(*rectangles, contrast=150):
    """Counts with a gradient and noise, and warm rectangles as a lens blurs them."""
    warm = np.zeros((300, 410), np.float32)
    for left, top, right, bottom in rectangles:
        warm[top:bottom, left:right] = contrast
    noise = np.random.default_rng(0).normal(0, 4, warm.shape)
    return (7800 + np.linspace(0, 90, 410) + noise + cv2.GaussianBlur(warm, (0, 0), 0.8)).astype(np.uint16)


def test_spots_of_any_size_are_found_once_in_any_unit(hot_spots):
    spots = [(30, 40, 34, 44), (100, 50, 108, 70), (112, 200, 118, 206), (126, 200, 132, 206), (250, 120, 310, 160)]
    counts = scene(*spots)
    for image in (counts, counts.astype(np.float32) * 0.04 - 290):
        found = hot_spots.predict(infrared=image)
        assert len(found) == len(spots)
        assert boxes.iou(np.array(spots, np.float32)[:, None], found.xyxy).max(1).min() > 0.5


def test_edges_lines_cold_spots_stuck_pixels_and_holes_are_no_spots(hot_spots):
    counts = scene((0, 0, 120, 300), (0, 200, 410, 204)).astype(np.float32)
    counts[50:56, 300:306] -= 200
    counts[100, 250] = 16000
    counts[240:280, 200:260] = np.nan
    assert len(hot_spots.predict(infrared=counts)) == 0


def test_a_warmer_spot_scores_higher(hot_spots):
    faint, clear = (hot_spots.predict(infrared=scene((50, 50, 56, 56), contrast=each)) for each in (40, 200))
    assert 0.5 < faint.score[0] < clear.score[0]


def camera_record(emissivity=0.9):
    """A Zenmuse XT2's constants."""
    record = bytearray(0x310)
    record[0] = 2
    struct.pack_into("<8f", record, 0x20, emissivity, 40, 278.15, 288.15, 288.15, 1, 0, 0.6)
    struct.pack_into("<3f", record, 0x58, 366154, 1428, 1)
    struct.pack_into("<5f", record, 0x70, 0.006569, 0.01262, -0.002276, -0.00667, 1.9)
    struct.pack_into("<if", record, 0x308, -284, 1)
    return bytes(record)


def test_temperatures_agree_with_flyr():
    celsius = Calibration.parse(camera_record()).celsius(np.array([2000, 3000, 4000, 0]))
    np.testing.assert_allclose(celsius, [-10.15, 19.06, 41.47, np.nan], atol=0.5)


def test_temperatures_are_never_guessed(real):
    assert Calibration.parse(camera_record(emissivity=0)) is None
    assert Calibration.parse(bytes(0x310)) is None
    assert read_celsius(real / "cameras/dji/DJI_20250101120000_0003_T.JPG") is None
