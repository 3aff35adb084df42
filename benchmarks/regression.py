"""This checkout beside another one, such as the last release, taking turns at the same jobs. Needs no peer."""

import argparse
import os
import resource
import sys
from pathlib import Path

import cv2
import numpy as np
from common import DATA, DUSKDET, HERE, fresh, linked_folder, timed, tree_map, unseen_pairs

ARRAYS = """
import statistics, sys, time, cv2, duskdet
pairs = [(cv2.imread(a, cv2.IMREAD_COLOR_RGB), cv2.imread(b, 0)) for a, b in zip(sys.argv[1::2], sys.argv[2::2])]
detector, times = duskdet.load("street"), []
for pair in pairs * 50:
    start = time.perf_counter()
    detector.predict(*pair)
    times.append(time.perf_counter() - start)
print(f"median {1000 * statistics.median(times):.2f} ms, mean {1000 * statistics.mean(times[40:]):.2f} ms")
"""


def arrays():
    return lambda: [sys.executable, "-c", ARRAYS, *(path for pair in unseen_pairs() for path in pair)]


def predict(count):
    data = linked_folder("folder", count)
    sources = ["--visible", data / "visible", "--infrared", data / "infrared"]
    return lambda: [*DUSKDET, "predict", *sources, "--out", fresh("a.jsonl")]


def check():
    data = linked_folder("folder", 3000)

    def uncached():
        os.environ["XDG_CACHE_HOME"] = str(fresh("cache"))
        return [*DUSKDET, "check", data]

    return uncached


def evaluate():
    return lambda: [*DUSKDET, "evaluate", DATA / "msrs", "--model", "street", "--report", fresh("a.html")]


def large_map():
    path = tree_map(10_000)
    return lambda: [*DUSKDET, "predict", "--stacked", path, "--model", "trees", "--out", fresh("a.geojson")]


def track():
    videos = [fresh("visible.mp4"), fresh("infrared.mp4")]
    for video, paths in zip(videos, zip(*unseen_pairs(), strict=True), strict=True):
        frames = [cv2.imread(str(path)) for path in paths]
        writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"mp4v"), 30, frames[0].shape[1::-1])
        for index in range(1000):
            writer.write(frames[abs(index % 38 - 19)])
        writer.release()
    return lambda: [*DUSKDET, "track", "--visible", videos[0], "--infrared", videos[1], "--out", fresh("a.jsonl")]


def train():
    return lambda: [*DUSKDET, "train", DATA / "msrs", "--scratch", "--epochs", 2, "--out", fresh("run")]


JOBS = {
    "arrays": arrays,
    "cold": lambda: predict(1),
    "folder": lambda: predict(2570),
    "check": check,
    "evaluate": evaluate,
    "map": large_map,
    "track": track,
    "train": train,
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("other", type=Path, help="the root of the other checkout")
parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
parser.add_argument("--rounds", type=int, default=3)
args = parser.parse_args()


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


for name in args.jobs:
    command = JOBS[name]()
    rounds, printed = {"other": [], "this": []}, {}
    for _ in range(args.rounds):
        for side, root in (("other", args.other), ("this", HERE.parent)):
            os.environ["PYTHONPATH"] = str(root.resolve() / "src")
            before = cpu_seconds()
            seconds, peak, printed[side] = timed(*command())
            rounds[side].append((seconds, cpu_seconds() - before, peak))
    for side, figures in rounds.items():
        seconds, cpu, peak = np.median(figures, axis=0)
        detail = printed[side] if name == "arrays" else ""
        print(f"{name}, {side}: {seconds:.2f} s, {cpu:.2f} s of CPU, {peak:.0f} MB  {detail}", flush=True)
