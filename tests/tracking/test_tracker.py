import cv2
import footage
import motmetrics
import numpy as np
import pytest
from support import detections

import duskdet
from duskdet.ops import boxes
from duskdet.tracking import motion
from duskdet.tracking.tracker import Tracker


def ids_along(centres, half_sides=(7, 18), fps=25, view=None):
    """The ids of one detection a frame; None stands for a frame without."""
    tracker, ids = Tracker(0.5), []
    for frame, centre in enumerate(centres):
        xyxy = [] if centre is None else boxes.around(np.array(centre, float), np.array(half_sides))
        ids += tracker.update(detections(xyxy), frame / fps, view=view).track.tolist()
    return ids


@pytest.mark.parametrize("pause", [0, 1, 2, 3])
@pytest.mark.parametrize("offset", [(24, 0), (30, 0), (-26, 0), (0, 45), (0, 70), (20, 40)])
@pytest.mark.parametrize("speed", [0, 1.5])
def test_an_object_that_appears_elsewhere_gets_a_new_id(pause, offset, speed):
    leaving = [(100 - speed * frames_left, 100) for frames_left in range(10)[::-1]]
    assert ids_along([*leaving, *[None] * pause, *[np.add((100, 100), offset)] * 3]) == [1] * 10 + [2] * 3


def test_an_object_that_comes_in_where_another_went_out_gets_a_new_id():
    out = [(160 + 2 * frame, 50) for frame in range(20)]
    assert ids_along([*out, None, None, None, *out[::-1]], view=(0, 0, 200, 100)) == [1] * 20 + [2] * 20


@pytest.mark.parametrize(
    ("path", "half_sides", "fps"),
    [
        ([(9 * frame, 50) for frame in range(30)], (4, 4), 25),
        ([(100 - 5 * abs(frame - 20), 50) for frame in range(40)], (7, 18), 30),
        ([(6 * min(frame, 20), 50) for frame in range(40)], (7, 18), 30),
        ([None if 15 <= frame < 45 else (3 * frame, 50) for frame in range(60)], (7, 18), 25),
        ([(100 + 5 * (-1) ** frame, 50) for frame in range(60)], (7, 18), 25),
        ([(5 * frame, 50) for frame in range(10)], (7, 18), 0.2),
    ],
    ids=["small and fast", "turning back", "stopping", "hidden", "jittering", "time lapse"],
)
def test_an_object_keeps_its_id(path, half_sides, fps):
    assert set(ids_along(path, half_sides, fps)) == {1}


def test_no_track_outlasts_a_long_gap():
    tracker, box = Tracker(0.5), detections([[0, 0, 20, 20]])
    assert [tracker.update(box, time_s).track[0] for time_s in (0, 0.04, 0.08, 10)] == [1, 1, 1, 2]
    assert tracker.ids() == {2}


def test_a_wavering_class_does_not_split_a_track():
    tracker = Tracker(0.5)
    found = [detections([[frame, 0, frame + 20, 20]], class_id=[frame % 5 == 4]) for frame in range(20)]
    assert {tracker.update(each, frame / 25).track[0] for frame, each in enumerate(found)} == {1}


def test_weak_detections_continue_a_track_but_start_none():
    tracker = Tracker(0.5)
    counts = [
        len(tracker.update(detections([[0, 0, 20, 20], [90, 90, 99, 99]], [score, 0.3]), frame / 25))
        for frame, score in enumerate([0.3, 0.9, 0.9, 0.3])
    ]
    assert counts == [0, 1, 1, 1]


def flight(path, views):
    """A video of 40 small people on textured ground, through a 2x3 transform per frame, and their true boxes."""
    random, size = np.random.default_rng(0), (480, 320)
    ground = footage.ground((1900, 900))
    starts = np.array([(x, y) for x in range(150, 1750, 160) for y in range(340, 580, 70)]) + random.uniform(
        -20, 20, (40, 2)
    )
    speeds = random.uniform(-0.7, 0.7, (40, 2))
    frames, truth = [], []
    for frame, view in enumerate(views):
        centres = (starts + frame * speeds) @ view[:, :2].T + view[:, 2]
        frames.append(footage.spots(cv2.warpAffine(ground, view, size), centres, (5, 7)))
        xyxy = boxes.around(centres, np.array([5, 7]))
        truth.append({index: xyxy[index] for index in np.flatnonzero(boxes.inside(centres, (0, 0, *size)))})
    return footage.put_video(path, frames), truth


def idf1(mot_file, truth):
    found, scorer = motmetrics.io.loadtxt(mot_file), motmetrics.MOTAccumulator(auto_id=True)
    for frame, objects in enumerate(truth, 1):
        rows = found.loc[frame]
        corner, sides = rows[["X", "Y"]].to_numpy(), rows[["Width", "Height"]].to_numpy()
        overlap = boxes.iou(np.array(list(objects.values()))[:, None], np.hstack([corner, corner + sides]))
        scorer.update(list(objects), list(rows.index), np.where(overlap >= 0.5, 1 - overlap, np.nan))
    return motmetrics.metrics.create().compute(scorer, metrics=["idf1"])["idf1"].iloc[0]


def view_from(x, y=450, angle=0, zoom=1):
    view = cv2.getRotationMatrix2D((x, y), angle, zoom)
    view[:, 2] += (240 - x, 160 - y)
    return view


@pytest.mark.parametrize(
    "views",
    [
        [view_from(300 + 30 * frame) for frame in range(44)],
        [view_from(600 + 30 * abs(frame % 16 - 8)) for frame in range(44)],
        [view_from(600 + 30 * min(max(frame - 10, 0), 15)) for frame in range(44)],
        [view_from(600 + 10 * frame, angle=3 * frame, zoom=1.01**frame) for frame in range(44)],
    ],
    ids=["pan", "to and fro", "start and stop", "turn and zoom"],
)
def test_ids_hold_while_the_camera_moves_30_px_a_frame(spotter, tmp_path, views):
    video, truth = flight(tmp_path / "flight.avi", views)
    duskdet.track(video, model=spotter, out=tmp_path / "mot.txt")
    score = idf1(tmp_path / "mot.txt", truth)
    print(f"IDF1 {score:.3f}")
    assert score >= 0.9


def test_without_compensation_that_pan_loses_the_ids(spotter, tmp_path, monkeypatch):
    monkeypatch.setattr(motion.CameraMotion, "update", lambda *_: None)
    video, truth = flight(tmp_path / "flight.avi", [view_from(300 + 30 * frame) for frame in range(44)])
    duskdet.track(video, model=spotter, out=tmp_path / "mot.txt")
    assert idf1(tmp_path / "mot.txt", truth) < 0.5


def test_a_fixed_camera_is_spared_the_optical_flow(spotter, walk, monkeypatch):
    monkeypatch.setattr(cv2, "goodFeaturesToTrack", lambda *_, **__: pytest.fail("corners were sought"))
    assert len(list(duskdet.track_stream(walk, model=spotter))) == 40


def test_a_crowd_on_plain_ground_is_not_taken_for_a_moving_camera(spotter, tmp_path):
    crowd = np.array([(x, y) for x in range(20, 240, 40) for y in range(20, 160, 40)])
    plain = np.full((224, 320), 60, np.uint8)
    frames = [footage.spots(plain, [*(crowd + np.array([4 * frame, 0])), (160, 200)]) for frame in range(15)]
    tracked = list(duskdet.track_stream(footage.put_video(tmp_path / "a.avi", frames), model=spotter))
    assert len({track for _, found in tracked for track in found.track}) == len(crowd) + 1
