"""Public data sets in the layouts in which they are distributed, in miniature."""

import json

import numpy as np
from label_files import BOX, bndbox, coco, objects, one_image, tags, voc, with_files
from support import load, messages, noise, put, put_pairs

from duskdet.datasets.dataset import cameras_of

SHIFTED = [13, 20, 53, 60]


def grey(seed, size=(100, 80)):
    return noise(seed, size, colour=False)


def splits(dataset):
    return [record.split for record in dataset.records]


def kaist(root):
    for seed, video in enumerate(("set00/V000", "set06/V000")):
        put(root / f"images/{video}/visible/I00019.jpg", noise(seed))
        put(root / f"images/{video}/lwir/I00019.jpg", grey(seed + 9))
    return root


KAIST_TEXT = (
    "% bbGt version=3\nperson 10 20 40 40 1 0 0 0 0 0 0\nperson 60 20 10 30 2 0 0 0 0 1 0\n"
    "people 1 2 3 4 0 0 0 0 0 0 0\nperson? 5 6 7 8 0 0 0 0 0 0 0\ncyclist 9 10 11 12 0 0 0 0 0 0 0\n"
)


def test_kaist_text(tmp_path):
    files = {"annotations/set00/V000/I00019.txt": "% bbGt version=3\n", "annotations/set06_V000_I00019.txt": KAIST_TEXT}
    dataset = with_files(kaist(tmp_path), files)
    empty, test = dataset.records
    assert (dataset.classes, dataset.problems, splits(dataset), len(empty.labels)) == (
        ("person",),
        [],
        ["train", "test"],
        0,
    )
    assert (test.labels.xyxy[0].tolist(), test.labels.ignored.tolist()) == (BOX, [False, True])
    assert test.labels.occlusion.tolist() == [1, 2]
    assert test.ignored_regions.tolist() == [[1, 2, 4, 6], [5, 6, 12, 14], [9, 10, 20, 22]]
    assert load(put(tmp_path / "my.yaml", "classes: {cyclist: cyclist}")).classes == ("cyclist", "person")


def test_kaist_xml_and_its_lists(tmp_path):
    person, people = (
        tags(name=name, bndbox=tags(x=10, y=20, w=40, h=40), occlusion=2) for name in ("person", "people")
    )
    files = {f"annotations-xml-new-sanitized/set0{n}/V000/I00019.xml": voc(person, people) for n in (0, 6)}
    lists = {"imageSets/train-all-02.txt": "set00/V000/I00019\n", "imageSets/test-all-20.txt": "set06/V000/I00019\n"}
    dataset = with_files(kaist(tmp_path), files | lists)
    assert (list(objects(dataset).values()), splits(dataset)) == ([[("person", BOX)]] * 2, ["train", "test"])
    assert (dataset.records[1].labels.occlusion.tolist(), dataset.records[1].ignored_regions.tolist()) == ([2], [BOX])


def test_people_are_a_class_outside_kaist(tmp_path):
    assert one_image(tmp_path, {"7.xml": voc(bndbox("people"), bndbox("cyclist", SHIFTED))}).classes == (
        "cyclist",
        "people",
    )


def test_drone_vehicle_s_names_are_mended_only_among_its_classes(tmp_path):
    dataset = one_image(tmp_path, {"7.xml": voc(bndbox("*"), bndbox("feright", SHIFTED), bndbox("#"))})
    assert dataset.classes == ("#", "*", "feright")


def test_visdrone(tmp_path):
    rows = "10,20,40,40,1,4,0,1\n1,2,30,10,0,0,0,0,\n60,20,9,9,1,11,0,0\n"
    files = {
        "VisDrone2019-DET-train/images/a.jpg": noise(0),
        "VisDrone2019-DET-train/annotations/a.txt": rows,
        "VisDrone2019-DET-test-challenge/images/b.jpg": noise(1),
    }
    dataset = with_files(tmp_path, files)
    assert (objects(dataset), splits(dataset), len(dataset.classes)) == ({"a": [("car", BOX)]}, ["train"], 10)
    assert dataset.records[0].ignored_regions.tolist() == [[1, 2, 31, 12], [60, 20, 69, 29]]


def test_visdrone_video(tmp_path):
    frames = {f"sequences/uav0000013_00000_v/000000{n}.jpg": noise(n) for n in (1, 2)}
    rows = "1,0,10,20,40,40,1,1,0,0\n2,0,13,20,40,40,1,1,0,0"
    dataset = with_files(tmp_path, frames | {"annotations/uav0000013_00000_v.txt": rows})
    assert list(objects(dataset).values()) == [[("pedestrian", BOX)], [("pedestrian", SHIFTED)]]


def test_rgbt_tiny(tmp_path):
    files = {}
    for seed, split in enumerate(("train", "test")):
        for camera, image, left in (("00", noise(seed), 13), ("01", grey(seed + 9), 10)):
            name = f"DJI_002{seed}_1/{camera}/00000.jpg"
            files[f"images/{name}"] = image
            files[f"annotations_coco/instances_{camera}_{split}2017.json"] = coco(name, bbox=[left, 20, 40, 40])
    dataset = with_files(tmp_path, files)
    assert (list(objects(dataset).values()), splits(dataset)) == ([[("car", BOX)]] * 2, ["train", "test"])
    assert (dataset.records[0].files.infrared.parent.name, dataset.problems) == ("01", [])
    assert [*objects(load(put(tmp_path / "my.yaml", "labels_from: visible"))).values()] == [[("car", SHIFTED)]] * 2


