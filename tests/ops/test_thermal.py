import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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


PICTURE = scene(1)[0].infrared
FORMS = {
    "picture": (PICTURE, (0, 255)),
    "counts": (PICTURE.astype(np.uint16) * 5 + 7000, (0, 1, 16383, 65535)),
    "degrees": (PICTURE * np.float32(0.1) - 5, (-9999, -3.4e38, 3.4e38, np.nan, np.inf, 900)),
}


@given(st.sampled_from(sorted(FORMS)), st.integers(0, 10**6), st.integers(1, 30))
def test_a_few_outlying_pixels_never_change_the_scaling(form, seed, count):
    clean, outliers = FORMS[form]
    random, spoilt = np.random.default_rng(seed), clean.copy()
    # Half of them fall on the grid that is measured.
    rows, columns = (random.integers(0, side // 6, count) * 6 + random.integers(0, 2, count) for side in clean.shape)
    spoilt[rows, columns] = random.choice(outliers, count)
    untouched = spoilt == clean
    assert np.abs(scaled(spoilt) - scaled(clean))[untouched].max() <= 3


@pytest.mark.parametrize(
    "part", [np.s_[:, :20], np.s_[:, 150:170], np.r_[:30, 258:288]], ids=["edge", "dead columns", "bars"]
)
@pytest.mark.parametrize(
    ("clean", "filling"),
    [
        (FORMS["counts"][0], 0),
        (FORMS["counts"][0], 65535),
        (PICTURE.astype(np.uint16) * 257, 0),
        (PICTURE // 2 + 100, 0),
        (PICTURE // 2, 255),
        (FORMS["degrees"][0], -9999),
        (PICTURE * np.float32(0.1) + 273, 0),
    ],
)
def test_filling_is_left_out_of_the_measure(clean, filling, part):
    filled, masked = clean.copy(), clean.astype(np.float32)
    filled[part], masked[part] = filling, np.nan
    assert thermal.measure(filled) == pytest.approx(thermal.measure(masked), rel=0.02)


def test_filling_of_any_shape_among_counts():
    turned = np.tril(FORMS["counts"][0], 60)
    assert thermal.measure(turned) == pytest.approx(thermal.measure(np.where(turned, turned, np.nan)), rel=0.02)


def test_a_cold_sky_is_no_filling():
    rows = np.arange(288)[:, None] - 60 + np.random.default_rng(0).normal(0, 6, (288, 384))
    picture = rows.clip(0, 255).astype(np.uint8)
    assert not picture[:30].any()
    assert thermal.measure(picture)[0] == pytest.approx(np.median(picture), abs=4)


@pytest.mark.parametrize(("dtype", "coldest"), [(np.uint8, 0), (np.int16, -12), (np.int64, -30)])
def test_whole_degrees_on_a_cold_day_are_a_picture(dtype, coldest):
    degrees = np.rint(np.interp(PICTURE, (PICTURE.min(), PICTURE.max()), (coldest, 8))).astype(dtype)
    assert thermal.fault(degrees) is None
    assert thermal.fault(np.zeros_like(degrees)) == "black"


@pytest.mark.parametrize("levels", [None, (7000.0, 900.0)])
def test_counts_of_16_bits_give_the_same_through_a_table(levels):
    counts = np.random.default_rng(0).normal(7000, 300, (512, 640)).astype(np.uint16)
    counts[0, :2] = 0, 65535
    by_table, direct = (
        thermal.scale_infrared(values, ThermalRule(), levels) for values in (counts, counts.astype(np.int32))
    )
    assert np.array_equal(by_table, direct)
