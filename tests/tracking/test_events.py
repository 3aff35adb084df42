import json
from itertools import pairwise

import cv2
import footage
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support import command, detections, lines, put

import duskdet
from duskdet.errors import InputError, UsageError
from duskdet.ops import boxes
from duskdet.tracking.events import EventFinder

DOWN = ((100, 0), (100, 200))
SQUARE = ((100, 0), (200, 0), (200, 200), (100, 200))


def events_along(centres, lines=(), zones=()):
    finder, events = EventFinder(lines, zones), []
    for frame, centre in enumerate(centres):
        box = boxes.around(np.array(centre, float), np.array([7, 18]))
        events += finder.update(detections(box, track=np.array([1]), classes=("person",)), frame / 10)
    return events + finder.forget_all_but([])


def at_height_50(*xs):
    return [(x, 50) for x in xs]


@pytest.mark.parametrize(
    ("line", "path", "directions"),
    [
        # Someone who looks down the picture has its right edge on their left.
        (DOWN, at_height_50(60, 90, 110), ["left"]),
        (DOWN[::-1], at_height_50(60, 90, 110), ["right"]),
        (((0, 50), (200, 50)), [(90, 20), (90, 80)], ["right"]),
        (DOWN, at_height_50(60, 100, 100, 140), ["left"]),
        (DOWN, at_height_50(60, 100, 60), []),
        (DOWN, at_height_50(60, *[94, 106] * 30, 140), ["left"]),
        (DOWN, at_height_50(60, *[106, 94] * 30), ["left"]),
        (DOWN, at_height_50(*[98, 102] * 30), []),
        (DOWN, at_height_50(60, 140, 60, 140), ["left", "right", "left"]),
        (DOWN, at_height_50(60, 104, 96, 60), ["left", "right"]),
        (DOWN, [(60, 250), (140, 250)], []),
        (DOWN, [(60, 250), (140, 250), (140, 50), (60, 50)], ["right"]),
    ],
)
def test_crossings(line, path, directions):
    assert [event["direction"] for event in events_along(path, [line])] == directions


def test_jitter_on_a_zones_edge_is_one_visit_whose_dwell_is_exact():
    path = at_height_50(40, 60, 80, *[104, 96] * 10, 150, 150, *[204, 196] * 10, 204, 260)
    enter, leave = events_along(path, zones=[SQUARE])
    assert enter == {"event": "enter", "time_s": 0.3, "track": 1, "class": "person", "zone": 0}
    assert leave == {"event": "leave", "time_s": 2.5, "track": 1, "class": "person", "zone": 0, "dwell_s": 2.2}


def test_what_appears_and_vanishes_in_a_zone_enters_and_leaves_unless_it_is_a_brief_false_detection():
    assert [(event["event"], event["time_s"]) for event in events_along([(150, 50)] * 9, zones=[SQUARE])] == [
        ("enter", 0),
        ("leave", 0.8),
    ]
    assert events_along([(150, 50)] * 2, zones=[SQUARE]) == []


@given(st.integers(0, 10_000))
def test_crossings_and_visits_agree_with_shapely(seed):
    random = np.random.default_rng(seed)
    line = shapely.LineString(random.uniform(0, 400, (2, 2)))
    zone = shapely.MultiPoint(random.uniform(0, 400, (6, 2))).convex_hull
    endless = shapely.affinity.scale(line, 1000, 1000)
    points = shapely.points(random.uniform(0, 400, (40, 2)))
    path = [point.coords[0] for point in points if min(point.distance(endless), point.distance(zone.boundary)) > 19]
    path = path[:1] * 2 + path
    events = events_along(path, [tuple(line.coords)], [tuple(zone.exterior.coords)])
    inside = [False, *(zone.contains(shapely.Point(point)) for point in path)]
    kinds = [event["event"] for event in events]
    assert kinds.count("cross") == sum(shapely.LineString(step).crosses(line) for step in pairwise(path))
    assert kinds.count("enter") == kinds.count("leave") == sum(now > before for before, now in pairwise(inside))