def test_flir_first_release(tmp_path):
    images = {"thermal_8_bit/FLIR_00001.jpeg": grey(1), "Annotated_thermal_8_bit/FLIR_00001.jpeg": noise(2)}
    images |= {"thermal_16_bit/FLIR_00001.tiff": grey(1).astype(np.uint16), "RGB/FLIR_00001.jpg": noise(0)}
    files = images | {"thermal_annotations.json": coco("thermal_8_bit/FLIR_00001.jpeg")}
    dataset = with_files(tmp_path, {f"val/{name}": content for name, content in files.items()})
    assert (objects(dataset), dataset.problems, splits(dataset)) == ({"FLIR_00001": [("car", BOX)]}, [], ["val"])
    assert (dataset.labels_from, dataset.records[0].files.infrared.parent.name) == ("infrared", "thermal_8_bit")


def test_flir_first_release_with_a_file_per_image(tmp_path):
    labels = {"annotation": [{"bbox": [10, 20, 40, 40], "category_id": "3"}], "image": {"width": 100, "height": 80}}
    files = {"PreviewData/FLIR_00001.jpeg": grey(1), "Data/FLIR_00001.tiff": grey(1), "RGB/FLIR_00001.jpg": noise(0)}
    files |= {"AnnotatedPreviewData/FLIR_00001.jpeg": noise(2), "Annotations/FLIR_00001.json": labels}
    dataset = with_files(tmp_path, {f"training/{name}": content for name, content in files.items()})
    assert (objects(dataset), dataset.problems, dataset.labels_from) == ({"FLIR_00001": [("car", BOX)]}, [], "infrared")


def test_flir_second_release(tmp_path):
    rgb, thermal, alone = (f"video-{id}-frame-000001-{id[::-1]}" for id in ("Ab3x", "Qr7z", "oc4KxPqRtYuBnM2Wd"))
    files = {
        f"video_rgb_test/data/{rgb}.jpg": noise(0),
        "video_rgb_test/coco.json": coco(f"data/{rgb}.jpg", bbox=[13, 20, 40, 40]),
        "rgb_to_thermal_vid_map.json": {f"{rgb}.jpg": f"{thermal}.jpg"},
    }
    for seed, (folder, name) in enumerate((("video_thermal_test", thermal), ("images_thermal_train", alone)), 1):
        files[f"{folder}/data/{name}.jpg"] = grey(seed)
        files[f"{folder}/analyticsData/{name}.tiff"] = grey(seed).astype(np.uint16)
        files[f"{folder}/coco.json"] = coco(f"data/{name}.jpg")
    dataset = with_files(tmp_path, files)
    assert (objects(dataset), dataset.problems) == ({alone: [("car", BOX)], thermal: [("car", BOX)]}, [])
    assert [cameras_of([record]) for record in dataset.records] == [("infrared",), ("visible", "infrared")]


def test_flir_aligned(tmp_path):
    put_pairs(tmp_path, ["FLIR_00001", "FLIR_00002"], "JPEGImages/{}_RGB.jpg", "JPEGImages/{}_PreviewData.jpeg")
    files = {f"Annotations/FLIR_0000{n}_PreviewData.xml": voc(bndbox("car")) for n in (1, 2)}
    files |= {"align_train.txt": "FLIR_00001_PreviewData", "align_validation.txt": "FLIR_00002_PreviewData"}
    dataset = with_files(tmp_path, files | {"AnnotatedImages/FLIR_00001_PreviewData.jpeg": noise(5)})
    assert (list(objects(dataset).values()), dataset.problems) == ([[("car", BOX)]] * 2, [])
    assert (splits(dataset), cameras_of(dataset.records)) == (["train", "val"], ("visible", "infrared"))


def test_hit_uav_in_its_four_forms(tmp_path):
    def document(key, car, region):
        annotations = [{"image_id": 0, "category_id": id, "bbox": box} for id, box in enumerate((car, region))]
        categories = [{"id": 0, "name": "Car"}, {"id": 1, "name": "DontCare"}]
        return json.dumps({"images": [{"id": 0, "filename": "0_60.jpg"}], "categories": categories, key: annotations})

    def turned(name, x, y, side):
        return tags(name=name, robndbox=tags(cx=x, cy=y, w=side, h=side, angle=0))

    files = {
        "0_readme_images/fig_bbox.jpg": noise(0),
        "normal_json/annotations/val.json": document("annotation", [10, 20, 40, 40], [2, 2, 4, 4]),
        "rotate_json/annotations/val.json": document("annotations", [30, 40, 40, 40, 0], [4, 4, 4, 4, 0]),
        "normal_xml/Annotations/0_60.xml": voc(bndbox("Car"), bndbox("DontCare", [2, 2, 6, 6])),
        "rotate_xml/Annotations/0_60.xml": voc(turned("Car", 30, 40, 40), turned("DontCare", 4, 4, 4)),
    }
    for kind in ("normal", "rotate"):
        files |= {f"{kind}_json/val/0_60.jpg": grey(1), f"{kind}_xml/JPEGImages/0_60.jpg": grey(1)}
        files[f"{kind}_xml/ImageSets/Main/val.txt"] = "0_60"
    whole = with_files(tmp_path, files)
    forms = [load(tmp_path / f"{kind}_{format}") for kind in ("normal", "rotate") for format in ("json", "xml")]
    for dataset in (whole, *forms):
        assert (dataset.classes, objects(dataset), messages(dataset)) == (("Car",), {"0_60": [("Car", BOX)]}, "")
        assert (splits(dataset), dataset.records[0].ignored_regions.tolist()) == (["val"], [[2, 2, 6, 6]])
    assert [dataset.box_type for dataset in forms] == ["boxes", "boxes", "oriented", "oriented"]
    assert load(put(tmp_path / "my.yaml", "labels: rotate_xml/Annotations")).box_type == "oriented"
