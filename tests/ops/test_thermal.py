import numpy as np
import pytest

from duskdet.datasets.scenes import scene
from duskdet.ops import thermal
from duskdet.spec import ThermalRule


def scaled(values):
    return thermal.scale_infrared(values, ThermalRule()).astype(int)


def test_pictures_counts_and_degrees_look_alike():
    picture = scene(1)[0].infrared
    for other in (picture.astype(np.uint16) * 9 + 7000, picture.astype(np.uint16) * 16, picture * np.float32(0.1) - 5):
        assert np.abs(scaled(other) - scaled(picture)).max() <= 1


@pytest.mark.parametrize("noise", [0, 3])
def test_a_tiny_target_survives_hot_and_dead_pixels(noise):
    counts = np.rint(np.random.default_rng(0).normal(7800, noise, (240, 320))).astype(np.uint16)
    counts[100:103, 100:103] = 7900
    counts[::60, ::80], counts[5::60, 5::80] = 65535, 0
    picture = scaled(counts)
    assert picture[101, 101] - np.median(picture) > 80
    assert picture[10:50, 10:70].std() < 12
    assert thermal.fault(counts) is None


def test_no_data_is_zero_and_moves_nothing_else():
    degrees = scene(1)[0].infrared * np.float32(0.1)
    holed = degrees.copy()
    holed[200:204, :30], holed[0, 0] = np.nan, np.inf
    known = np.isfinite(holed)
    assert not scaled(holed)[~known].any()
    assert np.abs(scaled(holed) - scaled(degrees))[known].max() <= 2


@pytest.mark.parametrize(
    ("low", "high", "fault"), [(0, 6, "black"), (250, 256, "saturated"), (128, 129, "blank"), (0, 40, None)]
)
def test_dead_images(low, high, fault):
    assert thermal.fault(np.random.default_rng(0).integers(low, high, (90, 120), np.uint8)) == fault


def test_one_light_in_the_dark_is_a_picture():
    image = np.zeros((480, 640, 3), np.uint8)
    image[201:204, 301:304] = 200
    assert thermal.fault(image) is None
