"""Where the benchmarks find their data and the peer, and how they time a command."""

import compileall
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import rasterio

from duskdet.cameras.pairs import read_pair
from duskdet.datasets.dataset import open_dataset
from duskdet.datasets.description import describe
from duskdet.ops.sampling import evenly_spaced
from duskdet.results.formats.yolo import yolo_lines

HERE = Path(__file__).resolve().parent
DATA = Path(os.environ.get("DUSKDET_DATA", HERE.parents[1] / "shared/data"))
WORK = Path(os.environ.get("DUSKDET_WORK", HERE / "work"))
PEER = [os.environ.get("DUSKDET_PEER_PYTHON", str(WORK / "peer/bin/python")), str(HERE / "peer.py")]
DUSKDET = [sys.executable, "-m", "duskdet"]
WORK.mkdir(parents=True, exist_ok=True)
# pip does this for an installed package, and has done it for the peer.
compileall.compile_dir(HERE.parent / "src", quiet=1)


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


def peer_weights():
    return os.environ.get("DUSKDET_PEER_WEIGHTS") or sys.exit("set DUSKDET_PEER_WEIGHTS to the official yolov5n.pt")


def scores(metrics):
    return f"{100 * metrics['map50']:.1f} / {100 * metrics['map50_95']:.1f}"


HIT_UAV_CLASSES = {"Person": "person", "Car": "car", "Bicycle": "bicycle", "OtherVehicle": "other vehicle"}
DESCRIBED = {
    "vedai": ("vedai", {"classes": {"*": "vehicle"}}),
    "hit-uav": ("hit-uav/normal_xml", {"classes": HIT_UAV_CLASSES}),
    "llvip": ("native/llvip", {}),
    "m3fd": ("native/m3fd", {"classes": {"People": "person", "Car": "car", "*": None}}),
}
"""VEDAI's sample is too small for eight classes, and of M3FD's only two are known to every model here."""


def data_argument(name):
    """`NAME-50` is the data set with 50 of its training pairs, evenly spaced."""
    if name[-1].isdigit():
        whole, _, count = name.rpartition("-")
        return _with_fewer_pairs(dataset(whole), int(count), WORK / f"{name}-files")
    if name not in DESCRIBED:
        return DATA / name
    folder, settings = DESCRIBED[name]
    (WORK / f"{name}.yaml").write_text(json.dumps({"path": str(DATA / folder)} | settings))
    return WORK / f"{name}.yaml"


def _with_fewer_pairs(source, count, folder):
    if folder.exists():
        return folder
    for record in [*evenly_spaced(source.split("train"), count), *source.split("val")]:
        name = Path(record.files.id).name
        for kind in ("visible", "infrared", "labels"):
            (folder / kind / record.split).mkdir(parents=True, exist_ok=True)
        for camera in ("visible", "infrared"):
            if path := getattr(record.files, camera):
                (folder / camera / record.split / f"{name}{path.suffix}").symlink_to(path)
        (folder / "labels" / record.split / f"{name}.txt").write_text(_yolo_labels(record))
    (folder / "classes.txt").write_text("\n".join(source.classes))
    return folder


def with_shifted_infrared(name, split, right, down):
    """A copy of the split from a rig whose infrared image lies so many pixels off. Nothing in it says so."""
    source, folder = dataset(name), fresh(f"{name}-shifted")
    for kind in ("visible", "infrared", "labels"):
        (folder / kind).mkdir(parents=True)
    for record in source.records if split == "all" else source.split(split):
        stem, infrared = Path(record.files.id).name, read_pair(record.files).infrared
        moved = np.pad(infrared, ((down, 0), (right, 0)), "edge")[: len(infrared), : infrared.shape[1]]
        (folder / "visible" / f"{stem}{record.files.visible.suffix}").symlink_to(record.files.visible)
        cv2.imwrite(folder / "infrared" / f"{stem}.png", moved)
        (folder / "labels" / f"{stem}.txt").write_text(_yolo_labels(record))
    (folder / "classes.txt").write_text("\n".join(source.classes))
    return folder


def _yolo_labels(record):
    return yolo_lines(replace(record.labels[record.labels.required], corners=None), record.size)


def dataset(name):
    return open_dataset(describe(data_argument(name)))


def for_the_peer(name, as_one_split=False):
    """The data set as TIFFs with a page for each channel, and YOLO labels."""
    folder = WORK / (f"{name}-whole" if as_one_split else name)
    if not (folder / "data.yaml").exists():
        source = dataset(name)
        for record in source.records:
            if (split := "val" if as_one_split else record.split) is None:
                continue
            pair = read_pair(record.files)
            image, label = (folder / kind / split / Path(record.files.id).name for kind in ("images", "labels"))
            for path in (image, label):
                path.parent.mkdir(parents=True, exist_ok=True)
            planes = [pair.infrared] * 3 if pair.visible is None else [*cv2.split(pair.visible), pair.infrared]
            cv2.imwritemulti(f"{image}.tiff", planes, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
            Path(f"{label}.txt").write_text(_yolo_labels(record))
        settings = {"path": str(folder), "train": "images/train", "val": "images/val", "channels": len(planes)}
        (folder / "data.yaml").write_text(json.dumps(settings | {"names": source.classes}))
    return folder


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


def tree_map(side, name="map.tif"):
    """A map made of the trees test tiles in random order."""
    paths = [DATA / f"trees/images/{tile}.tif" for tile in (DATA / "trees/test.txt").read_text().split()]
    tiles, random, path = [rasterio.open(path).read() for path in paths], np.random.default_rng(0), fresh(name)
    place = {"crs": rasterio.open(paths[0]).crs, "transform": rasterio.open(paths[0]).transform}
    with rasterio.open(path, "w", "GTiff", side, side, 4, dtype="uint8", tiled=True, **place) as file:
        for top in range(0, side, 256):
            row = np.concatenate([tiles[index] for index in random.integers(len(tiles), size=side // 256 + 1)], axis=2)
            file.write(row[:, : side - top, :side], window=((top, min(top + 256, side)), (0, side)))
    return path
