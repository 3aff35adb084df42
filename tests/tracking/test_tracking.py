import threading
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import command, detections, lines, put

import duskdet
from duskdet.datasets import scenes
from duskdet.ops import boxes
from duskdet.tracking import streams, video
from duskdet.tracking.tracker import Tracker
from duskdet.types import Pair

FRAMES = 60


def walkers(frame):
    """Two people who cross at frame 30."""
    return boxes.around(np.array([[100 + 3 * frame, 200], [280 - 3 * frame, 206]], np.float32), np.array([7, 18]))


@pytest.fixture(scope="module")
def clip():
    """The first walker passes behind a wall on the way."""
    pairs = []
    for frame in range(FRAMES):
        paint = scenes.Painter(np.zeros((288, 384, 3), np.uint8), np.zeros((288, 384), np.uint8))
        scenes.street(paint, np.random.default_rng(1), 384, 288, 90)
        for index, box in enumerate(walkers(frame)):
            if index or not 10 <= frame < 16:
                scenes.person(paint, np.random.default_rng(index), box, True)
        grain = np.random.default_rng(frame).integers(0, 8, (288, 384), np.uint8)
        pairs.append(
            Pair(cv2.add(paint.colours, np.dstack([grain] * 3)), cv2.GaussianBlur(paint.heat, (0, 0), 0.9) + grain)
        )
    return pairs


def put_video(path, frames, fps):
    with video.writing(path, fps) as writer:
        for frame in frames:
            writer.add(frame if frame.ndim == 3 else np.dstack([frame] * 3))
    return path


def test_ids_survive_a_crossing_and_an_occlusion(run, clip, tmp_path):
    visible = put_video(tmp_path / "v.avi", [pair.visible for pair in clip], 30)
    infrared = put_video(tmp_path / "i.avi", [pair.infrared for pair in clip], 30)
    arguments = ["track", "--visible", visible, "--infrared", infrared, "--model", run.path]
    assert command(*arguments, "--out", tmp_path / "a.jsonl", "--draw", tmp_path / "a.mp4") == 0
    rows = lines(tmp_path / "a.jsonl")
    ids = [[], []]
    for frame in (frame for frame in range(FRAMES) if abs(frame - 30) > 3):
        for found in rows[frame]["detections"]:
            for walker in np.flatnonzero(boxes.iou(np.array(found["box"]), walkers(frame)) > 0.5):
                ids[walker].append(found["track"])
    assert min(map(len, ids)) > 40
    assert [len(set(own)) for own in (*ids, ids[0] + ids[1])] == [1, 1, 2]
    assert cv2.VideoCapture(str(tmp_path / "a.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == FRAMES
    assert command(*arguments, "--out", tmp_path / "mot.txt") == 0
    table = np.loadtxt(tmp_path / "mot.txt", delimiter=",")
    assert table[:, :2].tolist() == [
        [frame, found["track"]] for frame, row in enumerate(rows, 1) for found in row["detections"]
    ]


def test_a_small_fast_object_keeps_its_id_and_lost_tracks_are_forgotten():
    tracker = Tracker(0.5)
    assert {
        tracker.update(detections(boxes.around(np.array([9.0 * frame, 50]), 4)), frame / 25).track[0]
        for frame in range(30)
    } == {1}
    for frame in range(30, 300):
        tracker.update(detections(boxes.around(np.array([500.0 * frame, 0]), 4)), frame / 25)
    assert len(tracker._tracks) < 10


def test_weak_detections_continue_a_track_but_start_none():
    tracker = Tracker(0.5)
    counts = [
        len(tracker.update(detections([[0, 0, 20, 20], [90, 90, 99, 99]], [score, 0.3]), frame / 25))
        for frame, score in enumerate([0.3, 0.9, 0.9, 0.3])
    ]
    assert counts == [0, 1, 1, 1]


def test_frames_are_matched_by_time(tmp_path):
    def counter(name, fps, count):
        return video.Recording(
            str(
                put_video(
                    tmp_path / f"{name}.avi",
                    [np.full((32, 32), round(100 * i / fps), np.uint8) for i in range(count)],
                    fps,
                )
            ),
            name,
        )

    visible, infrared = counter("visible", 30, 60), counter("infrared", 10, 15)
    pairs = list(video.recorded_pairs(visible, infrared))
    assert len(pairs) == 60
    assert all(abs(int(pair.infrared[0, 0]) - 100 * pair.time_s) <= 7 for pair in pairs[:43])
    assert all(pair.infrared is None for pair in pairs[50:])
    assert abs(int(list(video.recorded_pairs(visible, infrared, offset_s=0.5))[30].infrared[0, 0]) - 50) <= 3


def test_a_frozen_then_black_stream_is_reported_and_treated_as_absent(detector, clip, tmp_path, caplog):
    for frame, pair in enumerate(clip):
        put(tmp_path / f"v/{frame}.png", pair.visible)
        put(tmp_path / f"i/{frame}.png", clip[min(frame, 18)].infrared * (frame < 45) if frame < 50 else pair.infrared)
    tracked = list(duskdet.track_stream(tmp_path / "v", tmp_path / "i", model=detector))
    said = [record.getMessage().partition(",")[0] for record in caplog.records]
    assert said == [
        "frame 23: the infrared stream is frozen",
        "frame 45: the infrared stream is black",
        "frame 50: the infrared stream is back",
    ]
    assert sorted(tracked[42][1].score) == pytest.approx(sorted(detector.predict(clip[42].visible).score), abs=1e-4)


def test_a_slower_camera_and_a_still_scene_are_not_frozen(clip):
    slower, still = streams.FreezeWatch(), streams.FreezeWatch()
    for frame, pair in enumerate(clip):
        assert slower.frozen(replace(pair, infrared=clip[frame // 10 * 10].infrared)) == []
        assert still.frozen(Pair(clip[0].visible.copy(), clip[0].infrared.copy())) == []


class FakeCamera:
    """Delivers one frame each time that it is allowed to."""

    def __init__(self, frames):
        self.allowed, self.frames = threading.Semaphore(1), iter(frames)

    def read(self):
        self.allowed.acquire()
        frame = next(self.frames, None)
        return frame is not None, frame

    def release(self):
        pass


def test_a_live_source_skips_to_the_newest_frame_and_says_so(clip, caplog):
    camera = FakeCamera([pair.visible for pair in clip[:21]])
    feed, seen = video.LiveFeed(camera, "visible"), []
    for pair in video.live_pairs([feed]):
        seen.append(int(pair.id))
        camera.allowed.release(5)
        while not feed.ended and feed.newest[0] < seen[-1] + 5:
            time.sleep(0.001)
    assert seen == [0, 5, 10, 15, 20]
    assert "dropped 16 frames" in caplog.text


def test_real_frame_folders(real, tmp_path):
    assert (
        duskdet.track(real / "cameras/frames/visible", real / "cameras/frames/infrared", out=tmp_path / "a.jsonl") == 20
    )
    assert [row["id"] for row in lines(tmp_path / "a.jsonl")] == [f"{frame:04d}" for frame in range(20)]
