"""The peer's side of every benchmark. Runs in its own environment and never imports duskdet.

Each verb prints one JSON object as its last line. Detections are written in duskdet's JSONL form,
so that one evaluator scores both sides.
"""

import argparse
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")

import cv2
import numpy as np
import torch
from peer_weights import StockModel, save_as_start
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


def write_detections(path, images, detect):
    """`detect` gives an image's size, and its boxes as (class name, score, xyxy)."""
    with path.open("w") as lines:
        for image in sorted(images.glob("*.tiff")):
            (height, width), found = detect(image)
            rows = [{"class": name, "score": float(score), "box": box.tolist()} for name, score, box in found]
            print(json.dumps({"id": image.stem, "width": width, "height": height, "detections": rows}), file=lines)


def stock(args):
    """The COCO model as it comes, on each camera, with the boxes of both merged."""
    model = StockModel(args.weights)
    names = json.loads((args.input / "data.yaml").read_text())["names"]

    def detect(path):
        pages = cv2.imreadmulti(str(path), flags=cv2.IMREAD_UNCHANGED)[1]
        cameras = [np.dstack(pages[:3])] + [np.dstack([page] * 3) for page in pages[3:]]
        return pages[0].shape, [row for row in model.detect(cameras, args.size) if row[0] in names]

    args.work.mkdir(parents=True)
    write_detections(args.work / "found.jsonl", args.input / "images" / args.split, detect)
    return {}


def train(args):
    """Train, from the COCO weights if they are given, then write the detections on one split."""
    out = args.work.resolve()
    if args.weights:
        channels = json.loads((args.input / "data.yaml").read_text())["channels"]
        model = YOLO(save_as_start(args.weights, channels, out.with_name(f"{out.name}-start.pt")))
    else:
        model = YOLO(f"{args.model}.yaml")
    steps = []
    # The peer lowers torch's thread count when it starts.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(THREADS))
    model.add_callback("on_train_batch_end", lambda _: steps.append(time.perf_counter()))
    model.train(
        data=args.input / "data.yaml", time=args.minutes / 60, imgsz=args.size, batch=8, nbs=8,
        optimizer="AdamW", lr0=0.001, warmup_epochs=0.5, warmup_bias_lr=0, cache="ram", channels_last=True,
        amp=False, val=False, plots=False, flipud=0.5 * args.from_above, project=out.parent, name=out.name,
    )  # fmt: skip
    model = YOLO(out / "weights" / "last.pt")

    def detect(path):
        found = model.predict(path, imgsz=args.size, conf=0.001)[0]
        names = [found.names[int(class_id)] for class_id in found.boxes.cls]
        return found.orig_shape, zip(names, found.boxes.conf, found.boxes.xyxy, strict=True)

    write_detections(out / "found.jsonl", args.input / "images" / args.split, detect)
    return {"images": len(steps) * 8, "images_per_second": (len(steps) - 1) * 8 / (steps[-1] - steps[0])}


def exported(args, channels=4):
    """The model with random weights in OpenVINO INT8: for 4:3 pairs, or with three channels for square tiles."""
    shape = [-(-args.size * 3 // 4 // 32) * 32 if channels == 4 else args.size, args.size]
    folder = args.work / f"{args.model}-{args.size}-{channels}"
    if not (done := list(folder.glob("*_openvino_model"))):
        folder.mkdir(parents=True, exist_ok=True)
        model = YOLO(f"{args.model}.yaml")
        model.model = DetectionModel(f"{args.model}.yaml", ch=channels, nc=3, verbose=False)
        model.model.args, model.ckpt = {}, {}
        model.save(folder / "model.pt")
        data = args.work / ("msrs-49" if channels == 4 else "hit-uav") / "data.yaml"
        done = [YOLO(folder / "model.pt").export(format="openvino", imgsz=shape, int8=True, data=data, fraction=0.05)]
    return YOLO(done[0], task="detect"), shape


def stack(visible_bgr, infrared):
    """A larger photo is shrunk to its partner, without registering the two."""
    if visible_bgr.shape[:2] != infrared.shape:
        visible_bgr = cv2.resize(visible_bgr, infrared.shape[::-1])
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
    """The peer reads no paired video, so this is the loop that its users write."""
    model, shape = exported(args)
    visible, infrared = (cv2.VideoCapture(str(args.input / name)) for name in ("visible.mp4", "infrared.mp4"))
    with (args.work / "peer.jsonl").open("w") as lines:
        while (frame := visible.read()[1]) is not None:
            pair = stack(frame, infrared.read()[1][..., 0])
            found = model.track(pair, imgsz=shape, persist=True, tracker="bytetrack.yaml")[0]
            print(json.dumps(found.boxes.data.tolist()), file=lines)
    return {}


def sliced(args):
    """From a GeoTIFF to a file of boxes. SAHI takes only three bands."""
    import rasterio
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained("ultralytics", model=exported(args, 3)[0], image_size=args.size)
    with rasterio.open(args.input) as file:
        pixels = cv2.merge(list(file.read([1, 2, 3])))
    options = {"slice_height": args.size, "slice_width": args.size, "perform_standard_pred": False, "verbose": 0}
    found = get_sliced_prediction(pixels, model, **options)
    (args.work / "peer.json").write_text(json.dumps(found.to_coco_predictions()))
    return {}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = {verb.__name__: verb for verb in (stock, train, latency, folder, track, sliced)}
    parser.add_argument("verb", choices=verbs)
    parser.add_argument("input", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--model", default="yolo11n")
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--weights", type=Path, help="the official yolov5n.pt")
    parser.add_argument("--split", default="val")
    parser.add_argument("--from-above", action="store_true")
    arguments = parser.parse_args()
    print(json.dumps(verbs[arguments.verb](arguments)))
