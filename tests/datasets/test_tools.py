"""What labelling tools export. The files follow the tools' own exports, cut down to one object."""

import csv
import io
import json
import math
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from label_files import (
    BOX,
    TURNED,
    WIDE,
    assert_one_label,
    bndbox,
    coco,
    objects,
    one_image,
    polygon,
    put_images,
    tags,
    voc,
    with_files,
)
from support import load, messages, noise, put

from duskdet.datasets.formats import outlines
from duskdet.errors import InputError

CORNERS = [[10, 20], [50, 20], [50, 60], [10, 60]]
TURNED_CORNERS = [[50, 10], [50, 70], [30, 70], [30, 10]]
DIAMOND = [[30, 20], [50, 40], [30, 60], [10, 40]]
PENTAGON = [[10, 30], [30, 20], [50, 30], [45, 60], [15, 60]]
HASH = "0123456789abcdef" * 2


def cvat(shapes, name="7.png"):
    declared = tags(
        meta=tags(task=tags(labels=tags(label=tags(name="car")) + tags(label=tags(name="sky", type="tag"))))
    )
    image = f'<image id="0" name="{name}" width="100" height="80"><tag label="sky"/>{shapes}</image>'
    return {"annotations.xml": f'<?xml version="1.0" encoding="utf-8"?>\n{tags(annotations=declared + image)}'}


def datumaro(**shape):
    item = {"id": "7", "annotations": [{"label_id": 0, **shape}], "image": {"path": "7.png", "size": [80, 100]}}
    return {"annotations/default.json": {"categories": {"label": {"labels": [{"name": "car"}]}}, "items": [item]}}


def labelme(shape_type, points, **more):
    shape = {"label": "car", "points": points, "group_id": None, "shape_type": shape_type, "flags": {}, **more}
    return {"visible/7.json": {"shapes": [shape], "imageData": None, "imageHeight": 80, "imageWidth": 100}}


def labelme_xml(points, more=""):
    outline = "".join(tags(pt=tags(x=x, y=y)) for x, y in points)
    item = tags(name="car", deleted=0, polygon=outline) + more
    return {"default/7.xml": voc(item, more=tags(imagesize=tags(nrows=80, ncols=100)))}


PERCENT = {"x": 10, "y": 25, "width": 40, "height": 50, "rotation": 0}
ORIGINAL = {"original_width": 100, "original_height": 80}
UPLOAD = "/data/upload/3/5f3a9c1e-7.png"


def studio_task(*values, image=UPLOAD, **more):
    results = [{"id": "a", "to_name": "image", "from_name": "label", **ORIGINAL, "value": value} for value in values]
    return {"id": 1, "annotations": [{"completed_by": 1, "result": results}], "data": {"image": image}, **more}


def studio(*values, **more):
    return {"project-3-at-2025.json": [studio_task(*values, **more)]}


def studio_table(delimiter):
    text = io.StringIO()
    regions = json.dumps([PERCENT | ORIGINAL | {"rectanglelabels": ["car"]}])
    csv.writer(text, delimiter=delimiter).writerows(
        [["annotation_id", "id", "image", "label"], [1, 1, UPLOAD, regions]]
    )
    return text.getvalue()


def rotation(degrees):
    return tags(attributes=tags(attribute=tags(name="rotation", value=degrees)))


