import csv
import json
import shutil
import zipfile
from dataclasses import replace
from datetime import datetime

import numpy as np
import pyogrio
import pytest
import shapely
from flights import Flight, camera_to_ground, save_photo
from PIL import Image
from PIL.ExifTags import Base

import duskdet
from duskdet import cli
from duskdet.api.survey import write_results
from duskdet.errors import InputError
from duskdet.inference import batch
from duskdet.inference.detector import Detector
from duskdet.surveying import adjustment, features
from duskdet.surveying.state import Decision, Survey


def survey(card, **options):
    out = card.with_name(f"{card.name}-out")
    return duskdet.survey(card, out=out, **{"model": "hot-spots"} | options), out


def properties(out):
    return [feature["properties"] for feature in json.loads((out / "finds.geojson").read_text())["features"]]


def small_flight(**settings):
    return Flight(**{"strips": 2, "per_strip": 4, "objects": 8} | settings)


def assert_right(flight, out):
    score = flight.score(out)
    assert score["once_within_1_m"] >= 0.95 and score["pairs_kept"] == 1 and score["false"] == 0, score
    assert score["within_error"] >= 0.9 and score["median_error_m"] < 3, score


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"pitch_deg": -50, "origin": (-70.6, -33.4), "compass_bias_deg": -12, "per_strip": 8, "seed": 1},
        {"lens_in_tags": False, "equivalent_mm": 58, "height_m": 55, "origin": (179.9998, -16.8)},
        {"texture": 0, "seed": 2},
        {"hills_m": 12, "flipped": range(6, 12)},
    ],
    ids=["level", "oblique, south", "unknown lens, date line", "no texture", "hills, yaw half a turn off"],
)
def test_each_object_appears_once_within_a_metre(tmp_path, settings):
    flight = Flight(**settings)
    assert_right(flight, survey(flight.write(tmp_path / "card"))[1])


def test_tags_that_are_seconds_old_still_give_each_object_once(tmp_path):
    flight = Flight(strips=2, per_strip=12, lag_s=3)
    result, out = survey(flight.write(tmp_path / "card"))
    assert result.finds == {"hot spot": 24} and flight.score(out)["within_error"] >= 0.9


def test_two_flights_and_several_blocks_share_their_finds(tmp_path, monkeypatch):
    monkeypatch.setattr(adjustment, "BLOCK_PHOTOS", 20)
    flight = Flight()
    flight.write(tmp_path / "card/first")
    later = replace(flight, compass_bias_deg=-8, position_bias_m=(0.6, -0.4), start=datetime(2025, 6, 1, 7))
    later.write(tmp_path / "card/second")
    out = survey(tmp_path / "card")[1]
    assert_right(flight, out)
    assert all({name.split("/")[0] for name in find["photos"]} == {"first", "second"} for find in properties(out))


def test_an_elevation_model_places_what_no_overlap_can(tmp_path):
    flight = Flight(strips=1, per_strip=1, objects=8, hills_m=25, pitch_deg=-50, compass_bias_deg=0, position_noise_m=0)
    flat = survey(flight.write(tmp_path / "flat"))[1]
    hilly = survey(flight.write(tmp_path / "hilly"), elevation=flight.write_elevation(tmp_path / "dem.tif"))[1]
    assert flight.score(hilly)["median_miss_m"] < 0.8 and flight.score(hilly)["false"] == 0
    assert flight.score(flat)["once_within_1_m"] < 0.2

    elsewhere = replace(flight, origin=(9, 48)).write_elevation(tmp_path / "elsewhere.tif")
    photo = next((tmp_path / "flat").iterdir())
    for path, cause in ((elsewhere, "has no heights"), (photo, "GeoTIFF"), (tmp_path / "none.tif", "no such file")):
        with pytest.raises(InputError, match=cause):
            duskdet.survey(tmp_path / "flat", out=tmp_path / "refused", model="hot-spots", elevation=path)


def test_what_one_photo_shows_scores_lower_but_is_listed(tmp_path):
    flight = small_flight()
    card = flight.write(tmp_path / "card")
    photo = sorted(card.iterdir())[1].name
    gone = flight.cameras[1] + (1.0, 1.0)
    flight.places = np.vstack([flight.places, gone])
    shutil.copy(flight.write(tmp_path / "other") / photo, card)
    finds = properties(survey(card)[1])
    assert len(finds) == 9 and finds[-1]["photos"] == [photo]
    assert finds[-1]["covering_photos"] >= 3 and finds[-1]["score"] < 0.75 * finds[0]["score"]


