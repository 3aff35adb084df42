"""Maps: the time and memory of writing each result format, and the score of a map that is labelled in part."""

import argparse
import csv
import time

import numpy as np
import rasterio
from common import DATA, fresh

import duskdet
from duskdet.io.georeference import Georeference
from duskdet.ops import boxes
from duskdet.results import writers
from duskdet.results.geometry import Layer
from duskdet.results.rows import Result
from duskdet.types import Detections

TILE = 256
TEST_TILES = (DATA / "trees/test.txt").read_text().split()


def formats():
    """400,000 boxes in 400 windows, about what a wooded map of 20,000 px holds."""
    spec = duskdet.load("trees").spec.replace(box_type="boxes")
    centres = np.random.default_rng(0).uniform(0, 20_000, (1000, 2)).astype(np.float32)
    window = Detections(boxes.around(centres, 10), centres[:, 0] / 20_000, np.zeros(1000, int), classes=spec.classes)
    with rasterio.open(DATA / f"trees/images/{TEST_TILES[0]}.tif") as tile:
        place = Georeference(tile.crs, tile.transform)
    for format in ("jsonl", "csv", "coco", "yolo", *writers.MAP_FORMATS):
        result = Result("map", (20_000, 20_000), [window] * 400, "map.tif", place)
        start = time.process_time()
        writers.write(fresh("formats") / f"a.{format}", format, [result], spec, Layer.of(spec, [place]))
        print(f"{format}: {time.process_time() - start:.1f} CPU seconds", flush=True)


def labelled_map(path, tiles_across):
    """Writes a map of the trees test tiles in random order, and returns its trees."""
    names = np.random.default_rng(0).choice(TEST_TILES, (tiles_across, tiles_across))
    side, trees = TILE * tiles_across, []
    pixels = np.zeros((4, side, side), np.uint8)
    for (row, column), name in np.ndenumerate(names):
        left, top = TILE * column, TILE * row
        with rasterio.open(DATA / f"trees/images/{name}.tif") as tile:
            pixels[:, top : top + TILE, left : left + TILE] = tile.read()
            place = {"crs": tile.crs, "transform": tile.transform}
        if (table := DATA / f"trees/csv/{name}.csv").exists():
            with table.open() as file:
                trees += [(left + float(tree["x"]), top + float(tree["y"])) for tree in csv.DictReader(file)]
    with rasterio.open(path, "w", "GTiff", side, side, 4, dtype="uint8", tiled=True, **place) as file:
        file.write(pixels)
    return np.array(trees)


def in_part():
    """F1 of `trees` on a map of 25 pieces, with the labels of 4 of them and with all."""
    data = fresh("in-part")
    data.mkdir()
    trees = labelled_map(data / "site.tif", 20)
    corner = trees[(trees < 2048).all(1)]
    for title, points, unlabelled in (
        ("4 pieces labelled, the part derived", corner, "skip"),
        ("4 pieces labelled, the rest as background", corner, "background"),
        ("all labelled, the part derived", trees, "skip"),
        ("all labelled, and stated so", trees, "background"),
    ):
        (data / "site.csv").write_text("x,y,class\n" + "".join(f"{x},{y},tree\n" for x, y in points))
        (data / "duskdet.yaml").write_text(f"unlabelled: {unlabelled}\n")
        scores = duskdet.evaluate(data, "trees")
        print(f"{title}: F1 {100 * scores.f1:.1f} on {scores.pairs} pieces", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="+", choices=["formats", "in-part"])
for part in parser.parse_args().parts:
    {"formats": formats, "in-part": in_part}[part]()
