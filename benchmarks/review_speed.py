"""How long the reviewer waits: from a key to the next box with its sharp pictures, and for the review to open."""

import argparse
import json
import re
import resource
import subprocess
import time
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import cv2
import numpy as np
from common import DATA, DUSKDET, fresh, linked_folder

_DIRECT = build_opener(ProxyHandler({}))


def large_photos(count):
    """20-megapixel visible images beside 640x480 infrared ones."""
    folder = fresh("large-photos")
    for kind in ("visible", "infrared", "labels"):
        (folder / kind).mkdir(parents=True)
    for source in sorted((DATA / "msrs/visible/val").iterdir())[:count]:
        cv2.imwrite(folder / "visible" / source.name, cv2.resize(cv2.imread(source), (5184, 3888)))
        (folder / "infrared" / source.name).symlink_to(DATA / "msrs/infrared/val" / source.name)
        (folder / "labels" / f"{source.stem}.txt").symlink_to(DATA / "msrs/labels/val" / f"{source.stem}.txt")
    (folder / "classes.txt").symlink_to(DATA / "msrs/classes.txt")
    return folder


def fetch(address, body=None):
    data = None if body is None else json.dumps(body).encode()
    with _DIRECT.open(Request(address, data, {"Content-Type": "application/json"})) as response:
        return response.read()


def fetch_pictures(address, view):
    """What the page asks for: each camera's overview, and a window around the box that fills 800 screen pixels."""
    [box] = [np.array(item["box"]) for item in view["items"] if item["id"] == view["item"]]
    centre, side = (box[:2] + box[2:]) / 2, max(3 * (box[2:] - box[:2]).max(), 128)
    edges = np.concatenate([centre - side / 2, centre + side / 2]).astype(int)
    window = dict(zip(("left", "top", "right", "bottom"), edges, strict=True)) | {"scale": min(800 / side, 1)}
    for camera in view["scene"]["cameras"]:
        for part in ({}, window):
            fetch(f"{address}picture?{urlencode({'photo': view['photo'], 'camera': camera, **part})}")


def measure(title, *arguments, decisions, pause_s):
    start = time.perf_counter()
    with subprocess.Popen([*DUSKDET, "review", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line.decode())))
            view = json.loads(fetch(f"{address}view?go=next"))
            opening_s, waits = time.perf_counter() - start, []
            for _ in range(decisions):
                time.sleep(pause_s)
                start = time.perf_counter()
                action = {"action": "accept", "item": view["item"], "photo": view["photo"], "go": "next"}
                view = json.loads(fetch(f"{address}decide", action))
                fetch_pictures(address, view)
                waits.append(1000 * (time.perf_counter() - start))
        finally:
            server.terminate()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{title}, {view['photos']} photos and {sum(view['counts'].values())} boxes: opens in {opening_s:.1f} s; "
        f"a decision takes {np.median(waits):.0f} ms (at most {max(waits):.0f}); peak so far {used.ru_maxrss >> 10} MB"
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--photos", type=int, default=3000)
parser.add_argument("--survey", help="measure this survey's folder instead; it gains the decisions, so give a copy")
args = parser.parse_args()
if args.survey:
    measure("Survey", args.survey, decisions=15, pause_s=0.7)
else:
    aligned = "--rig", "aligned", "--out"
    many = linked_folder("many-photos", args.photos)
    measure("Many photos", many, *aligned, fresh("many-reviewed"), decisions=15, pause_s=0.3)
    measure("20 megapixels", large_photos(12), *aligned, fresh("large-reviewed"), decisions=15, pause_s=0.7)
