"""Cutting a large image into overlapping tiles, and joining their detections so that each object has one box."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from duskdet.ops import boxes
from duskdet.types import Detections, Size, Window

_SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True)
class Tile:
    window: Window
    """The pixels that the network sees."""
    core: tuple[float, float, float, float]
    """The tile answers for objects centred here. Cores do not overlap, and the outer ones have no end."""
    column: int = 0
    row: int = 0


def _spans(length: int, side: int, margin: int) -> list[tuple[int, int, float, float]]:
    starts = range(0, max(length - 2 * margin, 1), side - 2 * margin)
    return [
        (
            start,
            min(start + side, length),
            start + margin if start else -np.inf,
            np.inf if start == starts[-1] else start + side - margin,
        )
        for start in starts
    ]


def tiles(size: Size, side: int, margin: int) -> list[Tile]:
    """Row by row. Every core is at least `margin` from any edge of its window that is not the image's."""
    return [
        Tile((left, top, right, bottom), (core_left, core_top, core_right, core_bottom), column, row)
        for row, (top, bottom, core_top, core_bottom) in enumerate(_spans(size[1], side, margin))
        for column, (left, right, core_left, core_right) in enumerate(_spans(size[0], side, margin))
    ]


def stitch(parts: Iterable[tuple[Tile, Detections]]) -> Iterator[Detections]:
    """Each tile's own detections, in the whole image's pixels. Takes tiles row by row and remembers two rows.

    Two tiles may place one centre on either side of a seam. So each reaches a little past its core, and
    gives way where an earlier neighbour has already answered.
    """
    seams: dict[tuple[int, int], Detections] = {}
    for tile, found in parts:
        found = found.moved(shift=tile.window[:2])
        low, high = np.array(tile.core[:2]), np.array(tile.core[2:])
        depth = np.minimum(found.centres - low, high - found.centres).min(1) / (found.sides.max(1) + 1)
        found, depth = found[depth > -0.15], depth[depth > -0.15]
        keep, near = np.ones(len(found), bool), np.flatnonzero(depth < 0.5)
        for across, down in ((-1, 0), (-1, -1), (0, -1), (1, -1)):
            if earlier := seams.get((tile.column + across, tile.row + down)):
                own, other = boxes.touching(found.xyxy[near], earlier.xyxy)
                mine, theirs = found[near[own]], earlier[other]
                same = (mine.class_id == theirs.class_id) & (boxes.overlaps(mine, theirs) > _SAME_OBJECT_IOU)
                keep[near[own[same]]] = False
        seams[tile.column, tile.row] = found[keep & (depth < 0.5)]
        seams.pop((tile.column, tile.row - 2), None)
        yield found[keep]
