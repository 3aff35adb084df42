"""Every verb, as a command and as a Python call, on a usual number of pairs and on ten times as many."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from common import DATA, DUSKDET, HERE, WORK, fresh, timed

import duskdet
from duskdet.cameras.pairs import read_pair
from duskdet.datasets.dataset import open_dataset
from duskdet.datasets.description import describe
from duskdet.ops import boxes
from duskdet.results.formats.yolo import yolo_lines

sys.path.append(str(HERE.parent / "tests"))
from flights import Flight

WIDTH, HEIGHT = 640, 480
TRAINING_MINUTES = 0.05


def windows(count):
    """Different labelled windows of the M3FD sample, on which no speed was tuned."""
    folder, source = fresh(f"windows-{count}"), open_dataset(describe(DATA / "native/m3fd"))
    pairs, random = [read_pair(record.files) for record in source.records], np.random.default_rng(0)
    for kind in ("visible", "infrared", "labels"):
        (folder / kind).mkdir(parents=True)
    (folder / "classes.txt").write_text("\n".join(source.classes))
    for index in range(count):
        scene = index * len(pairs) // count
        left, top = random.integers(np.subtract(pairs[scene].size, (WIDTH, HEIGHT)) + 1)
        within = np.s_[top : top + HEIGHT, left : left + WIDTH]
        cv2.imwrite(str(folder / f"visible/{index:05d}.jpg"), pairs[scene].visible[within][..., ::-1])
        cv2.imwrite(str(folder / f"infrared/{index:05d}.jpg"), pairs[scene].infrared[within])
        labels = source.records[scene].labels.moved((1, 1), (-left, -top))
        labels = labels[boxes.inside(labels.centres, (0, 0, WIDTH, HEIGHT))]
        (folder / f"labels/{index:05d}.txt").write_text(yolo_lines(labels, (WIDTH, HEIGHT)))
    return folder


def unlabelled(data):
    folder = fresh(f"{data.name}-unlabelled")
    for camera in ("visible", "infrared"):
        shutil.copytree(data / camera, folder / camera, copy_function=os.link)
    return folder


def flight(count):
    """A generated drone flight of so many photos."""
    card, strips = WORK / f"flight-{count}", round((count / 2) ** 0.5)
    return (
        card
        if card.exists()
        else Flight(strips=strips, per_strip=round(count / strips), objects=count // 2).write(card)
    )


def jobs(count):
    """By title: the verb and its arguments. A bare `Path` names an output."""
    data = windows(count)
    cameras = {"visible": data / "visible", "infrared": data / "infrared"}
    street = {"model": "street"}
    return {
        "info": ("info", street),
        "check": ("check", {"data": data}),
        "train": ("train", {"data": data, "minutes": TRAINING_MINUTES, "out": Path("run")}),
        "compare": ("compare", {"data": data, "models": ["dusk-n"], "minutes": TRAINING_MINUTES, "out": Path("runs")}),
        "evaluate": ("evaluate", {"data": data, **street}),
        "evaluate --report": ("evaluate", {"data": data, **street, "report": Path("a.html")}),
        "predict": ("predict", {**cameras, "out": Path("a.jsonl")}),
        "predict --draw": ("predict", {**cameras, "out": Path("a.jsonl"), "draw": Path("drawn")}),
        "track": ("track", {**cameras, "out": Path("a.jsonl")}),
        "convert": ("convert", {"data": data, "out": Path("a.json")}),
        "label": ("label", {"folder": unlabelled(data), "out": Path("labelled")}),
        "review": ("review", {"data": data, "out": Path("reviewed")}),
        "survey": ("survey", {"folder": flight(count // 4), "out": Path("finds")}),
        "register": ("register", {**cameras, "out": Path("rig.json")}),
        "export": ("export", {**street, "data": data, "out": Path("a.onnx")}),
        "export --int8": ("export", {**street, "data": data, "int8": True, "out": Path("a.onnx")}),
    }


def as_command(verb, arguments):
    words = [verb]
    for key, value in arguments.items():
        flag = [] if (key in ("data", "folder") and verb != "export") or verb == "info" else [f"--{key}"]
        words += flag + ([] if value is True else value if isinstance(value, list) else [value])
    return until_the_page_is_served(words) if verb == "review" else timed(*DUSKDET, *words)[0]


def until_the_page_is_served(words):
    start = time.perf_counter()
    with subprocess.Popen([*DUSKDET, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        next(line for line in server.stderr if b"http://" in line)
        taken = time.perf_counter() - start
        server.terminate()
    return taken


def stop_serving(_):
    raise KeyboardInterrupt


def as_call(verb, arguments):
    start = time.perf_counter()
    getattr(duskdet, verb)(**arguments, **{"on_ready": stop_serving} if verb == "review" else {})
    return time.perf_counter() - start


def seconds(interface, verb, arguments):
    """`check` starts with nothing remembered; the later verbs find what it left."""
    if verb == "check":
        os.environ["XDG_CACHE_HOME"] = str(fresh("cache"))
    scratch = fresh("outputs")
    return interface(
        verb, {key: scratch / value if isinstance(value, Path) else value for key, value in arguments.items()}
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("titles", nargs="*", help="by default all")
parser.add_argument("--pairs", type=int, default=200)
args = parser.parse_args()
sizes = [jobs(count) for count in (args.pairs, 10 * args.pairs)]
print(f"| Verb | Command, {args.pairs} | Python, {args.pairs} | Command, x10 | Python, x10 |")
for title in args.titles or sizes[0]:
    row = [seconds(interface, *size[title]) for size in sizes for interface in (as_command, as_call)]
    print(f"| `{title}` |", " | ".join(f"{value:.1f}" for value in row), "|", flush=True)
