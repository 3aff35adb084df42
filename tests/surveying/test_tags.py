import numpy as np
import pytest
from flights import camera_to_ground, save_photo
from PIL import Image
from PIL.ExifTags import Base

from duskdet.surveying.pose import Lens, locate
from duskdet.surveying.tags import read_tags

PIXELS = np.zeros((512, 640), np.uint8)
DOWN = {"RelativeAltitude": "+30.10", "GimbalYawDegree": "-115.40", "GimbalPitchDegree": "-89.90"}


def tags_of(folder, position=(-48.4467, -1.4584), exif=None, **xmp):
    stated = {name: value for name, value in (DOWN | xmp).items() if value is not None}
    return read_tags(save_photo(folder / "photo.jpg", PIXELS, position, stated, exif))


def with_packet(path, properties, in_exif=False, orientation=1):
    packet = f"<rdf:RDF><rdf:Description {properties}</rdf:Description></rdf:RDF>".encode()
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    if in_exif:
        exif[Base.XMLPacket] = packet
    Image.fromarray(PIXELS).save(path, exif=exif, xmp=None if in_exif else packet)
    return read_tags(path)


def test_a_pose_south_and_west(tmp_path):
    tags = tags_of(tmp_path, AbsoluteAltitude="+10.88", RtkFlag="50")
    assert tuple(dict(tags.pose).values()) == pytest.approx((-1.4584, -48.4467, 30.1, -115.4, -89.9, 0))
    assert (tags.lens, tags.problem, tags.altitude_m, tags.rtk) == (None, None, 10.88, True)


def test_xmp_as_elements_inside_exif_with_djis_spelling(tmp_path):
    values = DOWN | {"GpsLatitude": "41.5", "GpsLongtitude": "-77.2"}
    elements = "".join(f"<drone-dji:{name}>{value}</drone-dji:{name}>" for name, value in values.items())
    pose = with_packet(tmp_path / "xt2.jpg", f">{elements}", in_exif=True).pose
    assert (pose.latitude, pose.longitude, pose.yaw_deg) == (41.5, -77.2, -115.4)


def test_pix4d_angles_look_straight_down_at_zero(tmp_path):
    values = {"GpsLatitude": 1, "GpsLongitude": 2, "AboveGroundAltitude": 50, "Yaw": 30, "Pitch": 20, "Roll": 0}
    pose = with_packet(tmp_path / "a.jpg", " ".join(f'Camera:{name}="{value}"' for name, value in values.items()) + ">")
    np.testing.assert_allclose(pose.pose.rotation, camera_to_ground(30, -70, 0), atol=1e-9)


@pytest.mark.parametrize(("orientation", "shown_at"), [(3, (540, 462)), (6, (462, 100)), (8, (50, 540))])
def test_a_rotated_photo_shows_the_same_ground(tmp_path, orientation, shown_at):
    values = DOWN | {"GpsLatitude": 1, "GpsLongitude": 2, "GimbalPitchDegree": -60}
    properties = " ".join(f'drone-dji:{name}="{value}"' for name, value in values.items()) + ">"
    places = []
    for turn, pixel in ((1, (100, 50)), (orientation, shown_at)):
        tags = with_packet(tmp_path / "a.jpg", properties, orientation=turn)
        places.append(locate(tags.pose, Lens(size=tags.size, focal_px=700), np.array([pixel])))
    np.testing.assert_allclose(*places, atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"position": None}, "no position"),
        ({"position": (0, 0)}, "no satellite fix"),
        ({"position": (10, 95)}, "absurd latitude"),
        ({"RelativeAltitude": "+99999"}, "absurd height"),
        ({"RelativeAltitude": "nan"}, "no height"),
        ({"GimbalPitchDegree": None}, "no gimbal pitch"),
        ({"GimbalPitchDegree": "-900"}, "absurd gimbal pitch"),
        ({"GimbalPitchDegree": "+0.00", "GimbalYawDegree": "+0.00"}, "all 0"),
    ],
)
def test_missing_or_absurd_tags_give_no_pose_and_say_why(tmp_path, changes, cause):
    tags = tags_of(tmp_path, **changes)
    assert tags.pose is None and cause in tags.problem


MILLIMETRES = {Base.FocalLength: 13.0, Base.FocalPlaneResolutionUnit: 4}


@pytest.mark.parametrize(
    ("exif", "focal_px"),
    [
        ({Base.FocalLength: 9.1, Base.FocalLengthIn35mmFilm: 40}, 9.1 / 0.012),
        (MILLIMETRES | {Base.FocalPlaneXResolution: 10.88, Base.FocalPlaneYResolution: 8.704}, 13 / 0.017),
        (MILLIMETRES | {Base.FocalPlaneXResolution: 58.82, Base.FocalPlaneYResolution: 58.82}, 13 / 0.017),
        (MILLIMETRES | {Base.FocalPlaneXResolution: 117.64, Base.ExifImageWidth: 1280}, 13 / 0.017),
        ({Base.FocalLength: 19.0}, None),
        ({Base.FocalLengthIn35mmFilm: 0}, None),
        ({Base.FocalLengthIn35mmFilm: 40, Base.DigitalZoomRatio: 2.0}, None),
    ],
)
def test_the_lens_is_read_and_never_assumed(tmp_path, exif, focal_px):
    lens = tags_of(tmp_path, exif=exif).lens
    assert (lens and lens.focal_px) == (focal_px and pytest.approx(focal_px, rel=0.005))
