"""How near a model that learns only from `label` comes to its teacher.

    python benchmarks/labelling.py DATA WORK [--frames 300] [--val-pairs 257] [--minutes 2]

DATA has visible/, infrared/ and labels/, each with train/ and val/, and classes.txt. The teacher labels the training
images, which are copied to WORK without their labels. Both models are scored on the real labels of evenly spaced
validation pairs. Each finished step is kept in WORK.
"""

import argparse
import json
import logging
import shutil
import time
from pathlib import Path

import duskdet
from duskdet.ops.sampling import evenly_spaced


def copy_split(data, target, split, folders, count=None):
    stems = sorted(path.stem for path in (data / "visible" / split).iterdir())
    chosen = set(evenly_spaced(stems, count or len(stems)))
    for folder in folders:
        (target / folder).mkdir(parents=True, exist_ok=True)
        for path in (data / folder / split).iterdir():
            if path.stem in chosen:
                shutil.copy2(path, target / folder)
    return target


def step(work, name, function):
    record = work / f"{name}.json"
    if not record.exists():
        start = time.process_time()
        result = function()
        record.write_text(json.dumps({**result, "cpu_s": round(time.process_time() - start)}))
    print(name, record.read_text(), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--teacher", default="hub:facebook/detr-resnet-50")
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--val-pairs", type=int)
    parser.add_argument("--minutes", type=float, default=2)
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    data, work = options.data, options.work
    classes = (data / "classes.txt").read_text().splitlines()
    footage = copy_split(data, work / "footage", "train", ("visible", "infrared"))
    val = copy_split(data, work / "val", "val", ("visible", "infrared", "labels"), options.val_pairs)
    shutil.copy(data / "classes.txt", val)

    def teacher():
        return duskdet.load(options.teacher, precision="bfloat16", classes=classes)

    def score(model):
        result = duskdet.evaluate(val, model)
        by_class = {name: row["map50"] for name, row in result["per_class"].items()}
        return {key: result[key] for key in ("pairs", "map50", "map50_95")} | by_class

    def label():
        done = duskdet.label(footage, model=teacher(), classes=classes, frames=options.frames, out=work / "data")
        return {"pairs": done.model_labelled, "objects": done.objects, "uncertain": done.uncertain}

    def train():
        duskdet.train(work / "data", minutes=options.minutes, out=work / "run")
        return {"minutes": options.minutes}

    step(work, "teacher", lambda: score(teacher()))
    step(work, "label", label)
    step(work, "train", train)
    step(work, "student", lambda: score(work / "run"))


if __name__ == "__main__":
    main()
