"""Decisions on data sets, and what `check` and `train` read afterwards."""

import errno
import json
import os
import shutil

import cv2
import numpy as np
import pytest
from support import UTM, command, load, messages, noise, put, put_pairs, put_tiff

from duskdet.api.review import opened
from duskdet.errors import InputError, UsageError
from duskdet.ops import boxes
from duskdet.reviewing.items import boxes_of
from duskdet.reviewing.queues import ordered

LABELS = {
    "boxes": ("txt", "0 0.2 0.25 0.2 0.25\n1 0.7 0.5 0.2 0.25\n0 0.5 0.8 0.1 0.2\n", (50, 5, 62, 21)),
    "oriented": (
        "txt",
        "20 10 30 20 20 30 10 20 person 0\n60 30 80 33 78 50 63 46 car 0\n45 56 55 56 55 72 45 72 person 0\n",
        (50, 5, 58, 11, 55, 15, 47, 9),
    ),
    "points": ("csv", "x,y,class\n20,20,person\n70,40,car\n50,64,person\n", (55.5, 12)),
}


def data_set(root, box_type="boxes"):
    suffix, text, _ = LABELS[box_type]
    for split, name in (("train", "a"), ("val", "b")):
        put(root / f"visible/{split}/{name}.png", noise(ord(name)))
        put(root / f"infrared/{split}/{name}.png", noise(2 * ord(name), colour=False))
        put(root / f"labels/{split}/{name}.{suffix}", text)
    put(root / "classes.txt", "person\ncar\n")
    put(root / "duskdet.yaml", "rig: aligned")
    return root


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def described(record, box_type):
    """Class and place of each label, whichever corner an oriented box starts at."""
    rows = zip(record.labels.class_id, boxes_of(record.labels, box_type), strict=True)
    return sorted((record.labels.classes[class_id], sorted(np.round(box, 1).tolist())) for class_id, box in rows)


def covered(regions, point):
    return any(boxes.inside(np.array(point), tuple(region)) for region in regions)


def decide(session, action, *arguments):
    session.follow(getattr(session.review, action)(*arguments))


@pytest.mark.parametrize("box_type", LABELS)
def test_corrections_read_back_and_the_users_files_stay(tmp_path, box_type):
    data, drawn = data_set(tmp_path / "data", box_type), LABELS[box_type][2]
    before, original = contents(data), load(data)
    with opened(data) as session:
        first, _, third = (item.sightings[0] for item in session.review.items[:3])
        moved = tuple(value + 2 for value in third)
        decide(session, "accept", 0, 0, "CAR")
        decide(session, "reject", 1, 0)
        decide(session, "accept", 2, 0, None, moved)
        decide(session, "draw", 0, "dog", drawn)
        decide(session, "reject", 3, 1)
        decide(session, "undo")
        # Read while the review is open, as after a kill.
        corrected = load(tmp_path / "data-reviewed")
    assert contents(data) == before
    assert messages(corrected) == ""
    assert (corrected.box_type, corrected.classes) == (box_type, (*original.classes, "dog"))
    train, val = corrected.records
    assert (train.split, val.split, train.files.paths) == ("train", "val", original.records[0].files.paths)
    expected = [("car", sorted(first)), ("dog", sorted(drawn)), ("person", sorted(moved))]
    assert described(train, box_type) == expected
    assert described(val, box_type) == described(original.records[1], box_type)
    assert val.labels.xyxy.tolist() == original.records[1].labels.xyxy.tolist()
    assert train.hard_negatives.tolist() == original.records[0].labels.xyxy[1:2].tolist()
    assert len(train.ignored_regions) == len(val.hard_negatives) == 0

    written = (tmp_path / "data-reviewed/labels.json").read_text()
    with opened(tmp_path / "data-reviewed") as session:
        assert (tmp_path / "data-reviewed/labels.json").read_text() == written
        decide(session, "undo")
    assert load(tmp_path / "data-reviewed").classes == original.classes


def warm_spots(root, places):
    """Unlabelled thermal photos, each with warm discs at these places."""
    for seed, name in enumerate("abc"):
        image = np.random.default_rng(seed).normal(80, 1, (120, 160)).astype(np.uint8)
        for place in places:
            cv2.circle(image, place, 4, 200, -1)
        put(root / f"infrared/{name}.png", image)
    return root