NAMES = {"classes.txt": "car\n"}
BOXES = {
    "cvat box": cvat('<box label="car" xtl="10" ytl="20" xbr="50" ybr="60" rotation="0.00"/>'),
    "cvat polygon": cvat('<polygon label="car" points="10,30;30,20;50,30;45,60;15,60"/>'),
    "cvat ellipse": cvat('<ellipse label="car" cx="30" cy="40" rx="20" ry="20"/>'),
    "cvat mask": cvat('<mask label="car" rle="1, 5" left="10" top="20" width="40" height="40"/>'),
    "cvat coco": {"instances_default.json": coco(segmentation=[], attributes={"occluded": False, "rotation": 0.0})},
    "cvat voc": {"Annotations/7.xml": voc(bndbox("car") + rotation(0.0)), "ImageSets/Main/default.txt": "7"},
    "cvat datumaro skeleton": datumaro(type="skeleton", points=[10, 60, 2, 50, 20, 1, 99, 9, 0]),
    "cvat datumaro": datumaro(type="bbox", bbox=[10, 20, 40, 40], attributes={"rotation": 0.0}),
    "cvat labelme": labelme_xml(CORNERS, tags(type="bounding_box", attributes="rotation=0.0")),
    "cvat kitti": {"label_2/7.txt": "car 0.0 0 -1 10 20 50 60 -1 -1 -1 -1 -1 -1 -1 1.0"},
    "cvat mot": {"gt/gt.txt": "7,1,10,20,40,40,1,2,1.0", "gt/labels.txt": "bus\ncar"},
    "cvat yolo": {
        "obj_train_data/7.txt": "0 .3 .5 .4 .5",
        "obj.names": "car",
        "train.txt": "data/obj_train_data/7.png",
    },
    "cvat yolo track": {"labels/7.txt": "0 .3 .5 .4 .5 12"} | NAMES,
    "cvat open images": {
        "annotations/a-annotations-bbox.csv": "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\n"
        "7,,/m/0k4j,1,0.1,0.5,0.25,0.75,-1",
        "annotations/oidv6-class-descriptions.csv": "LabelName,DisplayName\n/m/0k4j,car",
    },
    "yolo pose": {"labels/7.txt": "0 .3 .5 .4 .5 .2 .3 2 .4 .6 1"} | NAMES,
    "yolo pose of three, as long as a vedai row": {"labels/7.txt": "0 .3 .5 .4 .5 .2 .3 2 .4 .6 2 0 0 0"} | NAMES,
    "yolo pose without visibility": {
        "labels/7.txt": "0 .3 .5 .4 .5 .2 .3 .4 .6",
        "data.yaml": "kpt_shape: [2, 2]\nnames: [car]",
    },
    "studio json": studio(PERCENT | {"rectanglelabels": ["car"]}),
    "studio class apart": studio(PERCENT, PERCENT | {"labels": ["car"]}),
    "studio local file": studio(PERCENT | {"rectanglelabels": ["car"]}, image="/data/local-files/?d=set%20a%2F7.png"),
    "studio signed link": studio(PERCENT | {"rectanglelabels": ["car"]}, image="https://bucket.invalid/7.png?sig=1/2"),
    "studio ellipse": studio({"x": 30, "y": 50, "radiusX": 20, "radiusY": 25, "ellipselabels": ["car"]}),
    "studio polygon": studio({"points": [[x, y * 1.25] for x, y in PENTAGON], "polygonlabels": ["car"]}),
    "studio json-min": {"min.json": [{"image": UPLOAD, "label": [PERCENT | ORIGINAL | {"rectanglelabels": ["car"]}]}]},
    "studio csv": {"export.csv": studio_table(",")},
    "studio tsv": {"export.tsv": studio_table("\t")},
    "studio coco": {"result.json": coco("images\\5f3a9c1e-7.png", ignore=0)},
    "studio yolo": {"labels/5f3a9c1e__7.txt": "0 .3 .5 .4 .5", "notes.json": {"categories": [], "info": {}}} | NAMES,
    "labelme rectangle": labelme("rectangle", [[50, 20], [10, 60]]),
    "labelme polygon": labelme("polygon", PENTAGON),
    "labelme circle": labelme("circle", [[30, 40], [42, 56]]),
    "anylabeling rectangle": labelme("rectangle", CORNERS, score=0.8, difficult=False),
    "anylabeling voc": {"7.xml": voc(bndbox("car") + polygon(*PENTAGON))},
    "anylabeling mot": {"gt.txt": "7,1,10,20,40,40,1,0,1", "seqinfo.ini": "[Sequence]\nname = MOT\n"} | NAMES,
    "anylabeling odvg": {
        "od.json": {"filename": "7.png", "height": 80, "width": 100}
        | {"detection": {"instance": [{"bbox": BOX, "label": 0, "category": "car"}]}}
    },
    "roboflow coco": {"_annotations.coco.json": coco(f"7_png.rf.{HASH}.jpg"), "README.roboflow.txt": "An export"},
    "roboflow voc": {"7.xml": voc(bndbox("car", [11, 21, 51, 61]), more=tags(source=tags(database="roboflow.ai")))},
    "roboflow tensorflow": {
        "_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n7.png,100,80,car,10,20,50,60"
    },
    "roboflow retinanet": {"_annotations.csv": "7.png,10,20,50,60,car\n"},
    "roboflow keras": {"_annotations.txt": "7.png 10,20,50,60,0\n", "_classes.txt": "car"},
    "roboflow create ml": {
        "_annotations.createml.json": [
            {
                "image": "7.png",
                "annotations": [{"label": "car", "coordinates": {"x": 30, "y": 40, "width": 40, "height": 40}}],
            }
        ]
    },
    "roboflow florence": {"a.jsonl": {"image": "7.png", "suffix": "car<loc_100><loc_250><loc_500><loc_750>"}},
    "roboflow paligemma": {"a.jsonl": {"image": "7.png", "suffix": "<loc0256><loc0102><loc0768><loc0512> car"}},
    "roboflow sagemaker": {
        "_annotations.manifest": {
            "source-ref": "s3://bucket/7.png",
            "job": {"annotations": [{"class_id": 0, "left": 10, "top": 20, "width": 40, "height": 40}]},
            "job-metadata": {"class-map": {"0": "car"}},
        }
    },
    "table of edges": {"all.csv": "image_path,xmin,ymin,xmax,ymax,class_name\n7.png,10,20,50,60,car"},
    "table of corners and sizes": {"7.csv": "x,y,width,height,label\n10,20,40,40,car"},
    "table of centres and sizes": {"7.csv": "cx;cy;w;h;species\n30,0;40;40;40;car"},
    "table with unusual headings": {"all.csv": "name,xmin,ymin,xmax,ymax,tag,tree_species\n7.png,10,20,50,60,T1,car"},
    "table with a stated class": {"7.csv": "x,y,w,h,Art\n10,20,40,40,car", "duskdet.yaml": "class_field: Art"},
    "retinanet from a spreadsheet": {"all.csv": 'Boxes\r\n"7.png";10,0;20;50;60;car;'},
    "makesense": {
        "all.csv": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "car,10,20,40,40,7.png,100,80"
    },
}
TURNED_BOXES = {
    "cvat": cvat('<box label="car" xtl="10" ytl="30" xbr="70" ybr="50" rotation="90.00"/>'),
    "cvat coco": {"a.json": coco(bbox=[10, 30, 60, 20], attributes={"rotation": 90.0})},
    "cvat voc": {"7.xml": voc(bndbox("car", WIDE) + rotation(270.0))},
    "cvat datumaro": datumaro(type="bbox", bbox=[10, 30, 60, 20], attributes={"rotation": 90}),
    "cvat labelme": labelme_xml(
        [[10, 30], [70, 30], [70, 50], [10, 50]], tags(type="bounding_box", attributes="rotation=90.0")
    ),
    "studio, about its corner": studio(
        {"x": 50, "y": 12.5, "width": 60, "height": 25, "rotation": 90, "rectanglelabels": ["car"]}
    ),
    "anylabeling": labelme("rotation", TURNED_CORNERS, direction=1.57),
    "rolabelimg": {
        "7.xml": voc(tags(type="robndbox", name="car", robndbox=tags(cx=40, cy=40, w=60, h=20, angle=1.570796)))
    },
    "hit-uav": {"a.json": coco(bbox=[40, 40, 60, 20, 1.570796])},
    "table": {"7.csv": "x1,y1,x2,y2,x3,y3,x4,y4,class\n50,10,50,70,30,70,30,10,car"},
}
POINTS = {
    "cvat": cvat('<points label="car" points="30.00,40.00"/>'),
    "cvat datumaro": datumaro(type="points", points=[30, 40], visibility=[2]),
    "cvat coco keypoints": {"a.json": coco(bbox=[30, 40, 0, 0], keypoints=[30, 40, 2])},
    "studio": studio({"x": 30, "y": 50, "width": 0.4, "keypointlabels": ["car"]}),
    "labelme": labelme("point", [[30, 40]]),
    "table with class_name": {"7.csv": "x,y,class_name\n30,40,car"},
    "table with the image's size": {"all.csv": "filename,width,height,x,y,class\n7.png,100,80,30,40,car"},
}