def test_an_unknown_lens_is_asked_for(tmp_path, caplog):
    flight = small_flight(strips=1, per_strip=1, objects=6, lens_in_tags=False, compass_bias_deg=0, position_noise_m=0)
    result, _ = survey(flight.write(tmp_path / "card"))
    assert result.finds_without_position == 6 and "--field-of-view" in caplog.text
    assert flight.score(survey(flight.write(tmp_path / "told"), field_of_view=56.8)[1])["once_within_1_m"] == 1


def test_bad_photos_are_named_and_the_rest_go_on(tmp_path, capsys):
    flight = small_flight()
    card = flight.write(tmp_path / "card")
    pixels = np.clip(flight.render(1, camera_to_ground(0, -90, 0)), 0, 255).astype(np.uint8)
    lens = {Base.FocalLengthIn35mmFilm: 40, Base.DateTimeOriginal: "2025:06:01 05:30:10"}
    down = {"RelativeAltitude": 40, "GimbalYawDegree": 10, "GimbalPitchDegree": -90}
    save_photo(card / "untagged_T.JPG", pixels)
    save_photo(card / "jumped_T.JPG", pixels, (20, 20), down, lens)
    save_photo(card / "grounded_T.JPG", pixels, flight.origin, down | {"RelativeAltitude": -3}, lens)
    save_photo(card / "skyward_T.JPG", pixels, flight.origin, down | {"GimbalPitchDegree": 25}, lens)
    save_photo(card / "black_T.JPG", 0 * pixels, (8.552, 47.37), down, lens)
    cut = save_photo(card / "cut_T.JPG", pixels, (8.554, 47.37), down, lens)
    cut.write_bytes(cut.read_bytes()[:5000])
    (card / "empty_T.JPG").touch()

    assert cli.run(["survey", str(card), "--model", "hot-spots", "--out", str(tmp_path / "out"), "--json"]) == 1
    printed = capsys.readouterr()
    assert all(f"{name}_T.JPG" in printed.err for name in ("untagged", "jumped", "grounded", "black", "cut", "empty"))
    unplaced = {find["photos"][0] for find in properties(tmp_path / "out") if find["error_m"] is None}
    assert unplaced == {f"{name}_T.JPG" for name in ("untagged", "jumped", "grounded", "skyward")}
    assert flight.score(tmp_path / "out")["once_within_1_m"] == 1
    # Ground that only a black or a damaged photo shows was not searched.
    assert json.loads(printed.out)["covered_m2"] == pytest.approx(
        survey(flight.write(tmp_path / "b"))[0].covered_m2, 0.05
    )


def test_a_gap_in_the_flight_is_not_covered(tmp_path):
    flight = Flight(strips=5, per_strip=3, objects=6, course_deg=0)
    card = flight.write(tmp_path / "card")
    for photo in sorted(card.iterdir())[3:12]:
        photo.unlink()
    result, out = survey(card)
    _, _, geometries, (kinds,) = pyogrio.raw.read(out / "coverage.geojson")
    shapes = shapely.from_wkb(geometries)
    for photo, kind in ((1, "covered"), (7, "not covered"), (13, "covered")):
        place = shapely.Point(flight.projection(*flight.cameras[photo], inverse=True))
        assert kinds[shapely.contains(shapes, place)].tolist() == [kind]
    width, height = np.array(flight.size) * flight.height_m / flight.focal_px
    assert result.covered_m2 == pytest.approx(2 * width * 1.6 * height, rel=0.15)


def detector_like_hot_spots(seen=None, **changes):
    """It records the size of each input. A visible camera's green stands in for the heat."""
    engine = duskdet.load("hot-spots").engine

    def backend(images):
        if seen is not None:
            seen.append(images.shape[1:3])
        return engine.start(False)(images[..., [0, 0, 0, 3 if images[..., 3].any() else 1]])

    return Detector(replace(engine, spec=engine.spec.replace(**changes), start=lambda _: backend))


def test_the_ground_resolution_sets_the_models_scale(tmp_path):
    flight, seen = small_flight(lens_in_tags=False), []
    survey(flight.write(tmp_path / "card"), model=detector_like_hot_spots(seen, ground_m=20 / flight.focal_px))
    assert set(seen) == {(512, 640)}


@pytest.mark.parametrize("cameras", [("visible",), ("visible", "infrared")])
def test_a_model_that_takes_the_visible_camera(tmp_path, cameras):
    flight = small_flight(visible=True)
    card = flight.write(tmp_path / "card")
    if cameras == ("visible",):
        for thermal in card.glob("*_T.JPG"):
            thermal.unlink()
        with pytest.raises(InputError, match=r"only infrared photos.*--model"):
            survey(card)
    _, out = survey(card, model=detector_like_hot_spots(cameras=cameras))
    assert_right(flight, out)
    assert Survey.load(out).photos[0].size == (640, 512)


