"""The rule that decides, for pairs of one size, whether they are aligned already or which rigs they come from."""

from collections.abc import Sequence
from contextlib import suppress

import cv2
import numpy as np

from duskdet.cameras import edges, registration
from duskdet.cameras.edges import COARSE_WIDTH, View
from duskdet.cameras.registration import Estimate
from duskdet.errors import UnsureError
from duskdet.ops import boxes
from duskdet.ops.preprocess import stretch, translation
from duskdet.types import Array, Size, size_of

ALIGNED_WITHIN = 0.012
"""Of the width. Parallax puts parts of published aligned sets up to 0.8% off, and training covers that much."""
_MIN_STEADY_SHIFT = 0.004
"""Of the width. A smaller shift than the above is still put right from here on, if several pairs are certain of it."""
_SEVERAL = 4
MAX_RIGS = 4
MOUNTINGS = {"aligned": (1, 1), "mirrored": (-1, 1), "upside-down": (1, -1), "rotated": (-1, -1)}
"""The ways in which both cameras can show exactly the same view, by the direction of the infrared image's axes."""
_ESTIMATE_FROM = 8
_SHIFT_WITHIN = 0.008
"""Of the width. A homography that is this near to a plain shift differs from it by parallax and noise."""
_CLEAR_PEAK, _CERTAIN_PEAK = 6, 13
"""Z-scores of a correlation. The symmetry of a street can bring about the first, but not the second."""
_CLEAR_LEAD = 1.3


def same_view(mounting: str, visible: Size, infrared: Size) -> Array:
    across, down = MOUNTINGS[mounting]
    width, height = infrared
    flip = translation(width / 2, height / 2) @ np.diag([across, down, 1]) @ translation(-width / 2, -height / 2)
    return stretch(infrared, visible) @ flip


def find_rigs(views: Sequence[View], search: bool = True) -> tuple[Array, ...]:
    """The homographies that explain these pairs; none if they share their pixels.

    Pairs of equal size count as aligned unless there is evidence against it. Others raise `UnsureError`.
    Without `search`, only shifts and flips are tried, which takes milliseconds.
    """
    visible, infrared = views[0].visible_size, views[0].infrared_size
    rigs: list[Array] = []
    rest = list(views)
    # One pair in which little can be seen is no sign of another rig.
    while len(rigs) < MAX_RIGS and len(rest) >= (max(2, len(views) / 5) if rigs else 1):
        needed = not rigs and visible != infrared
        try:
            rig = _explain(rest, search, needed)
        except UnsureError:
            if needed:
                raise
            break
        if any(registration.distance(known, rig, visible, infrared) < 2 * ALIGNED_WITHIN for known in rigs):
            break
        rigs.append(rig)
        rest = [view for view in rest if not fits(view, rig)]
    shared_pixels = visible == infrared and all(np.array_equal(rig, np.eye(3)) for rig in rigs)
    return () if shared_pixels else tuple(rigs)


def _explain(views: Sequence[View], search: bool, needed: bool) -> Array:
    """The simplest rig that these pairs bear out: the same view, a flip or shift of it, or any homography."""
    sizes = views[0].visible_size, views[0].infrared_size
    if min(*sizes[0], *sizes[1]) < 32 or not all(0.2 <= height / width <= 5 for width, height in sizes):
        raise UnsureError("the images are too small or too narrow to register")
    mounting, shift = _best_mounting(views)
    unshifted = same_view(mounting, *sizes)
    distance = registration.distance(unshifted, shift.homography, *sizes)
    is_steady = len(views) >= _SEVERAL and shift.confidence >= _CERTAIN_PEAK
    if is_steady and _MIN_STEADY_SHIFT <= distance < ALIGNED_WITHIN and _aligned(views, shift.homography):
        return _shift_towards(shift.homography, unshifted, sizes[1])
    if distance < ALIGNED_WITHIN and _aligned(views, unshifted):
        return unshifted
    if shift.confidence >= _CLEAR_PEAK and _aligned(views, shift.homography):
        # On few pairs, blocks follow the parallax of single objects. Unlike cameras never differ by a mere shift.
        refines = len(views) >= _SEVERAL or sizes[0] != sizes[1]
        return simplified(registration.refine(views, shift.homography) if refines else shift.homography, *sizes)
    if _aligned(views, unshifted):
        return unshifted
    if not search:
        raise UnsureError("no shift or flip aligns them")
    return simplified(estimate(views, persist=needed).homography, *sizes)


