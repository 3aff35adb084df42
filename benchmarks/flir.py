"""Makes the `flir` data set from FLIR's unregistered pairs: the visible images laid over the thermal ones.

The source is `train_data/demo` of github.com/sunyibud/yolov11rgbir at commit 91f304c. It is for testing only.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from common import DATA

import duskdet
from duskdet.ops.preprocess import warp

CLASS_OF = {"1": 0, "3": 1}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", type=Path)
source, out = parser.parse_args().source, DATA / "flir"

rig = duskdet.register(source / "train/images/rgb", source / "train/images/ir")
for labels in source.glob("*/labels/ir/*.txt"):
    split, name = labels.parents[2].name, labels.stem
    visible = source / split / "images/rgb" / f"{name}.jpg"
    if not visible.exists():
        continue
    for kind in ("visible", "infrared", "labels"):
        (out / kind / split).mkdir(parents=True, exist_ok=True)
    aligned = warp(cv2.imread(str(visible)), np.linalg.inv(rig.homography), rig.infrared_size)
    cv2.imwrite(str(out / "visible" / split / f"{name}.jpg"), aligned)
    (out / "infrared" / split / f"{name}.jpg").write_bytes((source / split / "images/ir" / f"{name}.jpeg").read_bytes())
    rows = [line.split(maxsplit=1) for line in labels.read_text().splitlines()]
    (out / "labels" / split / labels.name).write_text("".join(f"{CLASS_OF[kind]} {box}\n" for kind, box in rows))
(out / "classes.txt").write_text("person\ncar\n")
