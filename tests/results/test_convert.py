"""`convert`: what it writes opens again as the same labels."""

import json
import shutil

import numpy as np
import pytest
import supervision
from pycocotools.coco import COCO
from support import UTM, command, load, messages, noise, put, put_pairs, put_tiff

import duskdet
from duskdet.ops import boxes

NAMES = ("train/day/1", "train/night/1", "train/2.v", "val/1", "test/ü 3")
CLASSES = ["car", "no", "007", "never seen"]


def put_aligned(root, names):
    put(root / "duskdet.yaml", "rig: aligned")
    return put_pairs(root, names)


def put_data(root, box_type, seed=0, regions=False):
    """Pairs with namesakes in several folders, labelled at random in COCO."""
    put_aligned(root, NAMES)
    random, annotations = np.random.default_rng(seed), []
    for image_id in range(1, len(NAMES)):
        for xywhr in random.uniform((20, 20, 2, 2, 0.1), (80, 60, 25, 25, 1.4), (random.integers(2, 6), 5)):
            x, y, width, height, _ = xywhr
            entry = {"image_id": image_id, "category_id": int(random.integers(3))}
            entry["bbox"] = [x - width / 2, y - height / 2, width, height]
            if box_type == "oriented":
                entry["segmentation"] = boxes.corners_of_xywhr(xywhr[None]).reshape(1, 8).tolist()
            annotations.append(entry)
    if regions:
        annotations[0]["iscrowd"] = 1
        annotations += ({"image_id": 1, "category_id": number, "bbox": [number, 2, 30, 40]} for number in (4, 5))
    categories = [*CLASSES, "duskdet:ignore", "duskdet:background"]
    document = {
        "info": {"box_type": box_type},
        "images": [{"id": index, "file_name": f"visible/{name}.png"} for index, name in enumerate(NAMES)],
        "categories": [{"id": index, "name": name} for index, name in enumerate(categories)],
        "annotations": annotations,
    }
    return put(root / "labels.json", json.dumps(document)).parent


def assert_same(first, second):
    assert (second.classes, messages(second, "error")) == (first.classes, "")
    for one, other in zip(first.records, second.records, strict=True):
        assert (one.files.id, one.split) == (other.files.id, other.split)
        assert one.labels.class_id.tolist() == other.labels.class_id.tolist()
        assert one.labels.required.tolist() == other.labels.required.tolist()
        assert one.labels.centres == pytest.approx(other.labels.centres, abs=0.02)
        assert one.ignored_regions == pytest.approx(other.ignored_regions)
        assert one.hard_negatives == pytest.approx(other.hard_negatives)
        assert (boxes.overlaps(one.labels, other.labels) > 0.98).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("box_type", ["boxes", "oriented", "points"])
def test_coco_keeps_everything(tmp_path, box_type, seed):
    data = put_data(tmp_path / "data", box_type, seed, regions=True)
    original = load(data)
    assert duskdet.convert(data, tmp_path / "all.json").lost == []
    (tmp_path / "all.json").replace(data / "labels.json")
    converted = load(data)
    assert converted.box_type == original.box_type == box_type
    assert {record.split for record in converted.records} == {"train", "val", "test"}
    assert_same(original, converted)
    assert len(COCO(data / "labels.json").anns) == 2 + sum(len(record.labels) for record in original.records)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("box_type", ["boxes", "oriented", "points"])
def test_a_yolo_folder_opens_as_the_same_data_set(tmp_path, box_type, seed):
    data = put_data(tmp_path / "data", box_type, seed)
    lost = duskdet.convert(data, tmp_path / "yolo", "yolo").lost
    assert ["points are written as" in loss for loss in lost] == ([True] if box_type == "points" else [])
    assert (tmp_path / "yolo/train/day/1.txt").exists()
    assert_same(load(data), load(tmp_path / "yolo"))