def item_at(review, photo, place):
    [index] = [index for index in review.items_in[photo] if covered([review.items[index].sightings[photo]], place)]
    return index


def test_what_nobody_looked_at_is_not_background(tmp_path):
    accepted, rejected, undecided, bare = (30, 30), (80, 60), (130, 90), (30, 100)
    data = warm_spots(tmp_path / "data", [accepted, rejected, undecided])
    with opened(data, model="hot-spots") as session:
        for photo in (0, 1):
            decide(session, "accept", item_at(session.review, photo, accepted), photo, "deer")
            decide(session, "reject", item_at(session.review, photo, rejected), photo)
        decide(session, "mark_complete", 1)
    written = (session.folder / "labels.json").read_text()
    partly, complete = load(session.folder).records
    places = accepted, rejected, undecided, bare
    assert [covered(partly.ignored_regions, place) for place in places] == [False, False, True, True]
    assert [covered(complete.ignored_regions, place) for place in places] == [False, False, True, False]
    assert [covered(partly.hard_negatives, place) for place in places] == [False, True, False, False]
    assert [covered(partly.labels.xyxy, place) for place in places] == [True, False, False, False]
    with opened(data, model="hot-spots"):
        assert (session.folder / "labels.json").read_text() == written
    # The decisions stand without the model that proposed the boxes.
    with opened(data) as later:
        assert (later.review.count("accepted"), later.review.count("rejected")) == (2, 2)


def test_a_model_puts_missing_and_wrong_labels_first(tmp_path):
    data = warm_spots(tmp_path / "data", [(40, 30), (120, 90)])
    right, other, stray = "0 0.25 0.25 0.06 0.08\n", "0 0.75 0.75 0.06 0.08\n", "0 0.5 0.5 0.06 0.08\n"
    for name, text in {"a": right + other, "b": right, "c": right + other + stray}.items():
        put(data / f"labels/{name}.txt", text)
    put(data / "classes.txt", "deer")
    with opened(data, model="hot-spots") as session:
        review = session.review
        assert ordered(review.items, "useful")[:2] == [item_at(review, 1, (120, 90)), item_at(review, 2, (80, 60))]
        assert [len(record.labels) for record in load(session.folder).records] == [2, 1, 3]
        decide(session, "accept", item_at(review, 1, (120, 90)), 1)
    assert load(session.folder).counts(load(session.folder).records) == {"deer": 7}


def test_images_that_the_data_skips_can_be_labelled(tmp_path):
    data = warm_spots(tmp_path / "data", [(40, 30)])
    put(data / "labels/a.txt", "0 0.25 0.25 0.06 0.08")
    put(data / "duskdet.yaml", "unlabelled: skip\nnames: [deer]")
    with opened(data, model="hot-spots") as session:
        decide(session, "accept", item_at(session.review, 1, (40, 30)), 1)
    records = load(session.folder).records
    assert [(len(record.labels), covered(record.ignored_regions, (99, 99))) for record in records] == [(1, 0), (1, 1)]


def test_model_labels_come_doubtful_first_and_keep_their_mark_until_accepted(tmp_path):
    data = put_pairs(tmp_path / "data", ["a"])
    rows = [
        {"image_id": 1, "category_id": 1, "bbox": [20 * number, 9, 10, 10], "score": score}
        for number, score in enumerate((0.9, 0.4, 0.7))
    ]
    document = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "car"}]}
    put(data / "found.json", json.dumps(document | {"annotations": rows}))
    put(data / "duskdet.yaml", "labels: found.json\nrig: aligned")
    with opened(data) as session:
        assert ordered(session.review.items, "useful") == [1, 2, 0]
        decide(session, "accept", 1, 0)
    assert load(session.folder).records[0].labels.score == pytest.approx([0.9, 1, 0.7])


def test_decisions_open_up_a_data_sets_ignored_region(tmp_path):
    data = put_pairs(tmp_path / "data", ["a"])
    put(data / "duskdet.yaml", "rig: aligned\nnames: [car, DontCare]")
    put(data / "labels/a.txt", "0 0.2 0.5 0.1 0.1\n1 0.75 0.5 0.5 1")
    with opened(data) as session:
        decide(session, "draw", 0, "car", (70, 30, 80, 40))
        ignored = load(session.folder).records[0].ignored_regions
        assert [covered(ignored, place) for place in ((75, 35), (75, 70), (10, 70))] == [False, True, False]
        decide(session, "mark_complete", 0)
        assert len(load(session.folder).records[0].ignored_regions) == 0


