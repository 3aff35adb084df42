import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps
from support import noise, put, put_tiff, stacked

from duskdet.cameras.pairs import as_pair
from duskdet.datasets.scenes import scene
from duskdet.errors import InputError
from duskdet.io import images
from duskdet.io.tiff import Tiff

FOUR = np.dstack([noise(0), noise(1, colour=False)])
COUNTS = (7000 + 4 * np.add.outer(np.arange(80), np.arange(100))).astype(np.uint16)


@pytest.mark.parametrize(
    "options",
    [
        {"interleave": "pixel"},
        {"interleave": "band"},
        {"photometric": "RGB", "alpha": "YES"},
        {"photometric": "RGB", "alpha": "PREMULTIPLIED"},
        {"tiled": True, "compress": "lzw"},
        {"BIGTIFF": "YES"},
        None,
    ],
)
def test_every_band_layout_gives_the_same_four_bands(tmp_path, options):
    path = tmp_path / "a.tif"
    if options is None:
        cv2.imwritemulti(str(path), list(FOUR.transpose(2, 0, 1).copy()))
    else:
        put_tiff(path, FOUR, **options)
    assert np.array_equal(stacked(as_pair(None, None, path)), FOUR)


def test_a_real_mask_is_not_infrared(tmp_path):
    path = put_tiff(tmp_path / "a.tif", np.dstack([FOUR[..., :3], (FOUR[..., 3] > 99) * np.uint8(255)]))
    with pytest.raises(InputError, match="fourth band is a mask"):
        as_pair(None, None, path)
    assert np.array_equal(images.read(path).visible(), FOUR[..., :3] * (FOUR[..., 3:] > 99))


def test_one_picture_in_every_form(tmp_path):
    rgb = noise(0)
    forms = [put(tmp_path / name, rgb) for name in ("a.png", "a.bmp", "a.tif", "é 漢.PNG")]
    forms += [
        str(forms[0]),
        Image.fromarray(rgb),
        Image.fromarray(rgb).convert("RGBA"),
        rgb / 255,
        rgb.astype(np.uint16) * 257,
        rgb.astype(int),
    ]
    for form in forms:
        assert np.array_equal(as_pair(form, None).visible, rgb)


def test_counts_keep_all_their_bits(tmp_path):
    forms = (
        put(tmp_path / "a.png", COUNTS),
        put_tiff(tmp_path / "a.tif", COUNTS),
        put(tmp_path / "b.png", np.dstack([COUNTS] * 3)),
    )
    for form in (*forms, Image.fromarray(COUNTS)):
        assert np.array_equal(as_pair(None, form).infrared, COUNTS)


def test_three_equal_channels_are_one(tmp_path):
    grey = noise(0, colour=False)
    assert np.array_equal(as_pair(None, put(tmp_path / "a.png", np.dstack([grey] * 3))).infrared, grey)


def test_no_data_is_masked(tmp_path):
    degrees = COUNTS / np.float32(400)
    degrees[:5] = -9999
    read = images.read(put_tiff(tmp_path / "a.tif", degrees, nodata=-9999)).infrared()
    assert np.isnan(read[:5]).all()
    assert np.array_equal(read[5:], degrees[5:])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_follows_the_display(tmp_path, orientation, suffix):
    exif, upright = Image.Exif(), Image.fromarray(cv2.blur(noise(0), (9, 9)) * 3)
    exif[274] = orientation
    upright.save(path := tmp_path / f"a{suffix}", exif=exif)
    stored = Image.open(path).copy() if suffix == ".jpg" else upright
    stored.getexif()[274] = orientation
    shown = ImageOps.exif_transpose(stored)
    assert images.displayed_size(path) == shown.size
    assert np.abs(images.read(path).visible().astype(int) - np.asarray(shown)).mean() < 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_truncated_files_are_named(tmp_path, suffix, share):
    whole = put(tmp_path / f"whole{suffix}", noise(0)).read_bytes()
    with pytest.raises(InputError, match=r"cut\.\w+: .*(empty|truncated)"):
        images.read(put(tmp_path / f"cut{suffix}", whole[: int(share * len(whole))]))


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("compress", [None, "deflate"])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_a_tiff_that_ends_among_its_pixels_is_named(tmp_path, tiled, compress, interleave):
    """GDAL writes the tags first, so such a file still opens."""
    pixels = np.random.default_rng(0).integers(1, 255, (3, 512, 512), np.uint8)
    layout = {"tiled": tiled, "compress": compress, "interleave": interleave}
    with rasterio.open(path := tmp_path / "a.tif", "w", "GTiff", 512, 512, 3, dtype="uint8", **layout) as file:
        file.write(pixels)
    assert (images.read(path).pixels == pixels.transpose(1, 2, 0)).all()
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match="truncated"):
        images.read(path)
    with Tiff(path) as tiff, pytest.raises(InputError, match="truncated"):
        tiff.read((400, 500, 512, 512))


def test_trailing_bytes_are_read_and_left_alone(tmp_path):
    path = put(tmp_path / "a.jpg", content := images.encode(noise(0)) + b"more")
    assert images.read(path).pixels.shape == (80, 100, 3)
    assert path.read_bytes() == content


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    Image.new("L", (1, 1)).save(stream := io.BytesIO(), "png")
    header = b"IHDR" + struct.pack(">IIBBBBB", 60000, 60000, 8, 0, 0, 0, 0)
    content = stream.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + stream.getvalue()[33:]
    with pytest.raises(InputError, match="past the limit of 250 megapixels"):
        images.read(put(tmp_path / "a.png", content))


@pytest.mark.parametrize("options", [[], [cv2.IMWRITE_JPEG_PROGRESSIVE, 1], [cv2.IMWRITE_JPEG_RST_INTERVAL, 8]])
@pytest.mark.parametrize("patch", [bytes(8192), b"", bytes(range(200)) * 40], ids=["zeroed", "lost", "overwritten"])
def test_a_jpeg_that_is_damaged_in_the_middle_is_named(tmp_path, options, patch):
    whole = cv2.imencode(".jpg", scene(0, (640, 480))[0].visible, options)[1].tobytes()
    middle = len(whole) // 2
    with pytest.raises(InputError, match=r"hurt\.jpg: the image is truncated or damaged"):
        images.read(put(tmp_path / "hurt.jpg", whole[:middle] + patch + whole[middle + 8192 :]))


def test_padding_and_black_areas_are_no_damage(tmp_path):
    picture = np.zeros((1200, 1600, 3), np.uint8)
    picture[:80, :100] = noise(0)
    whole = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1].tobytes()
    assert bytes(2000) in whole
    expected = np.asarray(Image.open(io.BytesIO(whole)))
    for content in (whole, whole[:-2] + bytes(300) + whole[-2:], whole[:-2] + b"\x12" * 9 + whole[-2:]):
        assert np.array_equal(images.read(put(tmp_path / "a.jpg", content)).visible(), expected)
