import numpy as np
import pytest

from duskdet.web.pictures import CameraImage


@pytest.mark.parametrize(("enlargement", "scale"), [(4, 1), (4, 0.5), (0.25, 4), (0.25, 1)])
def test_a_window_of_a_registered_camera_shows_each_spot_where_its_box_is(enlargement, scale):
    pixels = np.zeros((300, 400), np.uint8)
    pixels[142:158, 232:248] = 255
    cos, sin = enlargement * np.cos(0.1), enlargement * np.sin(0.1)
    homography = np.array([[cos, -sin, -30], [sin, cos, 17], [0, 0, 1]])
    x, y, _ = homography @ (240, 150, 1)
    left, top = int(x) - 70, int(y) - 55
    image = CameraImage(pixels, homography)
    crop = image.crop((left, top, left + 120, top + 120), scale)
    rows, columns = np.indices(crop.shape) + 0.5
    seen = np.array([np.average(columns, weights=crop), np.average(rows, weights=crop)]) / scale
    assert seen == pytest.approx((x - left, y - top), abs=0.15)
    assert not image.crop((-900, -900, -800, -800), scale).any()