@pytest.mark.parametrize("files", BOXES.values(), ids=BOXES)
def test_a_box(tmp_path, files):
    assert_one_label(one_image(tmp_path, files), BOX)


@pytest.mark.parametrize("files", TURNED_BOXES.values(), ids=TURNED_BOXES)
def test_a_turned_box(tmp_path, files):
    assert_one_label(one_image(tmp_path, files), TURNED, "oriented")


@pytest.mark.parametrize("files", POINTS.values(), ids=POINTS)
def test_a_point(tmp_path, files):
    assert_one_label(one_image(tmp_path, files), [30, 40], "points")


@settings(max_examples=150)
@given(st.sampled_from([*BOXES.values(), *TURNED_BOXES.values(), *POINTS.values()]), st.data())
def test_damaged_exports_never_crash(files, data):
    name, content = next(iter(files.items()))
    text = content if isinstance(content, str) else json.dumps(content)
    start, end = data.draw(
        st.sampled_from([found.span() for found in re.finditer(r'"[^"]*"|[\w.]+|\[[^[]*?\]|\W', text)])
    )
    damage = data.draw(st.sampled_from(["", "null", "[]", "{}", '""', "-1", "1e999", "0", "x", "[[]]", "9" * 30, "\n"]))
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        dataset = one_image(Path(folder), files | {name: text[:start] + damage + text[end:]})
        assert messages(dataset, "error") or np.isfinite(dataset.records[0].labels.xyxy).all()


