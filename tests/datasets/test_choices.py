"""Which labels, which image and which camera: what is inferred, and what stops."""

import json
import sys

import cv2
import numpy as np
import pytest
from label_files import BOX, assert_one_label, bndbox, coco, objects, one_image, put_images, tags, voc, with_files
from support import command, load, messages, noise, put, put_pairs

import duskdet
from duskdet.datasets import formats
from duskdet.datasets.scenes import scene
from duskdet.errors import InputError

ROW = "0 .3 .5 .4 .5\n"
YOLO = {"labels/7.txt": ROW, "classes.txt": "car"}
ELSEWHERE = [60, 5, 20, 10]
TOY_FORMAT = """
from duskdet.datasets.formats.base import Format, ImageLabels, Label


def read(path, size, folder):
    rows = [line.removeprefix("toy ").split(" at ") for line in path.read_text().splitlines()]
    return ImageLabels([Label(name, [float(edge) for edge in box.split()]) for name, box in rows])


FORMAT = Format((".toy",), lambda path, start: start.startswith("toy"), read_one=read)
"""


def test_a_new_format_takes_one_file_and_one_line(tmp_path, monkeypatch):
    files = {"7.toy": "toy car at 10 20 50 60"}
    assert one_image(tmp_path / "data", files).format is None
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(put(tmp_path / "toy.py", TOY_FORMAT).parent)])
    monkeypatch.setitem(formats.MODULES, "toy", "toy")
    try:
        assert_one_label(load(tmp_path / "data"), BOX)
        assert load(put(tmp_path / "data/my.yaml", "format: toy")).format == "toy"
    finally:
        del sys.modules[f"{formats.__name__}.toy"]


