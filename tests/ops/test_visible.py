import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from duskdet.cameras.pairs import as_pair
from duskdet.datasets.scenes import scene
from duskdet.ops.visible import is_reflectance, white_level

DAY, NIGHT = (scene(seed, (192, 160))[0] for seed in (0, 1))


@given(st.sampled_from([1, 255, 1023, 4095, 16383, 65535]), st.integers(0, 10**6), st.integers(1, 60))
def test_a_few_outlying_pixels_never_change_the_scaling(white, seed, count):
    random = np.random.default_rng(seed)
    values = DAY.visible / 255 * white
    if white == 1:
        spoilt, outliers = values.astype(np.float32), [1.6, 40, 3e38, -9999, np.inf, np.nan]
    else:
        spoilt, outliers = np.rint(values).astype(np.uint16), [0, 5000, 40000, 65535]
    rows, columns = (random.integers(0, side, count) for side in spoilt.shape[:2])
    spoilt[rows, columns] = random.choice(outliers, (count, 1))
    differs = (as_pair(spoilt, None).visible != DAY.visible).any(2)
    differs[rows, columns] = False
    assert not differs.any()


def test_a_saturated_area_decides_nothing_but_a_street_lamp_does():
    twelve_bits = DAY.visible.astype(np.uint16) * 16
    twelve_bits[:40] = 65535
    assert white_level(twelve_bits) == 4095
    dark = np.full((160, 192, 3), 900, np.uint16)
    dark[:12, :12] = 50_000
    assert white_level(dark) == 65535


@pytest.mark.parametrize(
    ("gain", "offset", "dtype", "expected"),
    [
        (257, 0, np.uint16, True),
        (16, 0, np.uint16, True),
        (1 / 255, 0, np.float32, True),
        (5, 7000, np.uint16, False),
        (10, 28_000, np.uint16, False),
        (0.1, 2, np.float32, False),
        (0.1, 273, np.float32, False),
    ],
)
def test_reflected_light_is_told_from_heat(gain, offset, dtype, expected):
    assert is_reflectance((NIGHT.infrared.astype(float) * gain + offset).astype(dtype)) == expected
