import numpy as np
import pytest
from flights import camera_to_ground
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod

from duskdet.surveying.pose import Lens, LocalFrame, Pose, angles_of, ground_resolution, locate, rotation_of
from duskdet.surveying.spots import radius_90

LENS = Lens(size=(640, 512), focal_px=800)
GEOD = Geod(ellps="WGS84")
angles = st.floats(-180, 180)


@given(angles, st.floats(-90, 90), angles)
def test_rotations_agree_with_scipy_and_survive_a_round_trip(yaw, pitch, roll):
    rotation = rotation_of(yaw, pitch, roll)
    np.testing.assert_allclose(rotation, camera_to_ground(yaw, pitch, roll), atol=1e-12)
    np.testing.assert_allclose(rotation_of(*angles_of(rotation)), rotation, atol=1e-9)


@given(st.floats(-75, 75), angles, angles, st.floats(-90, -35), st.floats(0, 640), st.floats(0, 512))
def test_a_pixel_lands_where_the_geodesic_does(latitude, longitude, yaw, pitch, x, y):
    pose = Pose(latitude=latitude, longitude=longitude, height_m=60, yaw_deg=yaw, pitch_deg=pitch)
    east, north, up = camera_to_ground(yaw, pitch, 0) @ (x - 320, y - 256, 800)
    expected = GEOD.fwd(longitude, latitude, np.degrees(np.arctan2(east, north)), np.hypot(east, north) * 60 / -up)
    assert GEOD.inv(*locate(pose, LENS, np.array([[x, y]]))[0], *expected[:2])[2] < 0.05


def test_the_top_of_a_photo_is_ahead_and_its_right_is_right():
    pose = Pose(latitude=-30, longitude=20, height_m=80, yaw_deg=90, pitch_deg=-90)
    offsets = LocalFrame(20, -30).to_metres(locate(pose, LENS, np.array([[320, 156], [420, 256]])))
    np.testing.assert_allclose(offsets, [[10, 0], [0, -10]], atol=1e-6)
    assert ground_resolution(pose, LENS) == pytest.approx(0.1)


def test_the_sky_has_no_position():
    pose = Pose(latitude=50, longitude=8, height_m=30, yaw_deg=0, pitch_deg=0)
    places = locate(pose, LENS, np.array([[320, 10], [320, 256], [320, 270], [320, 500]]))
    assert np.isnan(places[:, 0]).tolist() == [True, True, True, False]
    assert np.isnan(locate(pose.replace(height_m=-20), LENS, np.array([[320, 500]]))).all()


@pytest.mark.parametrize("minor", [0, 0.5, 1.5, 2])
def test_the_error_radius_holds_nine_tenths(minor):
    errors = np.random.default_rng(0).normal(size=(100_000, 2)) * (2, minor)
    radius = radius_90(np.diag([4, minor**2])[None])[0]
    assert (np.hypot(*errors.T) < radius).mean() == pytest.approx(0.9, abs=0.006)
