import sys
from dataclasses import replace

import av
import cv2
import footage
import numpy as np
import pytest
from footage import put_video
from support import command, lines, put

import duskdet
from duskdet.errors import DuskdetError, InputError
from duskdet.tracking.health import FreezeWatch
from duskdet.types import Pair


@pytest.fixture
def pairs_of(spotter):
    def read(visible=None, infrared=None, **options):
        return [pair for pair, _ in duskdet.track_stream(visible, infrared, model=spotter, rig="aligned", **options)]

    return read


def hide_pyav(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)


def counts(seed, bits=16):
    """A warm spot, 100 counts above the background."""
    frame = np.random.default_rng(seed).integers(0, 20, (48, 64), np.uint16) + min(7800, 2 ** (bits - 1))
    frame[10:20, 30:36] += 100
    return frame


def stored_as(values, pixel_format):
    frame = av.VideoFrame(64, 48, pixel_format)
    for index, plane in enumerate(frame.planes):
        rows = np.zeros((plane.height, plane.line_size // 2), ">u2" if frame.format.is_big_endian else "<u2")
        rows[:, : plane.width] = values if index == 0 else 2 ** (frame.format.components[0].bits - 1)
        plane.update(rows.tobytes())
    return frame


DEEP = [("gray16be", "png", "mov", 16), ("gray12le", "ffv1", "mkv", 12), ("yuv420p10le", "ffv1", "mkv", 10)]


@pytest.mark.parametrize(("pixel_format", "codec", "suffix", "bits"), [("gray16le", "ffv1", "mkv", 16), *DEEP])
def test_thermal_video_keeps_all_bits_or_is_refused(pairs_of, tmp_path, monkeypatch, pixel_format, codec, suffix, bits):
    frames = [counts(seed, bits) for seed in range(3)]
    stored = [stored_as(frame, pixel_format) for frame in frames]
    video = put_video(tmp_path / f"a.{suffix}", stored, 10, codec, pixel_format)
    pairs = pairs_of(infrared=video)
    assert np.array_equal([pair.infrared for pair in pairs], frames)
    assert [pair.time_s for pair in pairs] == pytest.approx([0, 0.1, 0.2])
    hide_pyav(monkeypatch)
    if pixel_format == "gray16le":
        assert np.array_equal([pair.infrared for pair in pairs_of(infrared=video)], frames)
    else:
        with pytest.raises(DuskdetError, match=rf"a\.{suffix}: reading all {bits} bits.*pip install"):
            pairs_of(infrared=video)


def test_visible_video_with_12_bits_in_16_is_not_dark(pairs_of, tmp_path):
    picture = np.tile(np.linspace(0, 4095, 64).astype(np.uint16), (48, 1))
    [pair] = pairs_of(put_video(tmp_path / "a.mkv", [picture], 10, "ffv1", "gray16le"))
    assert np.abs(pair.visible[..., 1] - picture / 4095 * 255).max() <= 1


@pytest.mark.parametrize("quarter_turns", [0, 1, 2, 3])
@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("pixel_format", ["rgb24", "gray16be"])
def test_rotated_video_is_read_as_displayed(pairs_of, tmp_path, quarter_turns, mirror, pixel_format):
    picture = counts(0) if pixel_format == "gray16be" else (counts(0) - 7750).astype(np.uint8)
    video = put_video(
        tmp_path / "a.mov", [picture], 10, "png", pixel_format, rotation=90 * quarter_turns, mirror=mirror
    )
    turned = np.rot90(picture, quarter_turns)
    assert np.array_equal(pairs_of(infrared=video)[0].infrared, np.fliplr(turned) if mirror else turned)


def clock(path, fps, seconds=1.5, codec="mjpeg", stated_fps=None, **options):
    """Each frame's left half is as bright as its time is late: 100 levels a second."""
    frames = np.random.default_rng(0).integers(40, 200, (round(fps * seconds), 32, 64), np.uint8)
    frames[:, :, :32] = np.rint(20 + 100 * np.arange(len(frames)) / fps)[:, None, None]
    return put_video(path, frames, stated_fps or fps, codec, **options)


def shown_s(pixels):
    return (float(pixels[8:24, 8:24].mean()) - 20) / 100


def assert_in_step(pairs, offset_s=0):
    assert len(pairs) == 45
    for index, pair in enumerate(pairs):
        assert pair.time_s == pytest.approx(index / 30, abs=0.002)
        assert shown_s(pair.visible) == pytest.approx(pair.time_s, abs=0.02)
        if offset_s <= pair.time_s < 1.4:
            assert shown_s(pair.infrared) + offset_s == pytest.approx(pair.time_s, abs=0.07)


def test_frames_are_matched_by_time(pairs_of, tmp_path):
    visible, infrared = clock(tmp_path / "v.avi", 30), clock(tmp_path / "i.avi", 10)
    assert_in_step(pairs_of(visible, infrared))
    later = pairs_of(visible, infrared, offset_s=0.5)
    assert_in_step(later, 0.5)
    assert [pair.infrared for pair in later[:10]] == [None] * 10


def test_a_given_rate_corrects_a_files_own(pairs_of, tmp_path):
    visible, infrared = clock(tmp_path / "v.avi", 30, stated_fps=25), clock(tmp_path / "i.avi", 10, stated_fps=25)
    assert_in_step(pairs_of(visible, infrared, fps=30, infrared_fps=10))


@pytest.mark.parametrize(("suffix", "codec"), [("h264", "libx264"), ("mjpeg", "mjpeg")])
def test_a_bare_stream_has_its_stated_rate_or_is_asked_for_one(pairs_of, tmp_path, monkeypatch, suffix, codec):
    visible, infrared = (
        clock(tmp_path / f"v.{suffix}", 30, codec=codec),
        clock(tmp_path / f"i.{suffix}", 10, codec=codec),
    )
    if suffix == "h264":
        assert_in_step(pairs_of(visible, infrared))
        hide_pyav(monkeypatch)
    with pytest.raises(InputError, match=rf"v\.{suffix}: has no time stamps.* --fps"):
        pairs_of(visible, infrared)
    with pytest.raises(InputError, match=rf"i\.{suffix}: has no time stamps.* --infrared-fps"):
        pairs_of(visible, infrared, fps=30)
    assert_in_step(pairs_of(visible, infrared, fps=30, infrared_fps=10))


def damage(path, indices):
    with av.open(str(path)) as video:
        packets = [bytes(packet) for packet in video.demux() if packet.size]
    content = path.read_bytes()
    for index in indices:
        assert content.count(packets[index]) == 1
        content = content.replace(packets[index], bytes(len(packets[index])))
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("lost", [[20], [0], list(range(10, 25))], ids=["one", "first", "many"])
@pytest.mark.parametrize(("suffix", "codec"), [("avi", "mjpeg"), ("mp4", "libx264"), ("mkv", "libx264")])
def test_frames_after_damage_keep_their_numbers_and_times(pairs_of, tmp_path, caplog, suffix, codec, lost):
    video = damage(clock(tmp_path / f"a.{suffix}", 30, codec=codec, g="1"), lost)
    pairs = pairs_of(video)
    assert [int(pair.id) for pair in pairs] == [index for index in range(45) if index not in lost]
    assert [pair.time_s for pair in pairs] == pytest.approx([shown_s(pair.visible) for pair in pairs], abs=0.02)
    assert f"a.{suffix}: {len(lost)} damaged or missing frame(s) from frame {lost[0]}," in caplog.text


def test_a_damaged_frame_is_a_gap_and_mot_numbers_skip_it(spotting_command, walk, tmp_path):
    video = damage(put(tmp_path / "a.avi", walk.read_bytes()), [10])
    assert command("track", "--visible", video, "--out", tmp_path / "a.txt", "--events", tmp_path / "e.jsonl") == 0
    table = np.loadtxt(tmp_path / "a.txt", delimiter=",")
    assert table[:, :2].tolist() == [[frame, 1] for frame in range(1, 41) if frame != 11]
    assert lines(tmp_path / "e.jsonl") == [
        {"event": "gap_start", "time_s": 0.5, "camera": "visible", "cause": "missing"},
        {"event": "gap_end", "time_s": 0.55, "camera": "visible", "gap_s": 0.05},
    ]


def test_a_truncated_video_is_named(pairs_of, walk, tmp_path, caplog):
    content = walk.read_bytes()
    assert 15 < len(pairs_of(put(tmp_path / "cut.avi", content[: len(content) // 2]))) < 25
    assert "cut.avi: ends after" in caplog.text


def test_the_infrared_panel_is_kept_when_that_recording_begins_later(spotter, tmp_path):
    visible, infrared = clock(tmp_path / "v.avi", 30), clock(tmp_path / "i.avi", 10)
    duskdet.track(visible, infrared, model=spotter, rig="aligned", offset_s=0.5, draw=tmp_path / "a.avi")
    with av.open(str(tmp_path / "a.avi")) as drawn:
        panels = [frame.to_ndarray(format="gray")[:, 64:] for frame in drawn.decode()]
    assert [panel.shape for panel in panels] == [(32, 64)] * 45
    assert panels[0].max() < 10 < panels[-1].mean()


@pytest.fixture(scope="module")
def street():
    return list(footage.street([[(60 + 3 * frame, 100)] for frame in range(30)], (192, 144)))


def put_folders(root, pairs):
    for frame, pair in enumerate(pairs):
        put(root / f"v/{frame}.png", pair.visible)
        put(root / f"i/{frame}.png", pair.infrared)
    return root / "v", root / "i"


@pytest.mark.parametrize("by_time", [[], ["--infrared-fps", "25"]], ids=["by name", "by time"])
def test_a_bad_file_is_named_and_every_frame_is_kept(spotting_command, street, tmp_path, capsys, by_time):
    visible, infrared = put_folders(tmp_path, street[:12])
    for bad in (visible / "3.png", visible / "7.png", infrared / "7.png"):
        bad.write_bytes(bad.read_bytes()[:200])
    sources = ["--visible", visible, "--infrared", infrared, "--rig", "aligned", *by_time]
    assert command("track", *sources, "--out", tmp_path / "a.jsonl") == 1
    assert [int(row["id"]) for row in lines(tmp_path / "a.jsonl")] == [frame for frame in range(12) if frame != 7]
    said = capsys.readouterr().err
    assert all(f"{name}: " in said for name in ("v/3.png", "v/7.png", "i/7.png"))
    assert said.splitlines()[-1].endswith("(the first of 3 errors)")


def in_false_colour(grey, palette=cv2.COLORMAP_JET):
    return cv2.applyColorMap(grey, palette)[..., ::-1]


def test_a_palette_is_undone_also_when_it_is_switched(pairs_of, street, tmp_path):
    greys = [pair.infrared for pair in street[:10] * 5]
    frames = [
        in_false_colour(grey, cv2.COLORMAP_JET if index < 5 else cv2.COLORMAP_INFERNO)
        for index, grey in enumerate(greys)
    ]
    frames[45:] = [np.dstack([grey] * 3) for grey in greys[45:]]
    pairs = pairs_of(infrared=put_video(tmp_path / "a.mov", frames, 25, "png", "rgb24"))
    for index in (0, 4, 40, 45):
        assert np.abs(pairs[index].infrared.astype(int) - greys[index]).max() <= 2


def test_swapped_videos_are_refused(pairs_of, street, tmp_path):
    visible, infrared = (
        put_video(tmp_path / f"{name}.avi", [getattr(street[0], name)] * 3) for name in ("visible", "infrared")
    )
    with pytest.raises(InputError, match="swapped"):
        pairs_of(infrared, visible)


def test_camera_warnings_reach_the_user_once(pairs_of, street, tmp_path, caplog):
    colourful = [replace(pair, infrared=in_false_colour(pair.infrared)) for pair in street[:4]]
    visible, infrared = put_folders(tmp_path, colourful)
    (infrared / "2.png").unlink()
    pairs_of(visible, infrared)
    assert caplog.text.count("false-colour") == 1
    assert "2.png" in caplog.text


def test_a_frozen_then_black_stream_is_reported_and_treated_as_absent(street, tmp_path, caplog):
    faulty = [
        replace(pair, infrared=street[min(frame, 8)].infrared * (frame < 20)) for frame, pair in enumerate(street)
    ]
    detector = duskdet.load(pixel_scale=0.5)
    folders = put_folders(tmp_path, faulty[:25] + street[25:])
    tracked = list(duskdet.track_stream(*folders, model=detector, min_score=0.1, rig="aligned"))
    assert [record.getMessage().partition(",")[0] for record in caplog.records] == [
        "frame 13: the infrared stream is frozen",
        "frame 20: the infrared stream is black",
        "frame 25: the infrared stream is back",
    ]
    alone = detector.predict(street[17].visible, min_score=0.1)
    assert tracked[17][1].score.max() == pytest.approx(alone.score.max(), abs=1e-4)


def test_the_pixel_scale_is_that_of_predict(street, tmp_path):
    folders = put_folders(tmp_path, street[:1])
    options = ["--min-score", "0.1", "--rig", "aligned", "--pixel-scale", "1.5", "--out", tmp_path / "a.jsonl"]
    assert command("track", "--visible", folders[0], "--infrared", folders[1], *options) == 0
    [(_, found)] = duskdet.track_stream(*folders, min_score=0.1, rig="aligned", pixel_scale=1.5)
    scaled, usual = (
        duskdet.load(pixel_scale=scale).predict(street[0].visible, street[0].infrared, min_score=0.1, rig="aligned")
        for scale in (1.5, None)
    )
    assert [each["score"] for each in lines(tmp_path / "a.jsonl")[0]["detections"]] == pytest.approx(
        scaled.score, abs=1e-3
    )
    assert found.score == pytest.approx(scaled.score, abs=1e-3)
    assert scaled.score.tolist() != usual.score.tolist()


def test_a_slower_camera_and_a_still_scene_are_not_frozen(street):
    slower, still = FreezeWatch(), FreezeWatch()
    for frame, pair in enumerate(street):
        assert slower.frozen(replace(pair, infrared=street[frame // 10 * 10].infrared)) is None
        assert still.frozen(Pair(street[0].visible.copy(), street[0].infrared.copy())) is None


def test_real_frame_folders(real, tmp_path):
    frames = real / "cameras/frames"
    assert duskdet.track(frames / "visible", frames / "infrared", out=tmp_path / "a.jsonl") == 20
    assert [row["id"] for row in lines(tmp_path / "a.jsonl")] == [f"{frame:04d}" for frame in range(20)]


def test_a_still_picture_is_searched_once_and_a_slow_change_is_noticed(spotter, tmp_path, monkeypatch):
    background = footage.ground((160, 128))
    still = footage.spots(background, [(40, 60)])
    with_newcomer = footage.spots(background, [(40, 60), (110, 60)])
    fading_in = [cv2.addWeighted(still, 1 - share, with_newcomer, share, 0) for share in np.linspace(0, 1, 100)]
    for index, frame in enumerate([still] * 20 + fading_in):
        put(tmp_path / f"{index:03d}.png", frame)
    searches, infer = [], spotter.infer
    monkeypatch.setattr(spotter, "infer", lambda *given, **more: searches.append(1) or infer(*given, **more))
    counts = [len(found) for _, found in duskdet.track_stream(tmp_path, model=spotter, fps=25)]
    assert counts[:20] == [1] * 20 and counts[-1] == 2 and counts == sorted(counts)
    assert 10 < len(searches) < 70