def _best_mounting(views: Sequence[View]) -> tuple[str, Estimate]:
    """Which way round the infrared image fits, and its best shift."""
    sizes = views[0].visible_size, views[0].infrared_size
    shifts = {}
    for mounting in MOUNTINGS:
        shifts[mounting] = registration.best_shift(views, same_view(mounting, *sizes))
        if shifts["aligned"].confidence >= _CERTAIN_PEAK:
            return "aligned", shifts["aligned"]
    # Streets and horizons are nearly symmetric, so a flip must beat the others clearly.
    best, second = sorted(shifts, key=lambda mounting: -shifts[mounting].confidence)[:2]
    is_clear = shifts[best].confidence >= max(_CLEAR_PEAK, _CLEAR_LEAD * shifts[second].confidence)
    return (best, shifts[best]) if is_clear else ("aligned", shifts["aligned"])


def simplified(rig: Array, visible: Size, infrared: Size) -> Array:
    """The same view or a shift of it by whole pixels, if that is all that the rig amounts to. Neither blurs."""
    for mounting in MOUNTINGS:
        plain = same_view(mounting, visible, infrared)
        if registration.distance(plain, rig, visible, infrared) < ALIGNED_WITHIN:
            return plain
        shifted = _shift_towards(rig, plain, infrared)
        if visible == infrared and registration.distance(shifted, rig, visible, infrared) < _SHIFT_WITHIN:
            return shifted
    return rig


def _shift_towards(rig: Array, plain: Array, infrared: Size) -> Array:
    """`plain`, moved by whole pixels so that it puts the middle of the infrared image where `rig` does."""
    centre = np.array([infrared], float) / 2
    return translation(*np.rint(boxes.project(centre, rig) - boxes.project(centre, plain))[0]) @ plain


def fits(view: View, rig: Array) -> bool:
    return edges.support(edges.cells(view, rig)) >= 1.8


def estimate(views: Sequence[View], persist: bool = True) -> Estimate:
    """Search for a rig, with the infrared image as it is and then turned or flipped. Raises `UnsureError`.

    Two rigs with equal shares leave the pooled search undecided; then neighbours by name are tried. `persist` says
    that failing is worse than waiting.
    """
    spread = views[:: -(-len(views) // _ESTIMATE_FROM)]
    try:
        return registration.estimate(spread)
    except UnsureError as error:
        failure = error
    neighbours = [views[:3], views[-3:], views[:1]] if persist else [views[:3]]
    for few in neighbours if len(views) >= _SEVERAL else ():
        with suppress(UnsureError):
            return registration.estimate(few)
    for orientation in _other_orientations(views[0]) if persist or len(views) >= _SEVERAL else ():
        with suppress(UnsureError):
            found = registration.estimate([view.reoriented(orientation) for view in spread[: 4 if persist else 2]])
            turn = edges.reorientation(orientation, views[0].infrared_size)
            return Estimate(found.homography @ turn, found.confidence)
    raise failure


def _other_orientations(view: View) -> tuple[int, ...]:
    """As EXIF numbers them: the flips, after the quarter turns if only one of the images stands upright."""
    (width, height), (infrared_width, infrared_height) = view.visible_size, view.infrared_size
    return (6, 8, 2, 3, 4) if (width > height) != (infrared_width > infrared_height) else (2, 3, 4)


def _aligned(views: Sequence[View], rig: Array) -> bool:
    """Whether the edges agree under this rig, and better than after any small shift, turn or zoom."""
    fields = [(view.visible_field(COARSE_WIDTH), view.infrared_field(rig, COARSE_WIDTH)) for view in views]
    size = size_of(fields[0][0])

    def agreement(nudge: Array) -> Array:
        each = (edges.agreement(visible, cv2.warpAffine(infrared, nudge, size)) for visible, infrared in fields)
        return sum(each, np.zeros(1))

    still = agreement(np.eye(2, 3))
    centre = size[0] / 2, size[1] / 2
    nudges = [np.array([[1.0, 0, x], [0, 1, y]]) for x, y in ((3, 0), (-3, 0), (0, 3), (0, -3))]
    nudges += [cv2.getRotationMatrix2D(centre, *change) for change in ((3, 1), (-3, 1), (0, 1.05), (0, 0.95))]
    return edges.widespread(still) and all(agreement(nudge).sum() < still.sum() for nudge in nudges)
