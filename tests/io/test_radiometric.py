import struct

import cv2
import numpy as np
import pytest
from support import put

from duskdet.cameras.pairs import as_pair
from duskdet.datasets.scenes import scene
from duskdet.errors import InputError
from duskdet.io import images, radiometric

SCENE, _ = scene(1, (320, 256))
COUNTS = SCENE.infrared.astype(np.uint16) * 8 + 7000


def jpeg(grey, *segments):
    plain = cv2.imencode(".jpg", cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO))[1].tobytes()
    stored = (bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body for marker, body in segments)
    return plain[:2] + b"".join(stored) + plain[2:]


def in_parts(data):
    return [data[start : start + 60_000] for start in range(0, len(data), 60_000)]


def dji(picture=SCENE.infrared, marker=0xE3):
    return jpeg(picture, *((marker, part) for part in in_parts(COUNTS.astype("<u2").tobytes())))


def flir_segments(body, calibration=b"planck"):
    record = struct.pack("<HHH26x", 2, 320, 256) + body
    index = struct.pack(">H10xII12x", 1, 128, len(record))
    index += struct.pack(">H10xII12x", 0x20, 128 + len(record), len(calibration))
    container = b"FFF\0" + bytes(16) + struct.pack(">III32x", 100, 64, 2) + index + record + calibration
    return [(0xE1, b"FLIR\0\1" + bytes([number, 1]) + part) for number, part in enumerate(in_parts(container))]


@pytest.mark.parametrize("marker", [0xE3, 0xE4], ids=["most cameras", "XT S"])
def test_dji_counts(tmp_path, marker):
    assert np.array_equal(images.read(put(tmp_path / "a.jpg", dji(marker=marker))).infrared(), COUNTS)


def test_real_dji_counts(real):
    expected = cv2.imread(str(real / "cameras/dji_raw_counts.png"), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(images.read(next((real / "cameras/dji").glob("*_T.JPG"))).infrared(), expected)


@pytest.mark.parametrize(
    "body", [COUNTS.astype("<u2").tobytes(), cv2.imencode(".png", COUNTS.byteswap())[1].tobytes()], ids=["raw", "png"]
)
def test_flir_counts_and_calibration(tmp_path, body):
    segments = flir_segments(body)
    content = jpeg(SCENE.infrared, *segments)
    assert np.array_equal(images.read(put(tmp_path / "a.jpg", content)).infrared(), COUNTS)
    assert radiometric.read(content, (320, 256)).flir_calibration == b"planck"
    with pytest.raises(InputError, match="FLIR raw data is damaged"):
        images.read(put(tmp_path / "b.jpg", jpeg(SCENE.infrared, segments[0])))


@pytest.mark.parametrize(
    "window", [(60, 48, 260, 208), (50, 22, 320, 238), (0, 0, 310, 248), (120, 96, 200, 160), (0, 5, 320, 261)]
)
def test_counts_follow_a_digitally_zoomed_picture(tmp_path, window):
    left, top, right, bottom = window
    picture = cv2.resize(np.pad(SCENE.infrared, (0, 5), "edge")[top:bottom, left:right], (320, 256))
    bands = images.read(put(tmp_path / "a.jpg", dji(picture)))
    assert bands.counts_window == pytest.approx(window, abs=1)
    assert np.corrcoef(bands.infrared().ravel(), picture.ravel())[0, 1] > 0.98


def test_a_picture_that_matches_nothing_leaves_the_counts_as_they_are(tmp_path):
    unrelated = cv2.blur(np.random.default_rng(0).integers(0, 255, (256, 320), np.uint8), (5, 5))
    assert np.array_equal(images.read(put(tmp_path / "a.jpg", dji(unrelated))).infrared(), COUNTS)


def test_a_picture_may_lack_its_last_blocks_but_no_more(tmp_path):
    assert np.array_equal(images.read(put(tmp_path / "a.jpg", dji()[:-60])).infrared(), COUNTS)
    with pytest.raises(InputError, match=r"b\.jpg: the image is truncated"):
        images.read(put(tmp_path / "b.jpg", dji()[:-6000]))


def test_a_radiometric_file_given_as_the_visible_image_is_refused(tmp_path):
    with pytest.raises(InputError, match="cameras swapped"):
        as_pair(put(tmp_path / "a.jpg", dji()), SCENE.visible)
