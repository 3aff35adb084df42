import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from label_files import BOX, bndbox, one_image, voc
from support import UTM, load, messages, noise, put, put_tiff

import duskdet
from duskdet.datasets.formats import vedai
from duskdet.errors import InputError
from duskdet.io.maps import Georeference


def coco(image_id=1, category_id=1, **annotation):
    return json.dumps(
        {
            "images": [{"id": image_id, "file_name": "C:\\data\\7.jpg", "width": 100, "height": 80}],
            "categories": [{"id": category_id, "name": "car"}],
            "annotations": [
                {"id": 1, "image_id": image_id, "category_id": category_id, "bbox": [10, 20, 40, 40], **annotation}
            ],
        }
    )


def yolo(root, text, name="7.txt"):
    return one_image(root, {f"labels/{name}": text, "classes.txt": "car\n"})


@pytest.mark.parametrize(
    ("format", "files"),
    [
        ("yolo", {"labels/7.txt": "0 0.3 0.5 0.4 0.5\n", "classes.txt": "car"}),
        ("yolo", {"labels/7.txt": "0 .1 .25 .5 .25 .5 .75 .1 .75", "data.yaml": "nc: 1\nnames: {0: car}"}),
        ("dota", {"labelTxt/7.txt": "imagesource:x\ngsd:0.1\n10 20 50 20 50 60 10 60 car 0"}),
        ("vedai", {"Annotations/00000007.txt": "30 40 0 001 1 0 10 50 50 10 20 20 60 60"}),
        ("vedai", {"annotation512.txt": "00000007 30 40 0 10 50 50 10 20 20 60 60 1 1 0"}),
        ("voc", {"Annotations/7.xml": voc(bndbox("car"))}),
        (
            "voc",
            {
                "7.XML": voc(
                    "<name>car</name><polygon>"
                    + "".join(
                        f"<x{i}>{x}</x{i}><y{i}>{y}</y{i}>"
                        for i, x, y in ((1, 10, 20), (2, 50, 20), (3, 50, 60), (4, 10, 60))
                    )
                    + "</polygon>"
                )
            },
        ),
        ("coco", {"annotations.json": coco()}),
        ("coco", {"annotations/all.json": coco("seven", 91)}),
    ],
)
def test_one_box_in_every_format(tmp_path, format, files):
    dataset = one_image(tmp_path, files)
    (record,) = dataset.records
    assert (dataset.format, dataset.classes[record.labels.class_id[0]], dataset.problems) == (format, "car", [])
    assert record.labels.xyxy == pytest.approx(np.array([BOX]))


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.integers(0, 40), st.integers(2, 39)), min_size=1, max_size=5, unique=True
    ),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from([" ", "\t", "  "]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["0", "0.0"]),
    st.sampled_from(["7.txt", "7.TXT"]),
)
def test_yolo_as_people_save_it(squares, mark, gap, ending, class_id, name):
    rows = [
        gap.join([class_id, *map(str, ((x + s / 2) / 100, (y + s / 2) / 80, s / 100, s / 80))]) for x, y, s in squares
    ]
    with tempfile.TemporaryDirectory() as folder:
        dataset = yolo(Path(folder), mark + ending.join(rows), name)
    assert dataset.records[0].labels.xyxy == pytest.approx(
        np.array([[x, y, x + s, y + s] for x, y, s in squares]), abs=1e-3
    )