@given(st.floats(-360, 360), st.floats(2, 90), st.floats(2, 90))
def test_boxes_turn_as_opencv_turns_them(degrees, width, height):
    corners = outlines.turned(outlines.from_centre_and_size(5, 7, width, height), math.radians(degrees))
    expected = cv2.boxPoints(((5, 7), (width, height), degrees))
    assert np.linalg.norm(np.reshape(corners, (4, 1, 2)) - expected, axis=2).min(1).max() < 1e-3
    assert outlines.is_rectangle(corners)


@pytest.mark.parametrize(
    ("files", "box_type"),
    [
        ({"a.json": coco(segmentation=[np.ravel(DIAMOND).tolist()])}, "oriented"),
        ({"a.json": coco(segmentation=[np.ravel([*DIAMOND, DIAMOND[0]]).tolist()])}, "oriented"),
        ({"a.json": coco(segmentation=[np.ravel(CORNERS).tolist()])}, "boxes"),
        ({"a.json": coco(segmentation=[[10, 20, 50, 50, 45, 60, 12, 58]])}, "boxes"),
        ({"a.json": coco(segmentation={"counts": "06", "size": [80, 100]})}, "boxes"),
        ({"7.xml": voc(bndbox("car") + polygon(*DIAMOND))}, "oriented"),
        ({"7.xml": voc(bndbox("car") + polygon(*CORNERS))}, "boxes"),
        (labelme("polygon", DIAMOND), "oriented"),
    ],
)
def test_an_outline_is_an_oriented_box_only_if_it_is_a_turned_rectangle(tmp_path, files, box_type):
    assert_one_label(one_image(tmp_path, files), BOX, box_type)


@pytest.mark.parametrize(
    ("other_row", "box_type"),
    [
        ("0 .5 .5 .1 .1", "boxes"),
        ("0 .1 .1 .2 .1 .3 .2 .2 .3 .1 .3", "boxes"),
        ("0 .1 .1 .3 .1 .3 .3 .1 .2", "oriented"),
    ],
)
def test_four_yolo_corners_among_boxes_or_outlines_are_an_outline(tmp_path, other_row, box_type):
    dataset = one_image(tmp_path, {"labels/7.txt": f"0 .1 .25 .5 .7 .45 .75 .15 .72\n{other_row}"} | NAMES)
    assert (dataset.box_type, objects(dataset)["7"][0]) == (box_type, ("car", BOX))


def test_cvat_video_tracks_label_their_frames(tmp_path):
    box = '<box frame="{}" outside="{}" keyframe="1" xtl="10" ytl="20" xbr="50" ybr="60"/>'
    track = f'<track id="0" label="car">{box.format(1, 0)}{box.format(2, 1)}</track>'
    meta = tags(meta=tags(task=tags(start_frame=0, stop_frame=2)))
    for folder, names in (("frames", [f"frame_00000{n}" for n in range(3)]), ("own", "abc")):
        dataset = with_files(put_images(tmp_path / folder, names), {"annotations.xml": tags(annotations=meta + track)})
        assert (list(objects(dataset).values()), dataset.problems) == ([[], [("car", BOX)], []], [])


