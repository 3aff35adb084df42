"""Time and memory on large inputs: maps, `check` on 30,000 pairs, and the report for 10,000."""

import argparse
import os

import rasterio
from common import DUSKDET, fresh, linked_folder, timed, tree_map

import duskdet
from duskdet.inference.infer import infer
from duskdet.ops import boxes
from duskdet.ops.preprocess import prepare
from duskdet.types import Pair


def maps():
    for side in (5000, 10_000, 20_000):
        path = tree_map(side)
        seconds, peak, _ = timed(
            *DUSKDET, "predict", "--stacked", path, "--model", "trees", "--out", fresh("a.geojson")
        )
        print(f"{side} px: {seconds:.1f} s, {peak:.0f} MB, for the whole command", flush=True)
    pixels, detector = rasterio.open(tree_map(3000)).read().transpose(1, 2, 0), duskdet.load("trees")
    canvas, spec = prepare(Pair(pixels[..., :3].copy(), pixels[..., 3].copy()), detector.spec), detector.spec
    whole, tiled = (infer(canvas, detector.engine.start(False), spec, spec.min_score, side) for side in (3000, None))
    first, second = boxes.touching(whole.xyxy, tiled.xyxy)
    shared = len(set(first[boxes.overlaps(whole[first], tiled[second]) > 0.8]))
    print(f"untiled {len(whole)}, tiled {len(tiled)}, the same {100 * shared / max(len(whole), len(tiled)):.2f}%")


def check():
    os.environ["XDG_CACHE_HOME"] = str(fresh("cache"))
    for count in (3000, 30_000):
        data = linked_folder(f"check-{count}", count)
        for name in ("first", "repeated"):
            seconds, peak, _ = timed(*DUSKDET, "check", data)
            print(f"{count} pairs, {name}: {seconds:.1f} s, {peak:.0f} MB", flush=True)


def report():
    arguments = [*DUSKDET, "evaluate", data := linked_folder("report", 10_000), "--model", "street"]
    timed(*DUSKDET, "check", data)
    plain, full = timed(*arguments)[0], timed(*arguments, "--report", page := fresh("report.html"))[0]
    print(f"10,000 pairs: {plain:.1f} s; with the report {full:.1f} s; {page.stat().st_size / 1e6:.1f} MB")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="+", choices=["maps", "check", "report"])
for part in parser.parse_args().parts:
    {"maps": maps, "check": check, "report": report}[part]()