def test_yolo_labels_are_truth_beside_the_images_and_for_other_programs(tmp_path):
    data = put_data(tmp_path / "data", "boxes")
    copy = shutil.copytree(data, tmp_path / "copy", ignore=shutil.ignore_patterns("*.json"))
    duskdet.convert(data, copy / "labels", "yolo")
    assert_same(load(data), load(copy))
    theirs = supervision.DetectionDataset.from_yolo(
        *map(str, (copy / "visible/val", copy / "labels/val", copy / "labels/duskdet.yaml"))
    )
    assert theirs.classes == CLASSES
    assert theirs[0][2].xyxy == pytest.approx(load(data).split("val")[0].labels.xyxy, abs=0.01)


def test_splits_from_lists_are_kept_and_losses_are_named(tmp_path, capsys):
    data = put_aligned(tmp_path / "data", ("a", "b"))
    put(data / "train.txt", "b"), put(data / "val.txt", "a")
    boxes_of = {"a": [("car", 0), ("car", 1)], "b": [("DontCare", 0)]}
    for name, objects in boxes_of.items():
        box = "<bndbox><xmin>{0}</xmin><ymin>5</ymin><xmax>50</xmax><ymax>50</ymax></bndbox>"
        entries = "".join(
            f"<object><name>{kind}</name><difficult>{hard}</difficult>{box.format(5 + hard)}</object>"
            for kind, hard in objects
        )
        put(data / f"labels/{name}.xml", f"<annotation>{entries}</annotation>")
    assert command("convert", data, "--out", tmp_path / "yolo", "--format", "yolo") == 0
    said = capsys.readouterr().out
    assert "1 crowds and difficult objects are left out" in said
    assert "1 ignored regions" in said
    assert [(record.split, len(record.labels)) for record in load(tmp_path / "yolo").records] == [
        ("val", 1),
        ("train", 0),
    ]
    assert command("convert", data, "--out", tmp_path / "yolo", "--format", "yolo") == 1


def test_a_map_is_one_image_and_keeps_its_labelled_part(tmp_path):
    data = put_tiff(tmp_path / "data/site.tif", np.tile(noise(0, (100, 100)), (11, 21, 1)), **UTM).parent
    points = np.random.default_rng(0).uniform(0, 1090, (200, 2))
    put(data / "site.csv", "x,y\n" + "".join(f"{x:.1f},{y:.1f}\n" for x, y in points))
    original = load(data)
    assert duskdet.convert(data, tmp_path / "site.json").pairs == 1
    (data / "site.csv").unlink()
    (tmp_path / "site.json").replace(data / "site.json")
    assert any(len(record.ignored_regions) for record in original.records)
    assert_same(original, load(data))


def test_a_pair_with_a_bad_file_is_left_out_and_a_bad_file_for_all_stops_it(tmp_path, capsys):
    data = put_aligned(tmp_path / "data", ("a", "b", "c"))
    for name, text in (("a", "0 0.5 0.5 0.2 0.2"), ("b", "0 0.5 0.5 0.2 0.2\n0 0.5 0.5"), ("c", "")):
        put(data / f"labels/{name}.txt", text)
    put(data / "visible/c.png", b"")
    assert command("convert", data, "--out", tmp_path / "a.json") == 1
    said = capsys.readouterr().err
    assert "b.txt:2" in said
    assert "c.png" in said
    assert [image["file_name"] for image in COCO(tmp_path / "a.json").imgs.values()] == ["visible/a.png"]
    other = put_data(tmp_path / "other", "boxes")
    put(other / "more.json", '{"images": [')
    assert command("convert", other, "--out", tmp_path / "b.json") == 1
    assert not (tmp_path / "b.json").exists()


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
@pytest.mark.parametrize("flags", [["a.json"], ["yolo", "--format", "yolo"]])
def test_a_conversion_that_is_cut_short_leaves_nothing(tmp_path, monkeypatch, capsys, flags, failure):
    def fail(*_):
        raise failure

    data = put_data(tmp_path / "data", "boxes")
    monkeypatch.setattr("duskdet.results.formats.yolo.yolo_lines", fail)
    monkeypatch.setattr("duskdet.results.formats.coco.annotations", fail)
    monkeypatch.chdir(tmp_path)
    assert command("convert", data, "--out", *flags) == (1 if isinstance(failure, OSError) else 130)
    assert isinstance(failure, KeyboardInterrupt) or f"{flags[0]}: No space" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [data]
