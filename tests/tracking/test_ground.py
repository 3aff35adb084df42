import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import lines, put

import duskdet
from duskdet.errors import InputError
from duskdet.tracking.subtitles import Subtitles

PLACE = "[latitude: -37.996099] [longitude: 177.035704] [rel_alt: 80.000 abs_alt: 227.888]"
DOWN_FACING_EAST = "[gb_yaw: 90.0 gb_pitch: -90.0 gb_roll: 0.0]"
MAVIC_3T = f"[focal_len: 40.00] [dzoom_ratio: 1.00], {PLACE} {DOWN_FACING_EAST} "


def subtitles(texts, fps=20):
    blocks = []
    for index, text in enumerate(texts):
        start, end = (f"00:00:{moment / fps:06.3f}".replace(".", ",") for moment in (index, index + 1))
        head = f'<font size="28">FrameCnt: {index + 1}, DiffTime: 50ms\n2023-06-28 18:43:56.810'
        blocks.append(f"{index + 1}\n{start} --> {end}\n{head}\n{text}</font>\n")
    return "\n".join(blocks)


@pytest.mark.parametrize(
    ("text", "zoom"),
    [
        (MAVIC_3T, 1),
        (f"[focal_len : 400] [dzoom_ratio: 20000, delta:0],{PLACE.replace('longi', 'longti')} {DOWN_FACING_EAST}", 2),
        (
            f"[fnum: 1.0] [focal_len: 40.00] [dzoom: 1.79] \n{PLACE} \n[drone_yaw: -19.8 drone_pitch: -3.3] \n"
            f"{DOWN_FACING_EAST} \n\n0\n[dzoom_ratio: 17900, delta:0] ",
            1.79,
        ),
    ],
    ids=["Mavic 3T", "whole numbers", "H20"],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_drones_subtitles_are_read(tmp_path, text, zoom, newline):
    read = Subtitles(put(tmp_path / "a.SRT", subtitles([text] * 2).replace("\n", newline)))
    pose = read.at(0.05).pose
    assert (pose.latitude, pose.longitude, pose.height_m) == (-37.996099, 177.035704, 80)
    assert (pose.yaw_deg, pose.pitch_deg, read.at(0).focal_mm, read.at(0).zoom) == (90, -90, 40, zoom)
    assert read.at(5) is None


@given(st.integers(0, len(MAVIC_3T)), st.text("0123456789.,:-[] e\n", max_size=6))
def test_a_spoilt_subtitle_spoils_no_other(tmp_path_factory, place, inserted):
    path = tmp_path_factory.getbasetemp() / "spoilt.srt"
    read = Subtitles(put(path, subtitles([MAVIC_3T[:place] + inserted + MAVIC_3T[place:], MAVIC_3T])))
    read.at(0)
    assert read.at(0.05).pose.latitude == -37.996099


@pytest.mark.parametrize(("options", "focal_px"), [({}, 40 / 43.267 * 204.9), ({"field_of_view": 90}, 204.9 / 2)])
def test_tracks_and_events_get_ground_positions(spotter, walk, tmp_path, options, focal_px):
    video = put(tmp_path / "DJI_0001_T.avi", walk.read_bytes())
    no_fix = MAVIC_3T.replace("-37.996099", "0.000000").replace("177.035704", "0.000000")
    climbing = [MAVIC_3T.replace("80.000", f"{80 + frame}.000") for frame in range(1, 40)]
    put(tmp_path / "DJI_0001_T.SRT", subtitles([no_fix, *climbing]))
    outputs = {"out": tmp_path / "a.jsonl", "events": tmp_path / "e.jsonl"}
    duskdet.track(video, model=spotter, lines=["100,0,100,128"], **outputs, **options)
    first, *others = (row["detections"][0] for row in lines(tmp_path / "a.jsonl"))
    assert "latitude" not in first
    for frame, found in enumerate(others, 1):
        x, y = np.reshape(found["box"], (2, 2)).mean(0)
        # The top of the picture is east, so its right is south.
        east, north = np.array([64 - y, 80 - x]) * (80 + frame) / focal_px
        bearing, _, metres = pyproj.Geod(ellps="WGS84").inv(
            177.035704, -37.996099, found["longitude"], found["latitude"]
        )
        assert metres * np.exp(1j * np.radians(bearing)) == pytest.approx(north + 1j * east, abs=0.05)
    [crossing] = lines(tmp_path / "e.jsonl")
    assert crossing["latitude"] == others[round(crossing["time_s"] * 20) - 1]["latitude"]


def test_subtitles_without_the_gimbal_give_no_positions(spotter, walk, tmp_path, caplog):
    video = put(tmp_path / "a.avi", walk.read_bytes())
    srt = put(tmp_path / "a.srt", subtitles([f"{PLACE} [Drone: Yaw:-146.0, Pitch:-0.6, Roll:1.3]"] * 40))
    with pytest.raises(InputError, match="has no gb_pitch, gb_yaw"):
        duskdet.track(video, model=spotter, out=tmp_path / "a.jsonl", srt=srt)
    duskdet.track(video, model=spotter, out=tmp_path / "a.jsonl")
    assert "latitude" not in (tmp_path / "a.jsonl").read_text()
    assert "gives no ground positions" in caplog.text