OUTPUTS = {
    "found.json": coco(bbox=ELSEWHERE, score=0.4),
    "found.csv": "id,class,score,x1,y1,x2,y2,x,y,longitude,latitude\n7,car,0.4,60,5,80,15,70,10,,",
    "found.jsonl": '{"id": "7", "width": 100, "height": 80, "detections": '
    '[{"class": "car", "score": 0.4, "box": [60, 5, 80, 15]}]}',
    "found/7.txt": "0 .7 .125 .2 .125 0.4",
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_model_s_output_is_the_truth_only_when_asked_for(tmp_path, name):
    alone = one_image(tmp_path, {name: OUTPUTS[name], "classes.txt": "car"})
    assert (objects(alone), "is a model's output" in messages(alone, "error")) == ({"7": []}, True)
    beside = with_files(tmp_path, {"instances.json": coco()})
    assert (objects(beside), messages(beside, "error")) == ({"7": [("car", BOX)]}, "")
    asked = load(put(tmp_path / "my.yaml", f"labels: {name.partition('/')[0]}"))
    assert_one_label(asked, [60, 5, 80, 15])
    assert asked.records[0].labels.score == pytest.approx([0.4])


def test_a_marked_folder_of_results_is_named(tmp_path):
    dataset = one_image(tmp_path, {"found/7.txt": ROW, "found/classes.txt": "car", "found/.duskdet": ""})
    assert "found, which is a model's output" in messages(dataset, "error")
    assert_one_label(load(put(tmp_path / "my.yaml", "labels: found")), BOX)


def test_corrected_output_and_converted_labels_are_labels(tmp_path):
    assert_one_label(one_image(tmp_path / "converted", {"a.json": coco(score=1.0)}), BOX)
    corrected = one_image(
        tmp_path / "corrected", {"labels/7.txt": f"0 .7 .125 .2 .125 0.4\n{ROW}", "classes.txt": "car"}
    )
    assert (len(corrected.records[0].labels), corrected.problems) == (2, [])


def test_a_folder_describes_itself_and_may_refer_to_images_elsewhere(tmp_path):
    images = put_pairs(tmp_path / "images", ["7", "8"])
    document = json.loads(coco(str(images / "infrared/7.png")))
    document["images"][0]["split"] = "val"
    for id, name in ((2, "duskdet:ignore"), (3, "duskdet:background")):
        document["categories"].append({"id": id, "name": name})
        document["annotations"].append({"image_id": 0, "category_id": id, "bbox": [id, 0, 200, 5]})
    yaml = f"path: {images}\nlabels: labels.json\nunlabelled: skip"
    dataset = with_files(tmp_path / "review", {"duskdet.yaml": yaml, "labels.json": document, ".duskdet": ""})
    assert_one_label(dataset, BOX)
    (record,) = dataset.records
    assert (dataset.classes, record.split) == (("car",), "val")
    assert (record.ignored_regions.tolist(), record.hard_negatives.tolist()) == ([[2, 0, 202, 5]], [[3, 0, 203, 5]])


def test_pairs_that_a_file_spells_out_are_not_inferred(tmp_path):
    visible, infrared = put(tmp_path / "x/one.png", noise(0)), put(tmp_path / "y/two.png", noise(1, (60, 40), False))
    document = json.loads(coco(str(visible), bbox=[90, 20, 20, 20]))
    rig = np.diag([2.0, 2, 1]).tolist()
    document["images"][0] |= {
        "files": {"visible": str(visible), "infrared": str(infrared)},
        "rigs": [rig],
        "ground_m": 0.2,
    }
    dataset = with_files(
        tmp_path / "review", {"duskdet.yaml": "pairs: labels.json\nlabels_from: infrared", "labels.json": document}
    )
    assert_one_label(dataset, [90, 20, 110, 40])
    (record,) = dataset.records
    assert dataset.labels_from == "infrared"
    assert (record.files.infrared, record.files.rigs[0].tolist(), record.ground_m) == (infrared, rig, 0.2)


@pytest.mark.parametrize("absent", ["night/1.jpg", "C:\\data\\night\\1.jpg"])
def test_the_boxes_of_an_absent_image_land_on_no_namesake(tmp_path, absent):
    document = json.loads(coco("day/1.jpg", absent))
    document["annotations"][1]["bbox"] = ELSEWHERE
    dataset = with_files(tmp_path, {"day/1.jpg": noise(0), "a.json": document})
    assert objects(dataset) == {"1": [("car", BOX)]}
    assert f"1 of its 2 images are not in the folder, such as '{absent}'" in messages(dataset)


def test_many_folders_with_one_file_name(tmp_path):
    images = {f"images/{n}/a.png": noise(n) for n in range(10)}
    dataset = with_files(tmp_path, images | {f"labels/{n}/a.txt": f"{n} .3 .5 .4 .5" for n in range(10)})
    assert objects(dataset) == {f"{n}/a": [(str(n), BOX)] for n in range(10)}
    assert "named by their numbers" in messages(dataset, "warning")


def test_results_without_detections_contradict_no_labels(tmp_path):
    coco_results = json.loads(coco()) | {"annotations": [], "info": {"description": "model-labelled"}}
    lines = {"id": "7", "width": 100, "height": 80, "detections": []}
    assert_one_label(one_image(tmp_path, YOLO | {"found.json": coco_results, "found.jsonl": lines}), BOX)


def test_duskdet_s_oriented_coco_keeps_the_upright_box_beside_the_corners(tmp_path):
    diamond = [30, 15, 55, 40, 30, 65, 5, 40]
    dataset = one_image(
        tmp_path, {"a.json": json.loads(coco(segmentation=[diamond])) | {"info": {"box_type": "oriented"}}}
    )
    assert_one_label(dataset, BOX, "oriented")
    assert sorted(dataset.records[0].labels.corners.round().ravel()) == sorted(diamond)


def test_two_names_for_one_image_are_an_error(tmp_path):
    assert "both 'day/7.jpg' and 'night/7.jpg'" in messages(
        one_image(tmp_path, {"a.json": coco("day/7.jpg", "night/7.jpg")}), "error"
    )


def test_names_that_differ_only_high_up_and_captions_beside_them(tmp_path):
    names = [f"{site}/flight/1/a.jpg" for site in ("north", "south")]
    document = json.loads(coco(*names))
    document["annotations"][1]["bbox"] = ELSEWHERE
    captions = {"images": document["images"], "annotations": [{"id": 1, "image_id": 0, "caption": "A car."}]}
    files = {name: noise(seed) for seed, name in enumerate(names)}
    dataset = with_files(tmp_path, files | {"instances.json": document, "captions.json": captions})
    assert (list(objects(dataset).values()), dataset.problems) == ([[("car", BOX)], [("car", [60, 5, 80, 15])]], [])


@pytest.mark.parametrize(
    ("box", "more", "yaml", "expected"),
    [
        ([11, 21, 14, 24], tags(source=tags(database="The VOC2007 Database")), "", [10, 20, 14, 24]),
        ([11, 21, 14, 24], tags(folder="VOC", source=tags(database="roboflow.ai")), "", [10, 20, 14, 24]),
        ([11, 21, 14, 24], "", "voc_pixels: inclusive", [10, 20, 14, 24]),
        ([10, 20, 14, 24], tags(source=tags(database="Unknown")), "", [10, 20, 14, 24]),
        ([0, 20, 14, 24], tags(source=tags(database="The VOC2007 Database")), "", [0, 20, 14, 24]),
        ([11, 21, 11, 21], "", "", [10, 20, 11, 21]),
        ([0, 0, 0, 0], "", "", [0, 0, 1, 1]),
    ],
    ids=["pascal", "supervision", "stated", "labelimg", "copied header", "one pixel", "one pixel from 0"],
)
def test_voc_pixels_count_as_their_writer_counts_them(tmp_path, box, more, yaml, expected):
    files = {"7.xml": voc(bndbox("car", box), more=more), "duskdet.yaml": yaml or "path: ."}
    assert_one_label(one_image(tmp_path, files), expected)


@pytest.mark.parametrize("encoding", ["GB2312", "Shift_JIS", "UTF-16"])
def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path, encoding):
    text = voc(bndbox("人"), head=f'<?xml version="1.0" encoding="{encoding}"?>')
    assert_one_label(one_image(tmp_path, {"7.xml": text.encode(encoding)}), BOX, name="人")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"7.xml": voc(bndbox("car", [0.1, 0.25, 0.5, 0.75]))}, "run from 0 to 1"),
        ({"a.json": coco(bbox=[0.1, 0.25, 0.4, 0.5])}, "run from 0 to 1"),
        ({"7.csv": "x,y\n0.3,0.5"}, "run from 0 to 1"),
        (
            {"7.csv": "x,y\n1,2\n" + "".join(f"{x},400\n" for x in range(5))},
            "5 of 6 labels have no size or lie outside",
        ),
        ({"7.csv": "cx,cy,w,h,angle\n30,40,9,9,45"}, "has an angle"),
        ({"a.json": coco(bbox=[30, 40, 9, 9, 45])}, "is not x, y, width, height"),
        (YOLO | {"data.yaml": "names: [bus]"}, "calls class 0"),
        ({"labels/7.txt": ROW, "labels/classes.txt": "car", "data.yaml": "names: [bus]"}, "calls class 0"),
        (YOLO | {"a.json": coco(bbox=ELSEWHERE)}, "the labels in coco differ from those in yolo"),
        (YOLO | {"old/7.txt": "0 .7 .1 .2 .1"}, "but differently"),
        ({"v1.json": coco(), "v2.json": coco(bbox=ELSEWHERE)}, "but differently"),
        ({"a.json": coco("other.jpg")}, "1 of its 1 images are not in the folder"),
        ({"7.json": {"objects": [], "size": {}}}, "7.json is JSON with the keys objects, size"),
        ({"7.txt": "car: 10 to 50"}, "7.txt is text that begins 'car: 10 to 50'"),
        ({"all.xml": "<dataset><images/></dataset>"}, "all.xml is XML with the root <dataset>"),
        ({"train.tfrecord": b"\x01\x00"}, "train.tfrecord is TensorFlow records"),
        ({"all.xlsx": b"PK"}, "save it as CSV"),
    ],
)
def test_doubtful_labels_stop_with_the_cause(tmp_path, files, cause):
    with pytest.raises(InputError, match=cause):
        one_image(tmp_path, files).raise_first_error()


