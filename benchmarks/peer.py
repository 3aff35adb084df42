"""The peer's side of every benchmark. Runs in its own environment and never imports duskdet.

Each verb prints one JSON object as its last line. Detections are written in duskdet's JSONL form,
so that one evaluator scores both sides.
"""

import argparse
import json
import os
import time
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")

import torch
from ultralytics import YOLO

THREADS = len(os.sched_getaffinity(0))


def train(args):
    """Train from scratch for a time, then write the detections on the validation images."""
    model = YOLO(f"{args.model}.yaml")
    steps = []
    # The peer lowers torch's thread count when it starts.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(THREADS))
    model.add_callback("on_train_batch_end", lambda _: steps.append(time.perf_counter()))
    batch = 4 if args.size > 416 else 8
    out = args.out.resolve()
    model.train(
        data=args.data / "data.yaml", time=args.minutes / 60, imgsz=args.size, batch=batch, nbs=batch,
        optimizer="AdamW", lr0=0.002, warmup_epochs=1, warmup_bias_lr=0, cache="ram", channels_last=True,
        amp=False, val=False, plots=False, flipud=0.5 * args.from_above, project=out.parent, name=out.name,
    )  # fmt: skip
    model = YOLO(out / "weights" / "last.pt")
    with (out / "val.jsonl").open("w") as lines:
        for path in sorted((args.data / "images" / "val").glob("*.tiff")):
            found = model.predict(path, imgsz=args.size, conf=0.001)[0]
            boxes = found.boxes if found.obb is None else found.obb
            rows = [
                {"class": found.names[int(class_id)], "score": float(score), "box": box.tolist()}
                for class_id, score, box in zip(boxes.cls, boxes.conf, boxes.xyxy, strict=True)
            ]
            if found.obb is not None:
                for row, corners in zip(rows, boxes.xyxyxyxy, strict=True):
                    row["corners"] = corners.tolist()
            height, width = found.orig_shape
            record = {"id": path.stem, "width": width, "height": height, "detections": rows}
            print(json.dumps(record), file=lines)
    seconds = steps[-1] - steps[0]
    return {"images": len(steps) * batch, "images_per_second": (len(steps) - 1) * batch / seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(required=True)
    verb = verbs.add_parser("train")
    verb.set_defaults(run=train)
    verb.add_argument("data", type=Path)
    verb.add_argument("--model", default="yolo11n")
    verb.add_argument("--minutes", type=float, required=True)
    verb.add_argument("--size", type=int, default=640)
    verb.add_argument("--from-above", action="store_true")
    verb.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    print(json.dumps(arguments.run(arguments)))
