"""Registration under random rigs, what each camera fault costs on msrs val, and that clean data is left alone."""

import argparse
import logging
import sys
import time
import warnings
from dataclasses import replace

import cv2
import numpy as np
from common import DATA, HERE, dataset, fresh, unseen_pairs

import duskdet
from duskdet.cameras import registration
from duskdet.cameras.edges import View
from duskdet.cameras.memory import SetupMemory
from duskdet.cameras.pairs import as_pair, read_pair
from duskdet.errors import DuskdetError, UnsureError
from duskdet.evaluation.scores import Scored
from duskdet.ops import boxes
from duskdet.ops.sampling import evenly_spaced
from duskdet.types import CAMERAS, INFERRED, Pair

sys.path.insert(0, str(HERE.parent / "tests"))
from support import put_tiff, through_rig, with_text

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="+", choices=["register", "robustness", "faults", "clean", "overhead", "alone"])
parser.add_argument("--model", default="street")
parser.add_argument("--trials", type=int, default=40)
parser.add_argument("--pairs", type=int, default=257, help="of msrs val, for faults")
parser.add_argument("--only", nargs="+", default=[""], help="the faults whose names hold one of these words")
parser.add_argument("--more", nargs="*", default=[], help="further clean data sets, such as HIT-UAV")
args = parser.parse_args()
logging.getLogger("duskdet").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", "Dataset has no geotransform")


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


def robustness():
    detector = duskdet.load(args.model)
    result = duskdet.evaluate(DATA / "msrs", detector, in_depth=True)
    print({name: round(100 * row["map50"], 1) for name, row in result.cameras.items()})
    print({row["shift_px"]: round(100 * row["map50"], 1) for row in result.misalignment})


def shifted(x, y):
    move = np.float32([[1, 0, x], [0, 1, y]])
    return lambda grey: cv2.warpAffine(grey, move, grey.shape[::-1], borderMode=cv2.BORDER_REPLICATE)


def counts(grey):
    return grey.astype(np.uint16) * 5 + 7000


def with_value(pixels, where, value):
    pixels = pixels.copy()
    pixels[where] = value
    return pixels


def coloured(palette):
    return lambda grey: cv2.applyColorMap(grey, palette)[..., ::-1]


def through_jpeg(pixels):
    return cv2.imdecode(cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])[1], -1)[..., ::-1]


def halved(grey):
    return cv2.resize(grey, (320, 240), interpolation=cv2.INTER_AREA)


def random_rig(seed):
    return through_rig(np.zeros((480, 640)), np.random.default_rng(seed))[0]


def grey_of(rgb):
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


