"""Where the benchmarks find their data and the peer, and how they time a command."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import rasterio

from duskdet.cameras.pairs import read_pair
from duskdet.datasets.dataset import open_dataset
from duskdet.datasets.description import describe
from duskdet.results.formats.yolo import yolo_lines
from duskdet.types import Detections

HERE = Path(__file__).resolve().parent
DATA = Path(os.environ.get("DUSKDET_DATA", HERE.parents[1] / "shared/data"))
WORK = Path(os.environ.get("DUSKDET_WORK", HERE / "work"))
PEER = [os.environ.get("DUSKDET_PEER_PYTHON", str(WORK / "peer/bin/python")), str(HERE / "peer.py")]
DUSKDET = [sys.executable, "-m", "duskdet"]
WORK.mkdir(parents=True, exist_ok=True)


def fresh(name):
    """A path in the work folder at which nothing exists."""
    path = WORK / name
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    return path


def timed(*command):
    """Seconds, peak memory in MB, and standard output."""
    start = time.perf_counter()
    # A fresh process starts the command, or the peak would include the memory of this one.
    meter = (
        "import resource,subprocess,sys; subprocess.check_call(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"
    )
    done = subprocess.run([sys.executable, "-S", "-c", meter, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    *output, peak = done.stdout.splitlines()
    return time.perf_counter() - start, int(peak) / 1024, "\n".join(output)


def peer(*arguments):
    return json.loads(timed(*PEER, *arguments)[2].splitlines()[-1])


def data_argument(name):
    """VEDAI's sample is too small for eight classes, so they are merged."""
    if name != "vedai":
        return DATA / name
    (WORK / "vedai.yaml").write_text(f'path: {DATA / name}\nclasses: {{"*": vehicle}}\n')
    return WORK / "vedai.yaml"


def dataset(name):
    return open_dataset(describe(data_argument(name)))


def for_the_peer(name):
    """The data set as four-page TIFFs with YOLO labels."""
    folder = WORK / name
    if not (folder / "data.yaml").exists():
        source = dataset(name)
        for record in source.records:
            pair = read_pair(record.files)
            image, label = (folder / kind / record.split / record.files.id for kind in ("images", "labels"))
            for path in (image, label):
                path.parent.mkdir(parents=True, exist_ok=True)
            planes = [*cv2.split(pair.visible), pair.infrared]
            cv2.imwritemulti(f"{image}.tiff", planes, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
            label.with_suffix(".txt").write_text(yolo_lines(record.labels, record.size))
        settings = {"path": str(folder), "train": "images/train", "val": "images/val", "channels": 4}
        (folder / "data.yaml").write_text(json.dumps(settings | {"names": source.classes}))
    return folder


def read_detections(path, classes):
    """By id, from the JSON Lines that both sides write."""
    found = {}
    for line in path.read_text().splitlines():
        result = json.loads(line)
        rows = result["detections"]
        found[result["id"]] = Detections(
            np.array([row["box"] for row in rows], np.float32).reshape(-1, 4),
            np.array([row["score"] for row in rows], np.float32),
            np.array([classes.index(row["class"]) for row in rows], np.int64),
            np.array([row["corners"] for row in rows], np.float32) if rows and "corners" in rows[0] else None,
        )
    return found


def unseen_pairs():
    """640x480 video frames that no model here was trained or tuned on."""
    frames = DATA / "cameras/frames"
    return [(path, frames / "infrared" / path.name) for path in sorted((frames / "visible").iterdir())]


def linked_folder(name, count):
    """A folder of this many pairs, as links to the msrs validation files."""
    folder, sources = fresh(name), sorted((DATA / "msrs/visible/val").iterdir())
    for kind, suffix in (("visible", ".jpg"), ("infrared", ".jpg"), ("labels", ".txt")):
        (folder / kind).mkdir(parents=True)
        for index in range(count):
            source = DATA / "msrs" / kind / "val" / (sources[index % len(sources)].stem + suffix)
            (folder / kind / f"{index:06d}{suffix}").symlink_to(source)
    shutil.copy(DATA / "msrs/classes.txt", folder)
    return folder


def tree_map(side):
    """A map made of the trees test tiles in random order."""
    paths = [DATA / f"trees/images/{name}.tif" for name in (DATA / "trees/test.txt").read_text().split()]
    tiles, random, path = [rasterio.open(path).read() for path in paths], np.random.default_rng(0), fresh("map.tif")
    place = {"crs": rasterio.open(paths[0]).crs, "transform": rasterio.open(paths[0]).transform}
    with rasterio.open(path, "w", "GTiff", side, side, 4, dtype="uint8", tiled=True, **place) as file:
        for top in range(0, side, 256):
            row = np.concatenate([tiles[index] for index in random.integers(len(tiles), size=side // 256 + 1)], axis=2)
            file.write(row[:, : side - top, :side], window=((top, min(top + 256, side)), (0, side)))
    return path
