"""A large map as windows, so that it can be cached, split and scored like any set of images."""

import hashlib
from dataclasses import replace

import numpy as np

from duskdet.datasets.areas import Area
from duskdet.ops import boxes
from duskdet.ops.tiling import Tile, tiles
from duskdet.spec import BoxType
from duskdet.types import Array, Record, Window

PIECE_PX = 1024
_IGNORED_SHARE = 0.97
"""What is left of such a piece is the fringe of the labels next door."""


def is_large(record: Record) -> bool:
    return record.size[0] * record.size[1] > 2 * PIECE_PX**2


def pieces(record: Record, box_type: BoxType) -> list[Record]:
    """A small map stays whole. A piece that nobody labelled is left out."""
    if not is_large(record):
        return [record]
    cut = (_piece(record, tile, box_type) for tile in tiles(record.size, PIECE_PX, 0))
    return [piece for piece in cut if piece.labels.required.any() or not _is_ignored(piece)]


def _piece(record: Record, tile: Tile, box_type: BoxType) -> Record:
    left, top, right, bottom = tile.window
    found = record.labels
    if box_type == "points":
        found = found[boxes.inside(found.centres, tile.core)]
    else:
        found = found[boxes.intersection(found.xyxy, np.array(tile.window)) > 0]
        part = boxes.clip(found.xyxy, tile.window)
        mostly_outside = boxes.area(part) < 0.5 * boxes.area(found.xyxy)
        found = replace(found, xyxy=part, ignored=~found.required | mostly_outside)
    return replace(
        record,
        files=replace(record.files, id=f"{record.files.id}@{left},{top}", window=tile.window),
        size=(right - left, bottom - top),
        labels=found.moved(shift=(-left, -top)),
        digest=hashlib.sha256(f"{record.digest}{tile.window}".encode()).hexdigest()[:12],
        thumbnail=b"",
        ignored_regions=_regions_in(record.ignored_regions, tile.window),
        hard_negatives=_regions_in(record.hard_negatives, tile.window),
    )


def _regions_in(regions: Array, window: Window) -> Array:
    parts = boxes.clip(regions, window)
    return parts[boxes.area(parts) > 0] - np.array(window[:2] * 2, np.float32)


def _is_ignored(piece: Record) -> bool:
    if boxes.area(piece.ignored_regions).sum() < _IGNORED_SHARE * piece.size[0] * piece.size[1]:
        return False
    return Area.nothing(piece.size).with_boxes(piece.ignored_regions).share >= _IGNORED_SHARE
