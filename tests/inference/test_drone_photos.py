"""`predict` on photos with pose tags. A stand-in for the network finds a box at a known pixel of each."""

import csv

import numpy as np
import pyogrio
import pytest
import shapely
from PIL import Image
from PIL.ExifTags import IFD, Base
from pyproj import Geod
from support import detections, noise

import duskdet
from duskdet.errors import InputError

LONGITUDE, LATITUDE, HEIGHT_M = 151.2, -33.9, 50
FOCAL_PX = 36 * 400 / np.hypot(36, 24)
"""Of a 36 mm equivalent lens on 320 x 240 pixels."""


def put_photo(path, yaw=0, pitch=-90, height=HEIGHT_M, lens=True, position=True):
    tags = {"RelativeAltitude": height, "GimbalYawDegree": yaw, "GimbalPitchDegree": pitch, "GimbalRollDegree": 0}
    if position:
        tags |= {"GpsLatitude": LATITUDE, "GpsLongitude": LONGITUDE}
    attributes = " ".join(f'drone-dji:{name}="{value}"' for name, value in tags.items())
    exif = Image.Exif()
    if lens:
        exif.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = 36
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(noise(0, (320, 240))).save(path, exif=exif, xmp=f"<rdf:Description {attributes}/>".encode())
    return path


@pytest.fixture
def detector(monkeypatch):
    """Finds one object, 100 pixels above the picture's centre, and notes the size of what it is shown."""
    loaded = duskdet.load("street", "onnxruntime")
    loaded.spec, loaded.shown = loaded.spec.replace(pixel_scale=1, fixed_scale=True), []

    def infer(canvas, *_):
        loaded.shown.append(canvas.pixels.shape[1])
        return detections([[155, 15, 165, 25]], classes=loaded.spec.classes)

    monkeypatch.setattr(loaded, "infer", infer)
    return loaded


def positions(path):
    if path.suffix == ".csv":
        with path.open() as file:
            return [(float(row["longitude"] or "nan"), float(row["latitude"] or "nan")) for row in csv.DictReader(file)]
    points = shapely.from_wkb(pyogrio.raw.read(path)[2])
    return list(zip(shapely.get_x(points), shapely.get_y(points), strict=True))


@pytest.mark.parametrize("suffix", ["csv", "geojson", "gpkg", "shp", "kml"])
def test_detections_are_placed_on_the_ground(detector, tmp_path, caplog, suffix):
    put_photo(tmp_path / "card/1.jpg", yaw=90)
    put_photo(tmp_path / "card/2.jpg", yaw=-135, pitch=-45)
    put_photo(tmp_path / "card/3.jpg", pitch=-10)
    put_photo(tmp_path / "card/4.jpg", position=False)
    done = duskdet.predict(tmp_path / "card", model=detector, out=tmp_path / f"a.{suffix}")
    level, oblique, sky, untagged = positions(done.out)
    above_centre = np.arctan(100 / FOCAL_PX)
    for found, azimuth, from_nadir in ((level, 90, above_centre), (oblique, -135, np.pi / 4 + above_centre)):
        geod = Geod(ellps="WGS84")
        truth = geod.fwd(LONGITUDE, LATITUDE, azimuth, HEIGHT_M * np.tan(from_nadir))[:2]
        assert geod.inv(*found, *truth)[2] < 0.02
    assert np.isnan([sky, untagged]).all()
    assert (done.errors, caplog.text.count("4.jpg: what is found has no position")) == ([], 1)


def test_an_unknown_lens_is_asked_for(detector, tmp_path):
    photo = put_photo(tmp_path / "1.jpg", lens=False)
    with pytest.raises(InputError, match="--field-of-view"):
        duskdet.predict(photo, model=detector, out=tmp_path / "a.geojson")
    duskdet.predict(photo, model=detector, out=tmp_path / "a.geojson", field_of_view=90)
    ((longitude, latitude),) = positions(tmp_path / "a.geojson")
    assert Geod(ellps="WGS84").inv(LONGITUDE, LATITUDE, longitude, latitude)[2] == pytest.approx(25, abs=0.02)


def test_the_height_sets_the_scale_of_a_model_that_knows_its_ground_resolution(detector, tmp_path):
    for name, height in (("1", HEIGHT_M), ("2", 2 * HEIGHT_M), ("3", 5000)):
        put_photo(tmp_path / f"card/{name}.jpg", height=height)
    list(duskdet.stream(tmp_path / "card", model=detector))
    assert detector.shown == [320] * 3
    detector.spec, detector.shown = detector.spec.replace(ground_m=HEIGHT_M / FOCAL_PX), []
    duskdet.predict(tmp_path / "card", model=detector, out=tmp_path / "a.jsonl")
    assert sorted(detector.shown) == pytest.approx([320, 640, 4 * 320], rel=0.03)


@pytest.mark.parametrize(("pitch", "height", "sentences"), [(-90, 50, 1), (0, 2, 0)])
def test_street_names_the_better_model_for_photos_from_the_air(pitch, height, sentences, tmp_path, caplog):
    photo = put_photo(tmp_path / "a.jpg", pitch=pitch, height=height, lens=False)
    duskdet.predict(photo, out=tmp_path / "found.jsonl")
    assert caplog.text.count("`--model aerial`") == sentences
