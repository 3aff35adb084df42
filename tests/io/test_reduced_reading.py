"""A large file that is read with fewer pixels gives the canvas that the whole of it gives."""

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.enums import Resampling
from support import put, put_tiff, stacked

import duskdet
from duskdet.cameras.pairs import read_pair
from duskdet.datasets.scenes import scene
from duskdet.errors import InputError
from duskdet.models.families import preset_spec
from duskdet.ops.preprocess import prepare
from duskdet.types import PairFiles

SPEC = preset_spec("dusk-n", ("a",)).replace(pixel_scale=1 / 5)
SCENE = scene(2, (320, 240))[0]


def assert_alike(files, reduced_shape):
    reduced, whole = read_pair(files, spec=SPEC), read_pair(files)
    assert (reduced.visible.shape[:2], reduced.size) == (reduced_shape, whole.size)
    first, second = prepare(reduced, SPEC), prepare(whole, SPEC)
    assert (first.extent, first.pixels.shape) == (second.extent, second.pixels.shape)
    error = np.abs(first.pixels.astype(int) - second.pixels).mean()
    one_pixel_off = np.abs(first.pixels[1:, 1:].astype(int) - second.pixels[:-1, :-1]).mean()
    assert error < one_pixel_off / 2


@pytest.mark.parametrize(
    ("size", "orientation", "shape"),
    [((1600, 1200), 1, (300, 400)), ((1600, 1200), 6, (400, 300)), ((1602, 1200), 1, (600, 801)),
     ((1601, 1200), 1, (1200, 1601)), ((800, 600), 1, (600, 800))],
)  # fmt: skip
@pytest.mark.parametrize("rigs", [(), (np.array([[4.0, 0.2, 30], [0, 4, -20], [0, 0, 1]]),)], ids=["aligned", "rig"])
def test_a_jpeg(tmp_path, size, orientation, shape, rigs):
    tags = Image.Exif()
    tags[274] = orientation
    Image.fromarray(cv2.resize(SCENE.visible, size)).save(tmp_path / "a.jpg", quality=95, exif=tags)
    assert_alike(PairFiles("a", tmp_path / "a.jpg", put(tmp_path / "b.png", SCENE.infrared), rigs=rigs), shape)


def test_a_damaged_jpeg_is_still_named(tmp_path):
    whole = put(tmp_path / "a.jpg", cv2.resize(SCENE.visible, (1600, 1200))).read_bytes()
    with pytest.raises(InputError, match="truncated or damaged"):
        read_pair(PairFiles("a", put(tmp_path / "a.jpg", whole[: len(whole) // 2])), spec=SPEC)


@pytest.mark.parametrize(("factors", "shape"), [([], (1000, 1400)), ([2, 4, 8], (250, 350)), ([8], (1000, 1400))])
def test_a_map_is_read_from_its_overviews(tmp_path, factors, shape):
    path = put_tiff(tmp_path / "a.tif", cv2.resize(stacked(SCENE), (1600, 1200)), photometric="MINISBLACK", tiled=True)
    with rasterio.open(path, "r+") as file:
        file.build_overviews(factors, Resampling.average)
    assert_alike(PairFiles("a", stacked=path, window=(120, 80, 1520, 1080)), shape)


def test_pictures_are_drawn_on_the_whole_image(run, tmp_path):
    visible = put(tmp_path / "a.jpg", cv2.resize(SCENE.visible, (1600, 1200)))
    model = duskdet.load(run, pixel_scale=run.load().spec.pixel_scale / 5)
    duskdet.predict(visible, model=model, out=tmp_path / "plain.jsonl")
    duskdet.predict(visible, model=model, out=tmp_path / "drawn.jsonl", draw=tmp_path / "pictures")
    assert (tmp_path / "plain.jsonl").read_text() == (tmp_path / "drawn.jsonl").read_text()
    assert Image.open(tmp_path / "pictures/a.jpg").size == model.draw(model.predict(visible), visible).size