def scene(frame):
    """Two people pass each other, one is hidden as it crosses, one hesitates on the line, and a car drives by."""
    hesitating = np.interp(frame, [0, 25, 60, 85], [110, 160, 160, 215]) + 3 * (-1) ** frame * (25 <= frame < 60)
    hidden = 34 <= frame < 48
    return [
        (40 + 2.5 * frame, 30),
        (290 - 2.5 * frame, 36),
        None if hidden else (60 + 2.5 * frame, 90),
        (hesitating, 140),
        (350 - 4.5 * frame, 200),
    ]


@pytest.fixture(scope="module")
def crossroads(tmp_path_factory):
    background, random = footage.ground((320, 240)), np.random.default_rng(0)
    frames = []
    for frame in range(100):
        centres = [centre and centre + random.uniform(-1, 1, 2) for centre in scene(frame)]
        frames.append(footage.spots(background, centres, cars=[4]))
    return footage.put_video(tmp_path_factory.mktemp("crossroads") / "a.avi", frames)


OUTLINES = ["--line", "160,0,160,240", "--zone", "60,170,120,170,120,230,60,230"]


def test_counts_are_exact_and_no_id_jumps(spotting_command, crossroads, tmp_path, capsys):
    outputs = ["--out", tmp_path / "a.jsonl", "--events", tmp_path / "e.jsonl", "--draw", tmp_path / "a.mp4"]
    assert command("track", "--visible", crossroads, *OUTLINES, *outputs) == 0
    ids = [set() for _ in range(5)]
    for frame, row in enumerate(lines(tmp_path / "a.jsonl")):
        for found in row["detections"]:
            centre = np.reshape(found["box"], (2, 2)).mean(0)
            near = [index for index, true in enumerate(scene(frame)) if true and np.hypot(*(centre - true)) < 14]
            if len(near) == 1:
                ids[near[0]].add(found["track"])
    assert [len(own) for own in ids] == [1] * 5
    who = {own.pop(): index for index, own in enumerate(ids)}
    events = lines(tmp_path / "e.jsonl")
    crossings = sorted((who[each["track"]], each["class"], each["direction"]) for each in events if "line" in each)
    assert crossings == [
        (0, "person", "left"),
        (1, "person", "right"),
        (2, "person", "left"),
        (3, "person", "left"),
        (4, "car", "right"),
    ]
    enter, leave = (event for event in events if "zone" in event)
    assert (enter["time_s"], leave["dwell_s"]) == pytest.approx((230 / 4.5 / 25, 60 / 4.5 / 25), abs=0.05)
    assert capsys.readouterr().out.splitlines() == [
        "line 0: 3 to the left, 2 to the right (car 1, person 4)",
        f"zone 0: 1 entered (car 1), 1 left after {leave['dwell_s']:.1f} s on average, 0 inside",
    ]
    drawn = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    _, green, red = cv2.split(drawn.read()[1].astype(np.int16))
    assert drawn.get(cv2.CAP_PROP_FRAME_COUNT) == 100
    assert (red - green)[60:80, 159:162].max(1).min() > 50
    assert (green - red)[229:232, 70:110].max(0).min() > 50


def test_events_alone_go_to_standard_output_and_python_gets_the_same(spotting_command, spotter, crossroads, capsys):
    more = ["--line=-10,0,400,10", "--classes", "car", "--events", "-"]
    assert command("track", "--visible", crossroads, *OUTLINES, *more) == 0
    printed = capsys.readouterr()
    events = [json.loads(line) for line in printed.out.splitlines()]
    assert [list(event) for event in events] == [
        ["event", "time_s", "track", "class", "line", "direction"],
        ["event", "time_s", "track", "class", "zone"],
        ["event", "time_s", "track", "class", "zone", "dwell_s"],
    ]
    assert "line 0: 0 to the left, 1 to the right (car 1)\nline 1: 0 to" in printed.err
    options = {"lines": [(160, 0, 160, 240)], "zones": [np.array([[60, 170], [120, 170], [120, 230], [60, 230]])]}
    assert list(duskdet.track_events(crossroads, model=spotter, classes=["car"], **options)) == events


