import cv2
import numpy as np
import pytest
from matplotlib import colormaps
from support import noise

from duskdet.cameras.encoding import stated
from duskdet.cameras.pairs import as_pair
from duskdet.datasets.scenes import scene
from duskdet.errors import InputError
from duskdet.types import INFERRED

PAIR, _ = scene(0)
GREY = cv2.normalize(cv2.GaussianBlur(PAIR.infrared, (0, 0), 1.5), None, 0, 255, cv2.NORM_MINMAX)


def through_jpeg(rgb):
    return cv2.imdecode(cv2.imencode(".jpg", rgb[..., ::-1])[1], cv2.IMREAD_COLOR_RGB)


def infrared_of(picture, encoding=INFERRED):
    return as_pair(None, picture, encoding=encoding).infrared


def difference(found):
    return np.abs(found.astype(int) - GREY).mean()


@pytest.mark.parametrize("name", ["JET", "RAINBOW", "TURBO", "HOT", "INFERNO"])
def test_known_palettes_are_undone(name):
    coloured = cv2.applyColorMap(GREY, getattr(cv2, f"COLORMAP_{name}"))[..., ::-1]
    said = []
    assert difference(as_pair(PAIR.visible, coloured, notice=said.append).infrared) < 0.5
    assert "false-colour" in str(said[0])
    assert difference(infrared_of(through_jpeg(coloured))) < 2


@pytest.mark.parametrize("name", ["rainbow", "jet", "nipy_spectral"])
def test_matplotlibs_palettes_are_undone(name):
    assert difference(infrared_of(colormaps[name](GREY, bytes=True)[..., :3])) < 8


def test_a_palette_that_nobody_listed_is_traced():
    stops = np.array([(0, 0, 70), (0, 150, 255), (0, 140, 20), (250, 250, 0), (200, 0, 0), (255, 200, 220)])
    table = np.column_stack([np.interp(np.arange(256), np.linspace(0, 255, 6), channel) for channel in stops.T])
    coloured = through_jpeg(table.astype(np.uint8)[GREY])
    assert np.corrcoef(infrared_of(coloured).ravel(), GREY.ravel())[0, 1] > 0.97
    assert np.corrcoef(cv2.cvtColor(coloured, cv2.COLOR_RGB2GRAY).ravel(), GREY.ravel())[0, 1] < 0.9


def test_a_tint_or_a_coloured_logo_is_no_palette():
    with_logo = np.dstack([GREY] * 3)
    with_logo[:20, :60] = 255, 0, 0
    assert np.array_equal(infrared_of(with_logo)[20:], GREY[20:])
    sepia = (GREY[..., None] * np.array([1, 0.9, 0.7])).astype(np.uint8)
    assert np.corrcoef(infrared_of(sepia).ravel(), GREY.ravel())[0, 1] > 0.999


def test_what_follows_no_palette_is_refused_unless_the_user_says_how_to_read_it():
    with pytest.raises(InputError, match=r"follows no palette.*brightness"):
        as_pair(None, noise(0))
    read = as_pair(None, noise(0), encoding=stated(palette="brightness")).infrared
    assert np.array_equal(read, cv2.cvtColor(noise(0), cv2.COLOR_RGB2GRAY))


def test_a_stated_palette_is_checked():
    coloured = cv2.applyColorMap(GREY, cv2.COLORMAP_JET)[..., ::-1]
    assert difference(infrared_of(coloured, stated(palette="jet"))) < 0.5
    with pytest.raises(InputError, match="not those of the stated palette, inferno"):
        infrared_of(coloured, stated(palette="inferno"))


@pytest.mark.parametrize("thermal", [GREY, cv2.applyColorMap(GREY, cv2.COLORMAP_JET)[..., ::-1]], ids=["grey", "jet"])
def test_a_photograph_as_the_infrared_image_is_a_swap(thermal):
    with pytest.raises(InputError, match="cameras swapped"):
        as_pair(thermal, PAIR.visible)
