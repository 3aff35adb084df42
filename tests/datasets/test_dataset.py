import json
import shutil

import cv2
import numpy as np
import pytest
from support import command, load, messages, noise, put, put_pairs

from duskdet.datasets import splits
from duskdet.errors import InputError

LINE = "0 0.3 0.5 0.4 0.5\n"


def labelled(root, names, folder=""):
    put_pairs(root, names, f"visible/{folder}{{}}.png", f"infrared/{folder}{{}}.png")
    for name in names:
        put(root / f"labels/{folder}{name}.txt", LINE)
    put(root / "classes.txt", "car\nvan\nno\n")
    return root


def test_an_empty_file_is_background_but_all_empty_is_an_error(tmp_path):
    put(labelled(tmp_path, "ab") / "labels/a.txt", "")
    assert ([len(record.labels) for record in load(tmp_path).records], load(tmp_path).problems) == ([0, 1], [])
    put(tmp_path / "labels/b.txt", "\n")
    assert "every label file is empty" in messages(load(tmp_path), "error")


def test_edits_between_runs_are_used(tmp_path):
    load(labelled(tmp_path, "a"))
    put(tmp_path / "labels/a.txt", LINE.replace("0", "1", 1))
    put_pairs(tmp_path, "a", size=(200, 80))
    (record,) = load(tmp_path).records
    assert (record.labels.class_id.tolist(), record.size) == ([1], (200, 80))


def test_yaml_merges_renames_and_drops(tmp_path):
    put(labelled(tmp_path / "set", "a") / "labels/a.txt", LINE + "1 .5 .5 .1 .1\n2 .6 .6 .1 .1")
    dataset = load(put(tmp_path / "data.yaml", "path: set\nclasses:\n  no: null\n  '*': vehicle\n"))
    assert dataset.counts(dataset.records) == {"vehicle": 2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("clases: {}", "clases: unknown key"),
        ("classes: {cat: dog}", "no class 'cat'"),
        ("a: [", "not valid YAML"),
        ("rig: a\nrig: b", "twice"),
        ("format: yollo", "no format 'yollo'"),
        ("palette: sunset", "my.yaml: palette must be one of"),
    ],
)
def test_mistakes_in_the_yaml(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load(put(labelled(tmp_path, "a") / "my.yaml", text)).raise_first_error()


def test_namesakes_in_two_splits_get_their_own_labels(tmp_path):
    labelled(labelled(tmp_path, "a", "train/"), "ba", "val/")
    put(tmp_path / "labels/val/a.txt", "1 .5 .5 .1 .1")
    assert [(r.split, r.files.id, *r.labels.class_id) for r in load(tmp_path).records] == [
        ("train", "train/a", 0),
        ("val", "val/a", 1),
        ("val", "b", 0),
    ]


def test_a_data_file_from_a_yolo_tool(tmp_path):
    labelled(labelled(tmp_path, "a", "day/"), "cb", "night/")
    dataset = load(put(tmp_path / "data.yaml", "train: visible/day\nval: visible/night\nnc: 1\nnames: [bus]"))
    assert (dataset.classes, [record.split for record in dataset.records]) == (("bus",), ["train", "val", "val"])


def test_folds_choose_the_split(tmp_path):
    labelled(tmp_path, "123")
    for name, ids in {"fold01": "1 2", "fold01test": "3", "fold02": "2 3", "fold02test": "1"}.items():
        put(tmp_path / f"{name}.txt", ids.replace(" ", "\n"))
    assert [record.split for record in load(tmp_path).records] == ["train", "train", "val"]
    assert [record.split for record in load(put(tmp_path / "my.yaml", "fold: 2")).records] == ["val", "train", "train"]


def test_duplicates_and_neighbouring_frames_are_reported(scenes, tmp_path):
    shutil.copytree(scenes, tmp_path, dirs_exist_ok=True)
    assert load(tmp_path).problems == []
    frame = cv2.imread(str(tmp_path / "visible/train/0002D.jpg"))
    put(tmp_path / "visible/val/0100D.jpg", np.roll(frame, 2, 1)[..., ::-1])
    shutil.copy(tmp_path / "visible/train/0004D.jpg", tmp_path / "visible/val/0102D.jpg")
    shutil.copy(tmp_path / "visible/train/0004D.jpg", tmp_path / "visible/train/0006D.jpg")
    said = messages(load(tmp_path))
    assert "0100D.jpg: leak: this val image looks like a neighbouring frame" in said
    assert "0102D.jpg: leak: this val image is the same image" in said
    assert "0006D.jpg: is a duplicate" in said


def test_an_automatic_split_keeps_runs_of_frames_together(tmp_path):
    train, val = splits.hold_out(load(labelled(tmp_path, [f"frame{index}" for index in range(60)])).records)
    assert [int(record.files.id[5:]) for record in val] == [*range(12, 18), *range(42, 48)]
    assert len(train) == 48


def test_unregistrable_sizes_are_refused_not_stretched(tmp_path):
    put(labelled(tmp_path, "a") / "visible/a.png", noise(5, (400, 300)))
    assert "400x300 and 100x80) cannot be registered" in messages(load(tmp_path), "error")
    assert load(put(tmp_path / "my.yaml", "rig: aligned")).records[0].files.rigs[0] == pytest.approx(
        np.diag([4, 3.75, 1])
    )


def test_the_yaml_states_how_pixels_are_read(tmp_path):
    stated = "polarity: black-hot\nwhite_level: 200\nrig: mirrored"
    dataset = load(put(labelled(tmp_path, "a") / "my.yaml", stated))
    files = dataset.records[0].files
    assert (files.encoding.polarity, files.encoding.white_level, files.rigs[0][0, 0]) == ("black-hot", 200, -1)
    assert {"polarity", "rig"} <= {one.key for one in load(tmp_path).inferences} - {
        one.key for one in dataset.inferences
    }


def test_check_lists_every_problem_and_train_stops_before_it_starts(tmp_path, capsys):
    data = labelled(tmp_path / "data", "abc")
    put(data / "visible/a.png", b"")
    put(data / "labels/b.txt", "0 30 40 40 40")
    before = {path: path.read_bytes() for path in data.rglob("*.*")}
    assert command("check", data, "--json") == 1
    result = json.loads(capsys.readouterr().out)
    assert [(problem["file"][-5:], problem["severity"]) for problem in result["problems"]] == [
        ("a.png", "error"),
        ("b.txt", "error"),
    ]
    assert command("train", data, "--out", tmp_path / "run") == 1
    assert (
        capsys.readouterr().err
        == f"error: {data}/visible/a.png: the file is empty (and 1 more errors: run `duskdet check`)\n"
    )
    assert not (tmp_path / "run").exists()
    assert before == {path: path.read_bytes() for path in data.rglob("*.*")}
