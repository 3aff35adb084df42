"""The peer's side of every benchmark. Runs in its own environment and never imports duskdet.

Each verb prints one JSON object as its last line. Detections are written in duskdet's JSONL form,
so that one evaluator scores both sides.
"""

import argparse
import json
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")

import cv2
import numpy as np
import torch
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

THREADS = len(os.sched_getaffinity(0))

if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":
    # OpenVINO would still choose bfloat16, and fail.
    import openvino

    compile_model = openvino.Core.compile_model
    openvino.Core.compile_model = lambda core, model, device_name, config: compile_model(
        core, model, "CPU", config | {"INFERENCE_PRECISION_HINT": "f32"}
    )


def train(args):
    """Train from scratch, then write the detections on the validation images."""
    model = YOLO(f"{args.model}.yaml")
    steps = []
    # The peer lowers torch's thread count when it starts.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(THREADS))
    model.add_callback("on_train_batch_end", lambda _: steps.append(time.perf_counter()))
    batch = 4 if args.size > 416 else 8
    out = args.work.resolve()
    budget = {"epochs": args.epochs} if args.epochs else {"time": args.minutes / 60}
    model.train(
        data=args.input / "data.yaml", **budget, imgsz=args.size, batch=batch, nbs=batch,
        optimizer="AdamW", lr0=0.002, warmup_epochs=1, warmup_bias_lr=0, cache="ram", channels_last=True,
        amp=False, val=False, plots=False, flipud=0.5 * args.from_above, project=out.parent, name=out.name,
    )  # fmt: skip
    model = YOLO(out / "weights" / "last.pt")
    with (out / "val.jsonl").open("w") as lines:
        for path in sorted((args.input / "images" / "val").glob("*.tiff")):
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


def exported(args):
    """The model in the asked runtime, for 4:3 images. Weights are trained ones if given, else random."""
    shape = [-(-args.size * 3 // 4 // 32) * 32, args.size] if args.size < 1000 else [args.size, args.size]
    folder = args.work / f"{Path(args.model).stem}-{args.runtime}-{args.size}"
    if not folder.exists():
        folder.mkdir(parents=True)
        if args.model.endswith(".pt"):
            shutil.copy(args.model, folder / "model.pt")
        else:
            model = YOLO(f"{args.model}.yaml")
            model.model = DetectionModel(f"{args.model}.yaml", ch=4, nc=3, verbose=False)
            model.model.args, model.ckpt = {}, {}
            model.save(folder / "model.pt")
        if args.runtime != "torch":
            int8 = (
                {"int8": True, "data": args.work / "msrs/data.yaml", "fraction": 0.2} if "int8" in args.runtime else {}
            )
            YOLO(folder / "model.pt").export(format=args.runtime.partition("-")[0], imgsz=shape, **int8)
    pattern = {"torch": "*.pt", "onnx": "*.onnx"}.get(args.runtime, "*_openvino_model")
    return YOLO(next(folder.glob(pattern)), task="detect"), shape


def stack(visible_bgr, infrared):
    return np.dstack([visible_bgr[..., ::-1], infrared])


def latency(args):
    """For each line on standard input, one round over the arrays; so that the two sides can take turns."""
    model, shape = exported(args)
    arrays = np.load(args.input)
    for _ in sys.stdin:
        times = []
        for array in arrays:
            start = time.perf_counter()
            model.predict(array, imgsz=shape)[0].boxes.xyxy.numpy()
            times.append(time.perf_counter() - start)
        print(json.dumps({"ms": 1000 * float(np.median(times))}), flush=True)


def folder(args):
    """From pairs of JPEG files to a results file, with reading on a second thread."""
    model, shape = exported(args)
    paths = sorted((args.input / "visible").iterdir())

    def read(path):
        return stack(cv2.imread(str(path)), cv2.imread(str(args.input / "infrared" / path.name), 0))

    with ThreadPoolExecutor(1) as pool, (args.work / "peer.jsonl").open("w") as lines:
        for start in range(0, len(paths), 64):
            for array in pool.map(read, paths[start : start + 64]):
                print(json.dumps(model.predict(array, imgsz=shape)[0].boxes.data.tolist()), file=lines)
    return {"pairs": len(paths)}


def track(args):
    """The peer reads no paired video, so this is the loop that its users write. Start-up is not timed."""
    model, shape = exported(args)
    options = {"imgsz": shape, "persist": True, "tracker": "bytetrack.yaml"}
    model.track(np.zeros((480, 640, 4), np.uint8), **options)
    visible, infrared = (cv2.VideoCapture(str(args.input / name)) for name in ("visible.mp4", "infrared.mp4"))
    start, frames = time.perf_counter(), 0
    while (frame := visible.read()[1]) is not None:
        model.track(stack(frame, infrared.read()[1][..., 0]), **options)
        frames += 1
    return {"pairs_per_second": frames / (time.perf_counter() - start)}


def sliced(args):
    """SAHI takes three bands, so the peer gets a three-channel model with random weights, which finds nothing."""
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    weights = args.work / "sahi/model.pt"
    weights.parent.mkdir(exist_ok=True)
    YOLO(f"{args.model}.yaml").save(weights)
    path = YOLO(weights).export(format="openvino", imgsz=640)
    model = AutoDetectionModel.from_pretrained("ultralytics", model=YOLO(path, task="detect"), image_size=640)
    pixels = np.load(args.input)
    options = {"slice_height": 640, "slice_width": 640, "perform_standard_pred": False, "verbose": 0}
    get_sliced_prediction(pixels[:640, :640], model, **options)
    start = time.perf_counter()
    get_sliced_prediction(pixels, model, **options)
    return {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = {verb.__name__: verb for verb in (train, latency, folder, track, sliced)}
    parser.add_argument("verb", choices=verbs)
    parser.add_argument("input", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--model", default="yolo11n")
    parser.add_argument("--runtime", choices=["torch", "onnx", "openvino", "openvino-int8"], default="openvino")
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--from-above", action="store_true")
    arguments = parser.parse_args()
    print(json.dumps(verbs[arguments.verb](arguments)))