def test_python_returns_the_frames_with_the_totals_of_json(spotting_command, spotter, walk, capsys):
    assert command("track", "--visible", walk, "--zone", "100,0,160,0,160,128,100,128", "--json") == 0
    frames = duskdet.track(walk, model=spotter, zones=["100,0,160,0,160,128,100,128"])
    assert frames == 40
    assert frames.totals == json.loads(capsys.readouterr().out)
    assert frames.totals.zones == [
        {"zone": 0, "entered": 1, "left": 0, "inside": 1, "mean_dwell_s": None, "classes": {"person": 1}}
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--line", "1,2,3"], "X1,Y1,X2,Y2"),
        (["--line", "1,2,nan,4"], "X1,Y1,X2,Y2"),
        (["--line", "5,5,5,5"], "two different points"),
        (["--line", "0.5,0,0.5,1"], "not within the picture of 160x128"),
        (["--line", "5,5,9,9", "900,0,900,500"], "line 1 is not within"),
        (["--zone", "0,0,50,50"], "three corners"),
        (["--zone", "0,0,50,0,0,50,50,50"], "crosses itself"),
        (["--classes", "lorry"], "lorry"),
        (["--fps", "0"], "greater than 0"),
        (["--events", "a.jsonl"], "given for two outputs"),
    ],
)
def test_bad_options_are_refused_and_leave_nothing(spotting_command, walk, tmp_path, monkeypatch, capsys, flags, cause):
    monkeypatch.chdir(tmp_path)
    assert command("track", "--visible", walk, "--out", "a.jsonl", "--draw", "a.mp4", *flags) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_several_rigs_give_what_each_gives_alone(spotter, walk, crossroads, tmp_path, monkeypatch):
    monkeypatch.setenv("WALK", str(walk))
    text = f"""
rigs:
  gate:
    visible: ${{WALK}}
    lines: [[80, 0, 80, 128]]
    draw: gate.avi
  yard:
    visible: {crossroads}
    classes: car
    lines:
      - 160,0,160,240
    out: yard.txt
"""
    outputs = {"out": tmp_path / "a.jsonl", "events": tmp_path / "e.jsonl"}
    frames = duskdet.track(rigs=put(tmp_path / "site/rigs.yaml", text), model=spotter, **outputs)
    events = {event.pop("rig"): event for event in lines(tmp_path / "e.jsonl")}
    assert frames == 140
    assert [(line["rig"], line["left"], line["right"]) for line in frames.totals.lines] == [
        ("gate", 1, 0),
        ("yard", 0, 1),
    ]
    assert [events["gate"]] == list(duskdet.track_events(walk, model=spotter, lines=["80,0,80,128"]))
    assert [row["rig"] for row in lines(tmp_path / "a.jsonl")] == ["gate"] * 40
    assert sorted(path.name for path in (tmp_path / "site").iterdir()) == ["gate.avi", "rigs.yaml", "yard.txt"]


def test_a_rig_that_fails_does_not_stop_the_others(spotter, walk, tmp_path):
    rigs = {"bad": {"visible": str(walk), "lines": ["900,0,900,9"]}, "good": {"visible": str(walk)}}
    with pytest.raises(UsageError, match="not within"):
        duskdet.track(
            rigs=put(tmp_path / "r.yaml", json.dumps({"rigs": rigs})), model=spotter, out=tmp_path / "a.jsonl"
        )
    assert len(lines(tmp_path / "a.jsonl")) == 40


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rigs: []", "must hold `rigs:`"),
        ("format_version: 2\nrigs: {a: {visible: a.mp4}}", "format version 2"),
        ("rigs: {a: {visible: a.mp4}, a: {visible: b.mp4}}", "given twice"),
        ("rigs: {a: {visible: a.mp4, line: [1, 2, 3, 4]}}", "a: line: unknown key"),
        ("rigs: {a: {lines: []}}", "a: needs `visible:`"),
        ("rigs: {a: {visible: '${NOT_SET_ANYWHERE}'}}", "NOT_SET_ANYWHERE is not set"),
        ("lines: []\nrigs: {a: {visible: a.mp4}}", "lines: unknown key"),
    ],
)
def test_a_bad_file_of_rigs_is_named_with_the_cause(spotter, tmp_path, text, cause):
    with pytest.raises(InputError, match=r"r\.yaml") as raised:
        duskdet.track(rigs=put(tmp_path / "r.yaml", text), model=spotter, events="-")
    assert cause in str(raised.value)