INFRARED_FAULTS = {
    "16-bit counts": counts,
    "counts, 20 columns of zeros": lambda grey: with_value(counts(grey), np.s_[:, :20], 0),
    "counts, zero bars": lambda grey: with_value(counts(grey), np.r_[:40, 440:480], 0),
    "8-bit, zero bars": lambda grey: with_value(grey // 2 + 110, np.r_[:40, 440:480], 0),
    "RGBA with partial alpha": lambda grey: np.dstack([grey, grey, grey, np.full_like(grey, 200)]),
    "palette jet": coloured(cv2.COLORMAP_JET),
    "palette jet, as JPEG": lambda grey: through_jpeg(coloured(cv2.COLORMAP_JET)(grey)),
    "palette rainbow": coloured(cv2.COLORMAP_RAINBOW),
    "palette inferno": coloured(cv2.COLORMAP_INFERNO),
    "black-hot": np.invert,
    "mirrored": np.fliplr,
    "upside down": np.flipud,
    "rotated": lambda grey: grey[::-1, ::-1],
    "mirrored and halved": lambda grey: halved(np.fliplr(grey)),
    "shifted 12 px right": shifted(12, 0),
    "shifted 12 px up": shifted(0, -12),
    **{f"random rig {seed}, halved": random_rig(seed) for seed in range(2)},
    "whole degrees below 9": lambda grey: (grey // 4).astype(np.int16) - 55,
    "black": np.zeros_like,
}
FAULTS = {
    "clean": lambda visible, infrared: (visible, infrared),
    "clean, visible alone": lambda visible, _: (visible, None),
    "clean, infrared alone": lambda _, infrared: (None, infrared),
    "clean, grey visible": lambda visible, infrared: (grey_of(visible), infrared),
    "12-bit visible, one pixel at 65535": lambda visible, infrared: (
        with_value(visible.astype(np.uint16) * 16, (5, 5), 65535),
        infrared,
    ),
    "float visible, one pixel at 1.6": lambda visible, infrared: (
        with_value(visible / np.float32(255), (5, 5), 1.6),
        infrared,
    ),
    **{
        name: lambda visible, infrared, change=change: (visible, change(infrared))
        for name, change in INFRARED_FAULTS.items()
    },
    "black-hot alone": lambda _, infrared: (None, np.invert(infrared)),
    "swapped": lambda visible, infrared: (infrared, visible),
    "swapped, both grey": lambda visible, infrared: (infrared, grey_of(visible)),
}


def faults():
    """mAP50 of the pairs as folders of files, and as arrays that one detector is given one by one."""
    records = evenly_spaced(dataset("msrs").split("val"), args.pairs)
    clean = [read_pair(record.files) for record in records]
    detector = duskdet.load(args.model)
    floor = detector.spec.suppression.floor

    def as_folders(changed):
        folder, sources = fresh("changed"), {}
        for record, images in zip(records, changed, strict=True):
            for camera, pixels in zip(CAMERAS, images, strict=True):
                if pixels is not None:
                    put_tiff(folder / camera / f"{record.files.id.replace('/', '-')}.tif", pixels)
                    sources[camera] = folder / camera
        return [found for _, found in duskdet.stream(**sources, model=detector, min_score=floor)]

    def one_by_one(changed):
        fresh_detector = duskdet.load(args.model)
        return [fresh_detector.predict(*images, min_score=floor) for images in changed]

    def in_frame(found):
        """The labels say nothing of what a wider infrared view shows."""
        found = found[boxes.inside(found.centres, (0, 0, 640, 480))]
        return replace(found, xyxy=boxes.clip(found.xyxy, (0, 0, 640, 480)))

    for name, change in FAULTS.items():
        if not any(word in name for word in args.only):
            continue
        changed, cells = [change(pair.visible, pair.infrared) for pair in clean], []
        for way in (as_folders, one_by_one):
            try:
                found = [in_frame(each) for each in way(changed)]
                scored = Scored.of(found, [record.labels for record in records], detector.classes, "coco", None)
                cells.append(f"{100 * scored.map50:.1f}")
            except DuskdetError as error:
                cells.append("refused" if "swapped" in str(error) else str(error)[:200])
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def clean():
    """What is inferred about clean data: as a data set, and pair by pair with both cameras and with infrared alone."""
    names = ["msrs", "vedai", "trees", "native/llvip", "native/m3fd", "native/dronevehicle", "native/vedai"]
    for name in names + args.more:
        records = dataset(name).records
        changed = sum(bool(record.files.rigs or record.files.encoding != INFERRED) for record in records)
        sample = [record.files for record in evenly_spaced(records, args.pairs) if record.files.infrared]
        both, alone = SetupMemory(), SetupMemory()
        moved = inverted = inverted_alone = 0
        for files in sample:
            pair = as_pair(files.visible, files.infrared)
            resolved = both.resolve(pair, None, INFERRED, name)
            moved += resolved.infrared_to_visible is not None
            inverted += resolved.infrared is not pair.infrared
            single = replace(pair, visible=None)
            inverted_alone += alone.resolve(single, None, INFERRED, name).infrared is not pair.infrared
        print(
            f"{name}: {changed} of {len(records)} changed as a data set; of {len(sample)} one by one, {moved} moved, "
            f"{inverted} inverted, and {inverted_alone} inverted without the visible image",
            flush=True,
        )


def overhead():
    """What checking the set-up adds to `detector.predict` on arrays of an aligned camera."""
    street = [read_pair(record.files) for record in dataset("msrs").split("val")]
    for name, pairs in (("video frames", [as_pair(*paths) for paths in unseen_pairs()] * 12), ("msrs val", street)):
        memory, times = SetupMemory(), []
        for pair in pairs:
            start = time.process_time()
            memory.resolve(pair, None, INFERRED, name)
            times.append(1000 * (time.process_time() - start))
        print(f"{name}: median {np.median(times):.3f} ms of processor time, mean {np.mean(times):.3f} ms")


def alone():
    """One model with a camera blanked, against models trained on that camera for as long."""
    joint = duskdet.train(DATA / "msrs", epochs=7, out=fresh("both")).metrics.cameras
    print(f"both: {100 * joint['both']['map50']:.1f}")
    for camera in ("visible", "infrared"):
        own = duskdet.train(DATA / "msrs", epochs=7, only=camera, out=fresh(camera)).metrics.map50
        print(f"{camera}: the joint model {100 * joint[camera]['map50']:.1f}, its own {100 * own:.1f}", flush=True)


for part in args.parts:
    globals()[part]()