def test_points_among_boxes_stop_until_one_kind_is_chosen(tmp_path):
    shapes = [
        {"label": "car", "shape_type": kind, "points": points}
        for kind, points in (("rectangle", [BOX[:2], BOX[2:]]), ("point", [[7, 8]]))
    ]
    with pytest.raises(InputError, match="mixes points with boxes"):
        one_image(tmp_path, {"7.json": {"shapes": shapes}})
    boxes, points = (load(put(tmp_path / "my.yaml", f"box_type: {kind}")) for kind in ("boxes", "points"))
    assert (objects(boxes), points.records[0].labels.centres.tolist()) == ({"7": [("car", BOX)]}, [[7, 8]])
    assert "skipped 1 label" in messages(boxes)


def test_files_that_agree_or_add_up(tmp_path):
    assert_one_label(one_image(tmp_path / "a", YOLO | {"export.json": coco(), "copy/7.txt": ROW}), BOX)
    assert_one_label(one_image(tmp_path / "b", {"train.json": coco(), "trainval.json": coco()}), BOX)
    apart = one_image(tmp_path / "c", {"cars.json": coco(), "people.json": coco(category="person", bbox=ELSEWHERE)})
    assert (apart.counts(apart.records), apart.problems) == ({"car": 1, "person": 1}, [])


