"""Areas as sets of upright boxes."""

import numpy as np

from duskdet.ops import boxes
from duskdet.types import Array, Window


def without(regions: Array, holes: Array) -> Array:
    """(N, 4) boxes that cover exactly what lies in one of `regions` and in none of `holes`."""
    for hole in holes:
        touched = boxes.intersection(regions, hole) > 0
        if not touched.any():
            continue
        left, top, right, bottom = regions[touched].T
        cut_left, cut_top, cut_right, cut_bottom = boxes.clip(regions[touched], tuple(hole)).T
        above = left, top, right, cut_top
        below = left, cut_bottom, right, bottom
        to_the_left = left, cut_top, cut_left, cut_bottom
        to_the_right = cut_right, cut_top, right, cut_bottom
        parts = np.concatenate([np.column_stack(part) for part in (above, below, to_the_left, to_the_right)])
        regions = np.concatenate([regions[~touched], parts[boxes.area(parts) > 0]])
    return regions


def grown(xyxy: Array, share: float) -> Array:
    """Each side moved outwards by this share of the box's width or height."""
    margin = share * (xyxy[:, 2:] - xyxy[:, :2])
    return xyxy + np.hstack([-margin, margin])


def within(regions: Array, window: Window) -> Array:
    parts = boxes.clip(regions, window)
    return parts[boxes.area(parts) > 0]