def test_cvat_s_masks_beside_voc_are_no_images(tmp_path):
    masks = {f"Segmentation{kind}/7.png": noise(1) for kind in ("Class", "Object")}
    assert_one_label(
        with_files(tmp_path, {"JPEGImages/7.png": noise(0), "Annotations/7.xml": voc(bndbox("car"))} | masks), BOX
    )


def test_shapes_without_a_box_are_counted(tmp_path):
    line = '<polyline label="car" points="1,2;3,4"/>'
    dataset = one_image(tmp_path, cvat(f'<box label="car" xtl="10" ytl="20" xbr="50" ybr="60"/>{line}{line}'))
    assert (dataset.classes, "skipped 2 shapes of the kind 'polyline'" in messages(dataset)) == (("car",), True)


def test_the_joints_of_a_pose_are_no_objects(tmp_path):
    files = labelme("rectangle", CORNERS, group_id=1)
    files["visible/7.json"]["shapes"].append(
        {"label": "eye", "points": [[20, 30]], "group_id": 1, "shape_type": "point"}
    )
    assert_one_label(one_image(tmp_path, files), BOX)


def test_label_studio_s_latest_annotation_counts_and_its_predictions_do_not(tmp_path):
    def annotation(name, **more):
        return studio_task(PERCENT | {"rectanglelabels": [name]})["annotations"][0] | more

    task = studio_task(predictions=[annotation("guess")])
    task["annotations"] = [
        annotation("car", updated_at="2025-02"),
        annotation("first try", updated_at="2025-01"),
        annotation("skipped", updated_at="2025-03", was_cancelled=True),
    ]
    assert_one_label(one_image(tmp_path, {"export.json": [task]}), BOX)


def test_a_parent_category_is_no_class(tmp_path):
    document = json.loads(coco())
    document["categories"] = [
        {"id": 0, "name": "traffic", "supercategory": "none"},
        {"id": 1, "name": "car", "supercategory": "traffic"},
        {"id": 2, "name": "bus", "supercategory": "traffic"},
    ]
    assert one_image(tmp_path, {"a.json": document}).classes == ("car", "bus")


def test_labels_of_one_roboflow_copy_never_land_on_another(tmp_path):
    kept, deleted = (f"7_png.rf.{digit * 32}" for digit in "ab")
    files = {
        f"images/{kept}.png": noise(0),
        f"labels/{kept}.txt": "0 .3 .5 .4 .5",
        f"labels/{deleted}.txt": "0 .5 .5 .1 .1",
    }
    dataset = with_files(tmp_path, files | NAMES)
    assert (objects(dataset), messages(dataset, "error")) == ({kept: [("car", BOX)]}, "")


def test_a_pair_that_roboflow_dealt_to_two_splits_stays_a_pair(tmp_path):
    visible, infrared = f"7_W_JPG.rf.{'a' * 32}", f"7_T_JPG.rf.{'b' * 32}"
    images = {f"train/images/{visible}.png": noise(0), f"valid/images/{infrared}.png": noise(1, colour=False)}
    dataset = with_files(tmp_path, images | {f"valid/labels/{infrared}.txt": "0 .3 .5 .4 .5"} | NAMES)
    assert_one_label(dataset, BOX)
    assert (dataset.records[0].split, dataset.labels_from) == ("train", "infrared")


@pytest.mark.parametrize(
    "text",
    [
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 1\nroboflow: {version: 1}",
        "Train: Train.txt\nValidation: Validation.txt\npath: .",
        "train: [train/images/a.png]\nval:\n- valid/images",
    ],
    ids=["roboflow", "cvat", "lists"],
)
def test_the_tools_yaml_files(tmp_path, text):
    for seed, (name, split) in enumerate((("a", "train"), ("b", "valid"))):
        put(tmp_path / f"{split}/images/{name}.png", noise(seed))
        put(tmp_path / f"{split}/labels/{name}.txt", "0 .3 .5 .4 .5")
    put(tmp_path / "Train.txt", "data/train/images/a.png")
    put(tmp_path / "Validation.txt", "data/valid/images/b.png")
    dataset = load(put(tmp_path / "data.yaml", f"{text}\nnames: [car]"))
    assert ([record.split for record in dataset.records], dataset.problems) == (["train", "val"], [])
