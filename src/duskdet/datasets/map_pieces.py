"""A large map as windows, so that it can be cached, split and scored like any set of images."""

import hashlib
from dataclasses import replace

import numpy as np

from duskdet.ops import boxes
from duskdet.ops.tiling import tiles
from duskdet.spec import BoxType
from duskdet.types import Array, Record, Window

PIECE_PX = 1024


def pieces(record: Record, box_type: BoxType) -> list[Record]:
    """Is given the record of every map. A small one stays whole."""
    if record.size[0] * record.size[1] <= 2 * PIECE_PX**2:
        return [record]
    cut = []
    for tile in tiles(record.size, PIECE_PX, 0):
        left, top, right, bottom = tile.window
        found = record.labels
        if box_type == "points":
            found = found[boxes.inside(found.centres, tile.core)]
        else:
            found = found[boxes.intersection(found.xyxy, np.array(tile.window)) > 0]
            part = boxes.clip(found.xyxy, tile.window)
            mostly_outside = boxes.area(part) < 0.5 * boxes.area(found.xyxy)
            found = replace(found, xyxy=part, ignored=~found.required | mostly_outside)
        piece = replace(
            record,
            files=replace(record.files, id=f"{record.files.id}@{left},{top}", window=tile.window),
            size=(right - left, bottom - top),
            labels=found.moved(shift=(-left, -top)),
            digest=hashlib.sha256(f"{record.digest}{tile.window}".encode()).hexdigest()[:12],
            thumbnail=b"",
            ignored_regions=_regions_in(record.ignored_regions, tile.window),
            hard_negatives=_regions_in(record.hard_negatives, tile.window),
        )
        cut.append(piece)
    return cut


def _regions_in(regions: Array, window: Window) -> Array:
    parts = boxes.clip(regions, window)
    return parts[boxes.area(parts) > 0] - np.array(window[:2] * 2, np.float32)