@settings(max_examples=80)
@given(st.sampled_from(["7.txt", "7.xml", "7.csv", "all.json", "all.geojson"]), st.data())
def test_damaged_label_files_never_crash(name, data):
    whole = {
        "txt": "0 0.3 0.5 0.4 0.5\n",
        "xml": voc(bndbox("car")),
        "csv": "x,y\n1,2\n",
        "json": coco(),
        "geojson": '{"type": "Feature"}',
    }[name.partition(".")[2]]
    start = data.draw(st.integers(0, len(whole)))
    text = (
        whole[:start]
        + data.draw(st.text('0123456789-.,e n"<>[]{}\n', max_size=4))
        + whole[start + data.draw(st.integers(0, 4)) :]
    )
    with tempfile.TemporaryDirectory() as folder:
        dataset = one_image(Path(folder), {name: text})
    assert messages(dataset, "error") or np.isfinite(dataset.records[0].labels.xyxy).all()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 30 40 40 40", "look like pixels"),
        ("1 0.3 0.5 0.4 0.5", "count from 1"),
        ("0.3 0.5 0.4 0.5 0", "first column"),
        ("0 0,3 0,5 0,4 0,5", "point for decimals"),
        ("0 nan 0.5 0.4 0.5", "finite"),
        ("0 0.3 0.5", "has 3 fields"),
    ],
)
def test_bad_yolo_lines_name_file_line_and_cause(tmp_path, line, cause):
    with pytest.raises(InputError, match=rf"7\.txt:2: .*{cause}"):
        yolo(tmp_path, f"0 0.3 0.5 0.4 0.5\n{line}").raise_first_error()


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n10.5,20\n",
        "\ufeffX;Y\r\n10,5;20\r\n",
        "Trees of 2020\n\nid,Y,X,note\n1,20,10.5,tall\n,,,\n",
        'x,y\n"10,5","20"',
        "x (px)\ty (px)\n10.5\t20",
    ],
)
def test_points_as_spreadsheets_save_them(tmp_path, text):
    dataset = one_image(tmp_path, {"csv/7.csv": text})
    assert (dataset.box_type, dataset.records[0].labels.centres.tolist()) == ("points", [[10.5, 20]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n10,5,20,5\n", "decimal commas"),
        ("10,20\n", "no header"),
        ("x,y\n1,\n", "finite numbers"),
        ("x,y\n#REF!,2\n", "#REF!"),
    ],
)
def test_ambiguous_points_give_the_cause(tmp_path, text, cause):
    assert cause in messages(one_image(tmp_path, {"csv/7.csv": text}), "error")


def test_one_point_file_for_all_images(tmp_path):
    dataset = one_image(tmp_path, {"points.csv": "image,x,y,class\n7.png,1,2,oak\n7,3,4,ash\n"})
    assert dataset.counts(dataset.records) == {"ash": 1, "oak": 1}


@pytest.mark.parametrize(
    "files", [{"a.json": coco(iscrowd=1)}, {"7.xml": voc(bndbox("car") + "<difficult>1</difficult>")}]
)
def test_crowds_and_difficult_boxes_are_ignored_labels(tmp_path, files):
    assert one_image(tmp_path, files).records[0].labels.ignored.tolist() == [True]


def test_spellings_are_one_class_and_skips_are_counted(tmp_path):
    names = ["car", "car", "Car", "car ", "feright_car", "freight car", "truvk", "*"]
    dataset = one_image(
        tmp_path,
        {
            "7.xml": voc(
                *(bndbox(name, [index, 0, 20, 20]) for index, name in enumerate(names)), "<name>car</name><point/>"
            )
        },
    )
    assert dataset.counts(dataset.records) == {"car": 4, "freight car": 2, "truck": 1}
    assert "skipped 1 objects that are named '*'" in messages(dataset)
    assert "has no box" in messages(dataset)


def test_clipped_dropped_and_merged_are_counted(tmp_path):
    dataset = yolo(tmp_path, "0 1 0.5 0.4 0.5\n0 0.5 0.5 0 0.5\n0 0.3 0.5 0.4 0.5\n0 0.3 0.5 0.4 0.5")
    assert dataset.records[0].labels.xyxy == pytest.approx(np.array([[80, 20, 100, 60], BOX]))
    assert sorted((problem.line, problem.message.split()[0]) for problem in dataset.problems) == [
        (1, "clipped"),
        (2, "dropped"),
        (4, "merged"),
    ]


