"""Deciding, for pairs of one size, whether they are aligned already or which rigs they come from."""

from collections.abc import Sequence

import cv2
import numpy as np

from duskdet.cameras import edges, registration
from duskdet.cameras.edges import COARSE_WIDTH, View
from duskdet.errors import UnsureError
from duskdet.ops.preprocess import stretch
from duskdet.types import Array, size_of

ALIGNED_WITHIN = 0.012
"""Of the width. Published aligned sets are themselves up to 0.8% off, and training covers that much."""
MAX_RIGS = 4
_ESTIMATE_FROM = 8


def find_rigs(views: Sequence[View]) -> tuple[Array, ...]:
    """The homographies that explain these pairs; none if they share their pixels.

    Pairs of equal size count as aligned unless there is evidence against it. Others raise `UnsureError`.
    """
    visible, infrared = views[0].visible_size, views[0].infrared_size
    same_view = stretch(infrared, visible)
    rigs: list[Array] = []
    rest = list(views)
    # One pair in which little can be seen is no sign of another rig.
    while len(rigs) < MAX_RIGS and len(rest) >= (max(2, len(views) / 5) if rigs else 1):
        if not rigs and _aligned(rest, same_view):
            rig = same_view
        else:
            try:
                rig = _estimate(rest, persist=not rigs and visible != infrared)
            except UnsureError:
                if not rigs and visible != infrared:
                    raise
                break
            if registration.distance(same_view, rig, visible, infrared) < ALIGNED_WITHIN:
                rig = same_view
            if any(registration.distance(known, rig, visible, infrared) < 2 * ALIGNED_WITHIN for known in rigs):
                break
        rigs.append(rig)
        rest = [view for view in rest if not fits(view, rig)]
    return () if visible == infrared and all(rig is same_view for rig in rigs) else tuple(rigs)


def fits(view: View, rig: Array) -> bool:
    return edges.support(edges.cells(view, rig)) >= 1.8


def _estimate(views: Sequence[View], persist: bool) -> Array:
    """Two rigs with equal shares leave the pooled search undecided; then neighbours by name are tried."""
    spread = views[:: -(-len(views) // _ESTIMATE_FROM)]
    try:
        return registration.estimate(spread).homography
    except UnsureError:
        if len(views) < 4:
            raise
        for few in (views[:3], views[-3:], views[:1])[: 3 if persist else 1]:
            try:
                return registration.estimate(few).homography
            except UnsureError:
                continue
        raise


def _aligned(views: Sequence[View], same_view: Array) -> bool:
    """Whether the edges agree as they lie, and better than after any small shift, turn or zoom."""
    fields = [(view.visible_field(COARSE_WIDTH), view.infrared_field(same_view, COARSE_WIDTH)) for view in views]
    size = size_of(fields[0][0])

    def agreement(nudge: Array) -> Array:
        each = (edges.agreement(visible, cv2.warpAffine(infrared, nudge, size)) for visible, infrared in fields)
        return sum(each, np.zeros(1))

    still = agreement(np.eye(2, 3))
    centre = size[0] / 2, size[1] / 2
    nudges = [np.array([[1.0, 0, x], [0, 1, y]]) for x, y in ((3, 0), (-3, 0), (0, 3), (0, -3))]
    nudges += [cv2.getRotationMatrix2D(centre, *change) for change in ((3, 1), (-3, 1), (0, 1.05), (0, 0.95))]
    return edges.widespread(still) and all(agreement(nudge).sum() < still.sum() for nudge in nudges)
