"""The speed table: each job beside the faster of YOLO11n and YOLO26n in OpenVINO INT8, the two sides taking turns.

The peer has random weights. They cost it nothing, as it finds no boxes to suppress, track or write.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from functools import cache
from statistics import median

import numpy as np
from common import DATA, DUSKDET, PEER, WORK, for_the_peer, fresh, linked_folder, timed, tree_map, unseen_pairs

import duskdet
from duskdet.cameras.pairs import as_pair
from duskdet.tracking.video_writer import VideoWriter

AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
}
PAIRS = [as_pair(*paths) for paths in unseen_pairs()]


def row(job, own, other, unit, note=""):
    print(f"| {job} | {own:.3g} {unit} | {other:.3g} {unit} | {other / own:.1f}x | {note} |", flush=True)


def peer_command(verb, source, size, model=None):
    return [*PEER, verb, source, "--work", WORK, "--size", size, "--model", model or latencies(size)[2]]


def our_round(detector):
    times = []
    for pair in PAIRS:
        start = time.perf_counter()
        detector.predict(pair.visible, pair.infrared)
        times.append(time.perf_counter() - start)
    return 1000 * median(times)


@cache
def latencies(size):
    """The peer's milliseconds, ours beside them, and the name of the faster peer."""
    for_the_peer("msrs-49")
    np.save(WORK / "arrays.npy", [np.dstack([pair.visible, pair.infrared]) for pair in PAIRS])
    detector, results = duskdet.load(args.model), []
    for model in ("yolo11n", "yolo26n"):
        command = map(str, peer_command("latency", WORK / "arrays.npy", size, model))
        with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=subprocess.DEVNULL, text=True) as process:
            rounds = []
            for _ in range(6):
                print(file=process.stdin, flush=True)
                line = next(line for line in process.stdout if line.startswith('{"ms"'))
                # Each side's idle threads spin for a moment, and would slow the other.
                time.sleep(0.1)
                rounds.append((json.loads(line)["ms"], our_round(detector)))
                time.sleep(0.1)
            process.communicate()
        results.append((*np.median(rounds[1:], axis=0), model))
    return min(results)


def in_turns(job, ours, theirs, rounds=1, suffix=".jsonl"):
    """Whole commands, from their start to a file of results."""
    figures = [(*timed(*DUSKDET, *ours, "--out", fresh(f"a{suffix}"))[:2], *timed(*theirs)[:2]) for _ in range(rounds)]
    own, own_mb, other, other_mb = np.median(figures, axis=0)
    row(job, own, other, "s", f"{own_mb:.0f} MB against {other_mb:.0f}")


def cameras(folder, suffix=""):
    return ["--visible", folder / f"visible{suffix}", "--infrared", folder / f"infrared{suffix}", "--model", args.model]


def arrays():
    for size in (640, 320):
        other, own, model = latencies(size)
        row(f"A 640x480 pair of arrays to boxes; the peer at {size} px", own, other, "ms", model)


def cold():
    data = linked_folder("folder", 1)
    in_turns("One pair from a cold start", ["predict", *cameras(data)], peer_command("folder", data, 320), rounds=3)


def folder():
    data = linked_folder("folder", 2570)
    in_turns("2,570 pairs; the peer at 320 px", ["predict", *cameras(data)], peer_command("folder", data, 320))


def photos():
    data = fresh("photos")
    for camera, letter in (("visible", "Z"), ("infrared", "T")):
        (data / camera).mkdir(parents=True)
        for index in range(200):
            (data / camera / f"{index:03d}.jpg").symlink_to(next((DATA / "cameras/dji").glob(f"*_{letter}.JPG")))
    in_turns(
        "200 photos of 20 MP with thermal partners", ["predict", *cameras(data)], peer_command("folder", data, 640)
    )


def large_map():
    for_the_peer("hit-uav")
    path = tree_map(20_000)
    ours, theirs = ["predict", "--stacked", path, "--model", "trees"], peer_command("sliced", path, 640)
    timed(*peer_command("sliced", tree_map(700, "small.tif"), 640))
    in_turns("A map of 20,000 px; the peer in SAHI", ours, theirs, suffix=".geojson")


def track():
    clip = fresh("clip")
    for camera in ("visible", "infrared"):
        with VideoWriter(clip / f"{camera}.mp4", 30) as writer:
            for index in range(2000):
                pixels = getattr(PAIRS[abs(index % 38 - 19)], camera)
                writer.add(pixels if pixels.ndim == 3 else np.dstack([pixels] * 3))
    in_turns(
        "`track`, 2,000 frames; the peer at 320 px", ["track", *cameras(clip, ".mp4")], peer_command("track", clip, 320)
    )


JOBS = {"arrays": arrays, "cold": cold, "folder": folder, "photos": photos, "map": large_map, "track": track}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
parser.add_argument("--model", default="street")
parser.add_argument("--avx2", action="store_true", help="then all again, with both sides held to AVX2")
args = parser.parse_args()
print(f"| Job, {os.environ.get('ONEDNN_MAX_CPU_ISA', 'all instructions')} | duskdet | Peer | Ratio | |", flush=True)
for job in args.jobs:
    JOBS[job]()
if args.avx2:
    subprocess.run([sys.executable, __file__, *args.jobs, "--model", args.model], env=os.environ | AVX2, check=True)