def test_a_killed_survey_carries_on(tmp_path, monkeypatch):
    flight = small_flight()
    card = flight.write(tmp_path / "card")
    run, searched, limit = batch.Task.run, [], 6

    def run_until_killed(task, detector, unit, *arguments, **options):
        if int(unit.path.name[-10:-6]) > limit:
            raise KeyboardInterrupt
        searched.append(unit)
        return run(task, detector, unit, *arguments, **options)

    monkeypatch.setattr(batch.Task, "run", run_until_killed)
    with pytest.raises(KeyboardInterrupt):
        survey(card)
    assert not (tmp_path / "card-out").exists()
    searched, limit = [], 8
    with monkeypatch.context() as patch:
        patch.delattr(features, "find_features")
        patch.delattr(features, "match")
        _, out = survey(card)
    assert len(searched) == 2 and not (tmp_path / "card-out.partial").exists()
    assert properties(out) == properties(survey(flight.write(tmp_path / "unbroken"))[1])
    with pytest.raises(InputError, match="already exists"):
        survey(card)


NAME = "=<b>deer & co"


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    flight = small_flight(visible=True)
    card = flight.write(tmp_path_factory.mktemp("survey") / "card")
    save_photo(card / "é, 'x'_T.JPG", np.array(Image.open(sorted(card.iterdir())[0])))
    return flight, survey(card, model=detector_like_hot_spots(classes=(NAME,)))[1]


@pytest.mark.parametrize("name", ["finds.geojson", "finds.kmz", "finds.gpx", "finds.csv"])
def test_gdal_reads_the_same_places_from_every_file(surveyed, name):
    flight, out = surveyed
    options = {"X_POSSIBLE_NAMES": "longitude", "Y_POSSIBLE_NAMES": "latitude"} if name.endswith("csv") else {}
    _, _, geometries, columns = pyogrio.raw.read(out / name, layer=0, **options)
    places = np.column_stack(flight.projection(*shapely.get_coordinates(shapely.from_wkb(geometries)).T))
    assert len(places) == 8 and np.linalg.norm(places[:, None] - flight.places, axis=2).min(0).max() < 1
    assert len(geometries) == (8 if name.endswith("gpx") else len(properties(out)))
    assert any(NAME in str(column[0]) for column in columns)


def test_names_stay_text_and_both_cameras_show_the_find(surveyed):
    _, out = surveyed
    with (out / "finds.csv").open(encoding="utf-8-sig") as table:
        assert {row["class"] for row in csv.DictReader(table)} == {f"'{NAME}"}
    with zipfile.ZipFile(out / "finds.kmz") as archive:
        document = archive.read("doc.kml").decode()
        pictures = archive.namelist()[1:]
        assert "&amp;lt;b&amp;gt;deer" in document and all(name in document for name in pictures)
        assert sum("visible" in name for name in pictures) == 8
        for name in pictures:
            picture = np.array(Image.open(archive.open(name)), int)
            rows, columns = np.nonzero(picture[..., 0] - picture[..., 2] > 130)
            marked = picture[(rows.min() + rows.max()) // 2, (columns.min() + columns.max()) // 2]
            assert marked[1] > np.median(picture[..., 1]) + 50


def test_the_results_follow_decisions_even_without_the_card(surveyed, tmp_path):
    flight, original = surveyed
    out = shutil.copytree(original, tmp_path / "out")
    state = Survey.load(out)
    state = state.replace(photos=[photo.replace(infrared="/gone.jpg", visible=None) for photo in state.photos])
    first, second, third, *_ = (find for find in state.finds if find.position and len(find.sightings) > 1)

    def decision(find, status, name, sighting):
        return Decision(find=find, status=status, class_name=name, photo=sighting.photo, box=sighting.box)

    write_results(
        out,
        state,
        [
            decision(first.id, "rejected", NAME, first.sightings[0]),
            decision(second.id, "accepted", "fox", second.sightings[0]),
            decision(third.id, "rejected", NAME, third.sightings[0]),
            *(decision(None, "accepted", "hare", sighting) for sighting in third.sightings),
        ],
    )
    finds = {find["id"]: find for find in properties(out)}
    assert first.id not in finds and third.id not in finds
    assert (finds[second.id]["class"], finds[second.id]["review"]) == ("fox", "accepted")
    assert [find["sightings"] for find in finds.values() if find["class"] == "hare"] == [len(third.sightings)]
    assert flight.score(out)["once_within_1_m"] == 7 / 8
    write_results(out, Survey.load(out), [])
    assert properties(out) == properties(original)


def test_a_later_format_is_refused(surveyed, tmp_path):
    stored = json.loads((surveyed[1] / "survey.json").read_text())
    (tmp_path / "survey.json").write_text(json.dumps(stored | {"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        Survey.load(tmp_path)
