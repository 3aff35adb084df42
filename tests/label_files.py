"""Label files as the tools write them, for an image of 100x80."""

import json

import numpy as np
import pytest
from support import load, noise, put

BOX = [10, 20, 50, 60]
WIDE = [10, 30, 70, 50]
TURNED = [30, 10, 50, 70]
"""WIDE after a quarter turn about its centre."""


def tags(**values):
    return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())


def voc(*objects, head="", more=""):
    return f"{head}<annotation>{more}{''.join(f'<object>{item}</object>' for item in objects)}</annotation>"


def bndbox(name, box=BOX):
    return tags(name=name, bndbox=tags(**dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))))


def polygon(*points):
    return tags(polygon="".join(tags(**{f"x{n}": x, f"y{n}": y}) for n, (x, y) in enumerate(points, 1)))


def coco(*names, category="car", empty=(), **annotation):
    """One box on each named image, and none on those in `empty`."""
    names = names or ["7.jpg"]
    box = {"category_id": 1, "bbox": [10, 20, 40, 40]} | annotation
    return json.dumps(
        {
            "images": [{"id": id, "file_name": name} for id, name in enumerate([*names, *empty])],
            "categories": [{"id": 1, "name": category}],
            "annotations": [{"id": id, "image_id": id, **box} for id in range(len(names))],
        }
    )


def with_files(root, files):
    for name, content in files.items():
        put(root / name, json.dumps(content) if isinstance(content, dict | list) else content)
    return load(root)


def put_images(root, names):
    for seed, name in enumerate(names):
        put(root / f"visible/{name}.png", noise(seed))
    return root


def one_image(root, files):
    return with_files(root, {"visible/7.png": noise(0)} | files)


def objects(dataset):
    """The class and box of each label, by the pair's id."""
    return {
        record.files.id: [
            (dataset.classes[class_id], box)
            for class_id, box in zip(record.labels.class_id, record.labels.xyxy.round().tolist(), strict=True)
        ]
        for record in dataset.records
    }


def assert_one_label(dataset, box, box_type="boxes", name="car"):
    """`box` may be a point."""
    (record,) = dataset.records
    assert (dataset.problems, dataset.box_type) == ([], box_type)
    assert [dataset.classes[class_id] for class_id in record.labels.class_id] == [name]
    found = record.labels.centres if box_type == "points" else record.labels.xyxy
    assert found == pytest.approx(np.array([box]), abs=0.1)