def test_a_box_across_the_pieces_of_a_map_stays_whole(tmp_path):
    put_tiff(tmp_path / "data/map.tif", np.tile(noise(0, (100, 100)), (11, 21, 1)), **UTM)
    rows = [{"image_id": 1, "category_id": 1, "bbox": box} for box in ([1000, 500, 60, 30], [2060, 1050, 20, 20])]
    document = {"images": [{"id": 1, "file_name": "map.tif"}], "categories": [{"id": 1, "name": "car"}]}
    put(tmp_path / "data/labels.json", json.dumps(document | {"annotations": rows}))
    with opened(tmp_path / "data") as session:
        assert [item.photo for item in session.review.items] == [1, 5]
        decide(session, "draw", 3, "car", (10, 1030, 30, 1060))
        decide(session, "mark_complete", 2)
    written = json.loads((session.folder / "labels.json").read_text())
    cars = sorted(row["bbox"] for row in written["annotations"] if row["category_id"] == 1)
    assert cars == [[10, 1030, 20, 30], [1000, 500, 60, 30], [2060, 1050, 20, 20]]
    pieces = {record.files.window[:2]: record for record in load(session.folder).records}
    assert sum(record.labels.required.sum() for record in pieces.values()) == 3
    assert len(pieces[2048, 0].ignored_regions) == 0


def test_decisions_follow_labels_that_were_edited_and_data_that_moved(tmp_path, caplog):
    data, out = data_set(tmp_path / "data"), tmp_path / "out"
    with opened(data, out) as session:
        decide(session, "reject", 1, 0)
        decide(session, "reject", 4, 1)
    put(data / "labels/train/a.txt", "1 0.71 0.5 0.2 0.25\n0 0.2 0.25 0.2 0.25\n")
    for path in list(data.glob("*/val/*")):
        path.unlink()
    with pytest.raises(InputError, match="holds the review of"), opened(shutil.copytree(data, tmp_path / "copy"), out):
        pass
    with opened(data.rename(tmp_path / "moved"), out) as session:
        assert [item.status for item in session.review.items] == ["rejected", "open"]
    assert "1 decisions are kept but not used" in caplog.text
    assert load(out).counts(load(out).records) == {"person": 1, "car": 0}


def test_a_failed_or_torn_write_harms_no_other_decision(tmp_path, monkeypatch):
    data = data_set(tmp_path / "data")
    log = tmp_path / "data-reviewed/review/decisions.jsonl"

    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with opened(data) as session:
        decide(session, "reject", 0, 0)
        with monkeypatch.context() as patch, pytest.raises(OSError, match=r"decisions\.jsonl"):
            patch.setattr(os, "fsync", disk_full)
            session.review.reject(1, 0)
        assert session.review.items[1].status == "open"
    log.write_text(log.read_text() + '{"action": "reject", "pho')
    with opened(data) as session:
        decide(session, "accept", 2, 0)
    with opened(data) as session:
        assert [item.status for item in session.review.items[:3]] == ["rejected", "open", "accepted"]

    text = log.read_text()
    for damaged, cause in (
        (text.replace('"reject"', "reject"), r"decisions\.jsonl:2: is not a decision"),
        (text.replace('"format_version": 1', '"format_version": 2'), "upgrade duskdet"),
    ):
        log.write_text(damaged)
        with pytest.raises(InputError, match=cause), opened(data):
            pass
        assert log.read_text() == damaged


def test_refusals(tmp_path, capsys):
    data = data_set(tmp_path / "data")
    with opened(data) as session:
        with pytest.raises(InputError, match="another duskdet"), opened(data):
            pass
        for class_name, box in (("car", (5, 5, 5, 9)), ("car", (500, 5, 520, 9)), ("duskdet:ignore", (5, 5, 9, 9))):
            with pytest.raises(UsageError):
                session.review.draw(0, class_name, box)
        assert session.review.steps == []
    assert command("review", data, "--out", data / "labels") == 1
    assert "already exists" in capsys.readouterr().err
    put(data / "labels/train/a.txt", "0 20 20 30 30\n")
    assert command("review", data, "--out", tmp_path / "new") == 1
    assert "a.txt:1" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
