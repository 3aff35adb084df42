"""Registration under random rigs, and what a lost, shifted or differently mounted camera costs on msrs val."""

import argparse
import shutil
import sys
import time

import cv2
import numpy as np
from common import DATA, HERE, dataset, fresh

import duskdet
from duskdet.cameras import registration
from duskdet.cameras.edges import View
from duskdet.cameras.pairs import read_pair
from duskdet.errors import UnsureError
from duskdet.types import Pair

sys.path.insert(0, str(HERE.parent / "tests"))
from support import through_rig, with_text

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="+", choices=["register", "faults", "alone"])
parser.add_argument("--model", default="street")
parser.add_argument("--trials", type=int, default=40)
args = parser.parse_args()


def register():
    records, random = dataset("msrs").records, np.random.default_rng(1)
    errors, times, accepted = [], [], {"plain": 0, "with the same text": 0}
    for trial in range(args.trials):
        pairs = [read_pair(record.files) for record in random.choice(records, 16, replace=False)]
        view, truth = through_rig(pairs[0].infrared, random)
        moved = [Pair(pair.visible, view(pair.infrared)) for pair in pairs[:8]]
        start = time.perf_counter()
        try:
            found = registration.estimate([View.of(pair) for pair in moved]).homography
            errors.append(registration.distance(truth, found, (640, 480), (320, 240)))
        except UnsureError:
            errors.append(np.inf)
        times.append(time.perf_counter() - start)
        name, mark = ("plain", np.copy) if trial % 2 else ("with the same text", with_text)
        try:
            registration.estimate(
                [View.of(Pair(mark(a.visible), mark(b.infrared))) for a, b in zip(pairs[:8], pairs[8:], strict=True)]
            )
            accepted[name] += 1
        except UnsureError:
            pass
    print(
        f"within 1% of the width: {np.sum(np.array(errors) <= 0.01)} of {args.trials}; median "
        f"{100 * np.median(errors):.2f}%, worst {100 * max(errors):.2f}%"
    )
    print(
        f"median {np.median(times):.2f} s, worst {max(times):.2f} s; unrelated pairs accepted, of "
        f"{args.trials // 2} each: {accepted}"
    )


def faults():
    detector = duskdet.load(args.model)
    result = duskdet.evaluate(DATA / "msrs", detector, in_depth=True)
    print({name: round(100 * row["map50"], 1) for name, row in result.cameras.items()})
    print({row["shift_px"]: round(100 * row["map50"], 1) for row in result.misalignment})
    changes = {
        f"rig {seed}, halved": (through_rig(np.zeros((480, 640)), np.random.default_rng(seed))[0], ".png")
        for seed in range(3)
    }
    changes |= {
        "black": (np.zeros_like, ".png"),
        "16-bit counts": (lambda grey: grey.astype(np.uint16) * 5 + 7000, ".png"),
    }
    for name, (change, suffix) in changes.items():
        data = shutil.copytree(
            DATA / "msrs",
            fresh("changed"),
            ignore=shutil.ignore_patterns("train", "infrared"),
            copy_function=shutil.copyfile,
        )
        data.chmod(0o755)
        (data / "infrared/val").mkdir(parents=True)
        for path in (DATA / "msrs/infrared/val").iterdir():
            cv2.imwrite(str(data / "infrared/val" / (path.stem + suffix)), change(cv2.imread(str(path), 0)))
        print(f"infrared {name}: {100 * duskdet.evaluate(data, detector).map50:.1f}", flush=True)


def alone():
    """One model with a camera blanked, against models trained on that camera for as long."""
    joint = duskdet.train(DATA / "msrs", epochs=7, out=fresh("both")).metrics.cameras
    print(f"both: {100 * joint['both']['map50']:.1f}")
    for camera in ("visible", "infrared"):
        own = duskdet.train(DATA / "msrs", epochs=7, only=camera, out=fresh(camera)).metrics.map50
        print(f"{camera}: the joint model {100 * joint[camera]['map50']:.1f}, its own {100 * own:.1f}", flush=True)


for part in args.parts:
    {"register": register, "faults": faults, "alone": alone}[part]()