def test_a_second_format_labels_the_images_that_the_first_does_not(tmp_path):
    dataset = with_files(put_images(tmp_path, "78"), YOLO | {"labels/8.xml": voc(bndbox("car"))})
    assert (objects(dataset), dataset.problems) == ({"7": [("car", BOX)], "8": [("car", BOX)]}, [])


def test_images_whose_labels_stay_unread_are_not_background(tmp_path):
    dataset = with_files(put_images(tmp_path, "78"), YOLO | {"other/8.json": {"objects": []}})
    assert "8.json is JSON with the keys objects" in messages(dataset, "error")


@pytest.mark.parametrize("damaged", ["", '{"images": [{"id"', "<html>Not found</html>"])
def test_a_damaged_file_for_one_split_is_an_error(tmp_path, damaged):
    dataset = with_files(put_images(tmp_path, "78"), {"train.json": coco(), "val.json": damaged})
    assert "val.json" in messages(dataset, "error")


def test_each_folder_s_own_class_list_names_its_labels(tmp_path):
    files = {}
    for seed, (split, names) in enumerate((("train", "car\nbus"), ("val", "bus\ncar"))):
        files |= {f"{split}/{seed}.png": noise(seed), f"{split}/{seed}.txt": ROW, f"{split}/classes.txt": names}
    assert objects(with_files(tmp_path, files)) == {"0": [("car", BOX)], "1": [("bus", BOX)]}


def test_voc_s_main_lists_give_the_split(tmp_path):
    lists = {"Main/train": "7", "Main/val": "8", "Segmentation/train": "8", "Segmentation/val": "7", "Action/val": "7"}
    files = {f"ImageSets/{name}.txt": ids for name, ids in lists.items()} | {"a.json": coco("7.png", "8.png")}
    assert [record.split for record in with_files(put_images(tmp_path, "78"), files).records] == ["train", "val"]


@pytest.mark.parametrize(
    ("labels", "yaml", "ids"),
    [
        (coco("a", "b"), "path: .", "abc"),
        (coco("a", empty=["b"]), "path: .", "ab"),
        (coco("a"), "path: .", "a"),
        (coco("a"), "unlabelled: background", "abc"),
    ],
    ids=["empty images dropped", "empty images listed", "few listed", "stated"],
)
def test_images_that_a_coco_file_does_not_list(tmp_path, labels, yaml, ids):
    assert list(objects(with_files(put_images(tmp_path, "abc"), {"x.json": labels, "duskdet.yaml": yaml}))) == list(ids)


def test_a_camera_whose_label_files_are_empty_is_not_chosen(tmp_path):
    put_pairs(tmp_path, "7", "images/{}_W.png", "images/{}_T.png")
    assert_one_label(with_files(tmp_path, {"labels/7_W.txt": ROW, "labels/7_T.txt": "", "classes.txt": "car"}), BOX)


def test_the_zoom_lens_s_labels_never_land_on_the_wide_image(tmp_path):
    put_pairs(tmp_path, "7", "images/{}_W.png", "images/{}_T.png")
    dataset = with_files(tmp_path, {"labels/7_W.txt": ROW, "labels/7_Z.txt": "0 .5 .5 .9 .9", "classes.txt": "car"})
    assert (objects(dataset), messages(dataset, "error")) == ({"7": [("car", BOX)]}, "")


@pytest.fixture(scope="module")
def drawn():
    return [scene(seed, (192, 160)) for seed in range(0, 12, 2)]


def yolo_rows(xyxy, size):
    shares = np.hstack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]]) / np.tile(size, 2)
    return "".join(f"0 {' '.join(map(str, row))}\n" for row in shares)


@pytest.mark.parametrize(
    ("visible", "infrared", "is_grey", "cause"),
    [
        ("{}_a.png", "{}_b.png", False, "6 images are in colour"),
        ("cam0/{}.png", "cam1/{}.png", False, "6 images are in colour"),
        ("x{}.png", "{}77.png", False, "6 images are in colour"),
        ("{}_a.png", "{}_b.png", True, "shows the same scene as"),
    ],
)
def test_two_cameras_with_unknown_marks_stop(tmp_path, drawn, visible, infrared, is_grey, cause):
    for index, (pair, labels) in enumerate(drawn):
        first = put(
            tmp_path / visible.format(index), pair.visible.mean(2).astype(np.uint8) if is_grey else pair.visible
        )
        put(tmp_path / infrared.format(index), 255 - pair.visible[..., 1])
        put(first.with_suffix(".txt"), yolo_rows(labels.xyxy, pair.size))
    assert cause in messages(load(tmp_path), "error")