def test_labels_for_another_image_size_are_an_error(tmp_path):
    assert "is for a 200x80 image" in messages(one_image(tmp_path, {"a.json": coco().replace("100", "200")}), "error")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (voc(bndbox("&a;"), head='<!DOCTYPE x [<!ENTITY a "car">]>'), "entities"),
        (voc("<a>" * 50 + "</a>" * 50), "nests"),
        (" " * (33 << 20), "past the limit"),
    ],
    ids=["entities", "nesting", "size"],
)
def test_limits_on_xml(tmp_path, text, cause):
    assert cause in messages(one_image(tmp_path, {"7.xml": text}), "error")


def test_drone_vehicle_border_and_labels_per_camera(tmp_path):
    for folder, colour in (("trainimg", True), ("trainimgr", False)):
        inner = noise(0, (640, 512), colour)
        put(
            tmp_path / folder / "1.png",
            np.pad(inner, [(100, 100), (100, 100), (0, 0)][: inner.ndim], constant_values=255),
        )
    put(tmp_path / "trainlabel/1.xml", voc(bndbox("car", [200, 200, 240, 240])))
    put(tmp_path / "trainlabelr/1.xml", voc(bndbox("car", [80, 200, 140, 240])))
    dataset = load(tmp_path)
    assert (dataset.labels_from, dataset.records[0].split) == ("infrared", "train")
    assert dataset.records[0].labels.xyxy.tolist() == [[100, 200, 140, 240]]
    chosen = load(put(tmp_path / "choice.yaml", "labels_from: visible"))
    assert (chosen.labels_from, chosen.records[0].labels.xyxy.tolist()) == ("visible", [[200, 200, 240, 240]])


def test_geojson_lands_on_the_right_pixels(tmp_path):
    put_tiff(tmp_path / "map.tif", noise(0)[..., [0, 1, 2, 0]], **UTM)
    ring = Georeference(**UTM).to_lonlat(np.array([[10, 20], [50, 20], [50, 60], [10, 60], [10, 20]]))
    feature = {
        "type": "Feature",
        "properties": {"class": "roof"},
        "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]},
    }
    put(tmp_path / "labels.geojson", json.dumps({"type": "FeatureCollection", "features": [feature]}))
    dataset = load(tmp_path)
    assert dataset.classes == ("roof",)
    assert dataset.records[0].labels.xyxy == pytest.approx(np.array([BOX]), abs=0.01)


@pytest.mark.parametrize(
    ("name", "format", "pairs", "objects"),
    [
        ("msrs", "yolo", 1233, 5600),
        ("trees", "points", 474, None),
        ("vedai", "vedai", 93, 199),
        ("native/vedai", "vedai", 1, None),
        ("native/llvip", "voc", 9, None),
        ("native/m3fd", "coco", 20, 298),
        ("native/dronevehicle", "yolo", 9, None),
    ],
)
def test_real_sets_load_as_they_are(real, name, format, pairs, objects):
    result = duskdet.check(real / name)
    assert (result.format, result.pairs, result.errors, result.registered_pairs) == (format, pairs, 0, 0)
    assert result.cameras == ["visible", "infrared"]
    assert sum(result.objects.values()) == objects or (objects is None and any(result.objects.values()))


def test_vedai_counts_equal_the_published_ones(real):
    labels = vedai.read_combined(real / "native/vedai/Annotations1024/annotation1024.txt")
    counts = Counter(label.name for own in labels.values() for label in own)
    assert (len(labels), [counts[name] for name in vedai.CLASSES.values()]) == (
        1246,
        [1378, 954, 397, 307, 204, 190, 171, 101, 48, 4, 3],
    )
    fold = (real / "native/vedai/Annotations512/fold01test.txt").read_text().split()
    counts = Counter(label.name for name in fold for label in labels[name])
    assert [counts[name] for name in vedai.CLASSES.values()] == [135, 94, 39, 30, 20, 19, 17, 10, 1, 0, 1]
    smaller = vedai.read_combined(real / "native/vedai/Annotations512/annotation512.txt")
    assert (len(smaller), sum(map(len, smaller.values()))) == (1245, 3755)
