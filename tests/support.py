"""Making inputs as users have them, and running the command."""

import json
import subprocess
import sys
import time

import cv2
import numpy as np
import rasterio
from rasterio.transform import from_origin

from duskdet import cli
from duskdet.datasets.dataset import open_dataset
from duskdet.datasets.description import describe
from duskdet.datasets.scenes import scene
from duskdet.ops import boxes
from duskdet.types import Detections

COMMAND = [sys.executable, "-m", "duskdet"]
UTM = {"crs": "EPSG:32611", "transform": from_origin(400_000, 3_750_000, 0.6, 0.6)}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = cv2.imencode(path.suffix.lower(), content[..., ::-1] if content.ndim == 3 else content)[1].tobytes()
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def put_tiff(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **options) as file:
        file.write(bands)
    return path


def noise(seed, size=(100, 80), colour=True):
    return np.random.default_rng(seed).integers(20, 235, (size[1], size[0], 3) if colour else size[::-1], np.uint8)


def put_pairs(root, names=("a", "b"), visible="visible/{}.png", infrared="infrared/{}.png", size=(100, 80)):
    for seed, name in enumerate(names):
        put(root / visible.format(name), noise(seed, size))
        put(root / infrared.format(name), noise(100 + seed, size, colour=False))
    return root


def stacked(pair):
    return np.dstack([pair.visible, pair.infrared])


def mosaic(columns, rows, first=2000):
    """Day scenes side by side, as four bands."""
    return np.vstack(
        [np.hstack([stacked(scene(first + 2 * (y * columns + x))[0]) for x in range(columns)]) for y in range(rows)]
    )


def load(path):
    return open_dataset(describe(path))


def messages(dataset, severity=None):
    return "\n".join(str(problem) for problem in dataset.problems if severity in (None, problem.severity))


def detections(xyxy, score=None, class_id=None, **more):
    xyxy = np.array(xyxy, np.float32).reshape(-1, 4)
    score = np.ones(len(xyxy)) if score is None else score
    class_id = np.zeros(len(xyxy)) if class_id is None else class_id
    return Detections(xyxy, np.array(score, np.float32), np.array(class_id, np.int64), **more)


def random_boxes(random, count, extent=100.0):
    corner = random.uniform(0, extent, (count, 2))
    return np.hstack([corner, corner + random.uniform(4, 40, (count, 2))]).astype(np.float32)


def share_matched(found, others, least=0.8):
    """The share of `found` that overlaps one of `others` closely."""
    return float((boxes.iou(found.xyxy[:, None], others.xyxy).max(1, initial=0) >= least).mean())


def command(*arguments):
    return cli.run([str(argument) for argument in arguments])


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def kill_when(ready, *arguments, prelude=""):
    """Run the command in a process of its own, and kill it without warning once `ready()`."""
    script = f"{prelude}\nfrom duskdet.cli import main\nmain()"
    process = subprocess.Popen([sys.executable, "-c", script, *map(str, arguments)], stderr=subprocess.DEVNULL)
    while not ready():
        assert process.poll() is None, "the command ended before it could be killed"
        time.sleep(0.01)
    process.kill()
    process.wait()


def through_rig(infrared, random):
    """The infrared image as a camera with another lens and half the pixels sees it, and the true homography."""
    height, width = infrared.shape
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), random.uniform(-5, 5), random.uniform(0.7, 1.3))
    rig = np.vstack([turn, [*random.uniform(-0.04, 0.04, 2) / width, 1]])
    rig[:2, 2] += random.uniform(-0.1, 0.1, 2) * width

    def view(image):
        seen = cv2.warpPerspective(
            image, rig, (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REFLECT
        )
        return cv2.resize(seen, (width // 2, height // 2), interpolation=cv2.INTER_AREA)

    return view, rig @ np.diag([2, 2, 1])


def with_text(image):
    image = image.copy()
    for text, place in (("2027-01-01 12:00:00", (14, 40)), ("CAM 1 NORTH GATE", (300, 460))):
        cv2.putText(image, text, place, cv2.FONT_HERSHEY_SIMPLEX, 1.0, (255, 255, 255), 2)
    return image


def pretend_a_gpu(monkeypatch):
    """For the choice of the runtime only."""
    for name in ("_has_nvidia_driver", "_torch_has_cuda"):
        monkeypatch.setattr(f"duskdet.inference.runtimes.{name}", lambda: True)
