"""Speed of prediction beside the peer, in turns: arrays to boxes, a cold start, a folder, and tracking."""

import argparse
import json
import subprocess
import time
from statistics import median

import numpy as np
from common import DUSKDET, PEER, WORK, for_the_peer, fresh, linked_folder, peer, timed, unseen_pairs

import duskdet
from duskdet.cameras.pairs import as_pair
from duskdet.tracking.video_writer import VideoWriter

RUNTIMES = {"onnx": ("onnxruntime", "float32"), "openvino": ("auto", "bfloat16"), "openvino-int8": ("openvino", "int8")}
"""The peer's, and ours in the same precision."""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="+", choices=["arrays", "folder", "track"])
parser.add_argument("--model", default="street")
parser.add_argument("--peer-weights", help="a trained four-channel YOLO11n, from training.py; `track` runs without")
parser.add_argument("--runtimes", nargs="+", choices=RUNTIMES, default=RUNTIMES, help="for arrays")
parser.add_argument("--frames", type=int, nargs="+", default=(1000, 10_000), help="for track")
args = parser.parse_args()
if args.peer_weights:
    for_the_peer("msrs")
elif args.parts != ["track"]:
    parser.error("arrays and folder need --peer-weights")
pairs = [as_pair(*paths) for paths in unseen_pairs()]


def flags(size, runtime="openvino-int8", model=args.peer_weights):
    return ["--work", WORK, "--model", model, "--runtime", runtime, "--size", size]


def our_round(detector):
    times = []
    for pair in pairs:
        start = time.perf_counter()
        detector.predict(pair.visible, pair.infrared)
        times.append(time.perf_counter() - start)
    return 1000 * median(times)


def arrays():
    np.save(WORK / "arrays.npy", [np.dstack([pair.visible, pair.infrared]) for pair in pairs])
    for theirs in args.runtimes:
        detector = duskdet.load(args.model, *RUNTIMES[theirs])
        for model, size in ((args.peer_weights, 640), ("yolo26n", 640), (args.peer_weights, 320), ("yolo26n", 320)):
            command = [*PEER, "latency", WORK / "arrays.npy", *flags(size, theirs, model)]
            with subprocess.Popen(
                map(str, command), stdin=-1, stdout=-1, stderr=subprocess.DEVNULL, text=True
            ) as process:
                rounds = []
                for _ in range(6):
                    print(file=process.stdin, flush=True)
                    line = next(line for line in process.stdout if line.startswith('{"ms"'))
                    # Each side's idle threads spin for a moment, and would slow the other.
                    time.sleep(0.1)
                    rounds.append((json.loads(line)["ms"], our_round(detector)))
                    time.sleep(0.1)
                process.communicate()
            other, own = np.median(rounds[1:], axis=0)
            name = "yolo11n" if model.endswith(".pt") else model
            print(
                f"{detector.runtime} {detector.precision}: {own:.2f} ms; {name} at {size}: {other:.2f} ms; "
                f"{other / own:.1f}x",
                flush=True,
            )


def folder():
    for count in (1, 257, 2570):
        data = linked_folder("folder", count)
        sources = ["--visible", data / "visible", "--infrared", data / "infrared", "--model", args.model]
        seconds, peak = np.median(
            [timed(*DUSKDET, "predict", *sources, "--out", fresh("a.jsonl"))[:2] for _ in range(3)], axis=0
        )
        start = time.perf_counter()
        duskdet.predict(data / "visible", data / "infrared", model=args.model, out=fresh("a.jsonl"))
        print(f"{count} pairs: command {seconds:.2f} s, {peak:.0f} MB; Python {time.perf_counter() - start:.2f} s")
        for size in (640, 320):
            other, other_peak, _ = timed(*PEER, "folder", data, *flags(size))
            print(f"  peer at {size}: {other:.2f} s, {other_peak:.0f} MB; {other / seconds:.1f}x", flush=True)


def track():
    for frames in args.frames:
        clip = fresh("clip")
        for camera in ("visible", "infrared"):
            with VideoWriter(clip / f"{camera}.mp4", 30) as writer:
                for index in range(frames):
                    pixels = getattr(pairs[abs(index % 38 - 19)], camera)
                    writer.add(pixels if pixels.ndim == 3 else np.dstack([pixels] * 3))
        sources = ["--visible", clip / "visible.mp4", "--infrared", clip / "infrared.mp4", "--model", args.model]
        seconds, peak, _ = timed(*DUSKDET, "track", *sources, "--out", fresh("a.jsonl"))
        print(f"{frames} frames: {frames / seconds:.0f} pairs/s with start-up, {peak:.0f} MB")
        for size in (640, 320) if frames == 1000 and args.peer_weights else ():
            other = peer("track", clip, *flags(size))
            print(f"  peer at {size}: {other['pairs_per_second']:.0f} pairs/s without start-up", flush=True)


for part in args.parts:
    {"arrays": arrays, "folder": folder, "track": track}[part]()