def test_one_camera_that_turns_grey_by_night_is_one_camera(tmp_path):
    images = {f"{index}.png": noise(index, colour=index < 3) for index in range(5)}
    dataset = with_files(tmp_path, images | {"a.json": coco(*images)})
    assert (len(dataset.records), messages(dataset, "error")) == (5, "")


@pytest.mark.parametrize("drawn_on", ["visible", "infrared"])
def test_labels_that_fit_the_other_camera_stop(tmp_path, drawn, drawn_on):
    left, top = 48, 40
    for index, (pair, labels) in enumerate(drawn):
        put(tmp_path / f"visible/{index}.png", cv2.copyMakeBorder(pair.visible, top, 0, left, 0, cv2.BORDER_REPLICATE))
        put(tmp_path / f"infrared/{index}.png", pair.infrared)
        shift = np.array([left, top]) * (drawn_on == "visible")
        put(tmp_path / f"labels/{index}.txt", yolo_rows(labels.xyxy + np.tile(shift, 2), pair.size + shift))
    rig = {"infrared_to_visible": [[1, 0, left], [0, 1, top], [0, 0, 1]]}
    dataset = with_files(tmp_path, {"rig.json": rig, "duskdet.yaml": "rig: rig.json"})
    assert ("fit the infrared images far better" in messages(dataset, "error")) == (drawn_on == "infrared")
    stated = load(put(tmp_path / "my.yaml", f"rig: rig.json\nlabels_from: {drawn_on}"))
    assert messages(stated, "error") == ""
    assert stated.records[0].labels.xyxy == pytest.approx(drawn[0][1].xyxy + np.array([left, top] * 2), abs=0.1)


@pytest.mark.parametrize("anchor", ["corner", "centre"])
def test_a_table_whose_x_and_y_are_centres_stops(tmp_path, drawn, anchor):
    for index, (pair, labels) in enumerate(drawn):
        put(tmp_path / f"visible/{index}.png", pair.visible)
        put(tmp_path / f"infrared/{index}.png", pair.infrared)
        rows = np.hstack([labels.centres if anchor == "centre" else labels.xyxy[:, :2], labels.sides])
        put(tmp_path / f"{index}.csv", "x,y,width,height\n" + "\n".join(",".join(map(str, row)) for row in rows))
    assert ("if they are its centre" in messages(load(tmp_path), "error")) == (anchor == "centre")
    stated = load(put(tmp_path / "my.yaml", f"box_anchor: {anchor}"))
    assert (messages(stated, "error"), stated.records[0].labels.xyxy) == ("", pytest.approx(drawn[0][1].xyxy, abs=0.1))


def test_errors_come_first_and_one_cause_is_one_message(tmp_path, capsys):
    put_images(tmp_path, [f"shot {n}" for n in range(9)])
    files = {f"labels/shot {n}.txt": f"0 {30 + n} 40 40 40" for n in range(3)} | {"classes.txt": "car"}
    with_files(tmp_path, files)
    error, warning = duskdet.check(tmp_path).problems
    assert (error["severity"], error["count"], warning["severity"], warning["count"]) == ("error", 3, "warning", 6)
    assert [place["file"][-10:] for place in error["others"]] == ["shot 1.txt", "shot 2.txt"]
    assert command("check", tmp_path) == 1
    assert capsys.readouterr().out.count("look like pixels") == 1


def test_check_shows_what_it_inferred_and_not_what_was_stated(tmp_path):
    with_files(
        put_pairs(tmp_path, "7"), {"labels/visible/7.txt": ROW, "labels/infrared/7.txt": ROW, "classes.txt": "car"}
    )
    inferred = {one["key"]: one["value"] for one in duskdet.check(tmp_path).inferred}
    assert (inferred["format"], inferred["labels_from"]) == ("yolo", "infrared")
    assert "infrared/7.png" in inferred["infrared"]
    assert "inferred format: yolo" in str(duskdet.check(tmp_path))
    put(tmp_path / "duskdet.yaml", "format: yolo\nlabels_from: infrared\nvisible: visible\ninfrared: infrared")
    assert not {"format", "labels_from", "infrared"} & {one["key"] for one in duskdet.check(tmp_path).inferred}
