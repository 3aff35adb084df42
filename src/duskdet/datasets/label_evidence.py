"""Checking against the pixels what was assumed about the labels: whose image they were drawn on, and where x, y lies.

An object stands out from its surroundings. Labels are refused only if another reading of the same numbers stands out
far more, box after box.
"""

from collections.abc import Sequence
from contextlib import suppress

import cv2
import numpy as np

from duskdet.cameras import pairs
from duskdet.datasets.records import Labelled
from duskdet.errors import InputError
from duskdet.ops import boxes
from duskdet.ops.sampling import evenly_spaced
from duskdet.types import Array, Camera, Pair, Problem

_SAMPLED_PAIRS = 12
_BOXES_PER_PAIR = 25
_MIN_SIGMAS = 2
"""By how much the count of boxes that fit better must exceed chance. Four boxes out of four do."""
_MIN_GAIN = 1.3
_MIN_CONTRAST = 0.3
"""In standard deviations of the image."""
_DISTINCT_IOU = 0.5
"""Two readings of a box that overlap more cannot be told apart, and hardly differ."""


def check_camera(labelled: Sequence[Labelled], in_shares: bool) -> list[Problem]:
    """Where the cameras differ, and only names or the default said which one the labels were drawn on."""
    doubtful = [one for one in labelled if one.record.files.rigs and one.camera_is_assumed and len(one.drawn)]
    contrasts = []
    for one in evenly_spaced(doubtful, _SAMPLED_PAIRS):
        with suppress(InputError):
            pair = pairs.read_pair(one.record.files)
            if pair.infrared_to_visible is not None:
                contrasts.append(_contrasts_by_camera(one, pair, in_shares))
    if not _second_is_better(contrasts):
        return []
    assumed = doubtful[0].camera or "visible"
    cause = (
        f"the labels were taken as drawn on the {assumed} images, but they fit the {_other(assumed)} images far "
        "better; state `labels_from` in duskdet.yaml"
    )
    return [Problem("error", str(doubtful[0].claims[0].file), cause)]


def check_anchor(labelled: Sequence[Labelled]) -> list[Problem]:
    """Where a table's x and y were taken as the top-left corner of each box."""
    doubtful = [one for one in labelled if len(one.drawn) and one.claims[0].content.anchor_is_assumed]
    contrasts = []
    for one in evenly_spaced([one for one in doubtful if one.record.thumbnail], _SAMPLED_PAIRS):
        with suppress(InputError):
            pair, as_corners = pairs.read_pair(one.record.files), one.drawn[:_BOXES_PER_PAIR]
            as_centres = as_corners - np.tile(as_corners[:, 2:] - as_corners[:, :2], 2) / 2
            images, camera = _images(pair), one.camera or "visible"
            contrasts.append([_contrast(images, _in_both(own, camera, pair)) for own in (as_corners, as_centres)])
    if not _second_is_better(contrasts):
        return []
    cause = (
        "x and y were taken as each box's top-left corner, but the boxes fit the images far better if they are its "
        "centre; name the columns cx and cy, or state `box_anchor` in duskdet.yaml"
    )
    return [Problem("error", str(doubtful[0].claims[0].file), cause)]


def _other(camera: Camera) -> Camera:
    return "infrared" if camera == "visible" else "visible"


def _contrasts_by_camera(one: Labelled, pair: Pair, in_shares: bool) -> list[Array]:
    """As drawn on the assumed camera's image, and as drawn on the other's."""
    camera = one.camera or "visible"
    drawn = one.drawn[:_BOXES_PER_PAIR]
    scale = np.divide(one.pair.size_of(_other(camera)), one.pair.size_of(camera)) if in_shares else np.ones(2)
    readings = _in_both(drawn, camera, pair), _in_both(drawn * np.tile(scale, 2), _other(camera), pair)
    distinct = boxes.iou(readings[0]["visible"], readings[1]["visible"]) < _DISTINCT_IOU
    images = _images(pair)
    return [_contrast(images, reading)[distinct] for reading in readings]


def _in_both(xyxy: Array, camera: Camera, pair: Pair) -> dict[Camera, Array]:
    rig = np.eye(3) if pair.infrared_to_visible is None else pair.infrared_to_visible
    homography = rig if camera == "infrared" else np.linalg.inv(rig)
    return {camera: xyxy, _other(camera): boxes.envelope(boxes.project(boxes.corners_of_xyxy(xyxy), homography))}


def _images(pair: Pair) -> dict[Camera, tuple[Array, float]]:
    """Each camera's pixels as (height, width, channels), and their standard deviation."""
    images: dict[Camera, tuple[Array, float]] = {}
    if pair.visible is not None:
        images["visible"] = pair.visible, float(pair.visible[::8, ::8].std((0, 1)).mean())
    if pair.infrared is not None:
        heat = np.nan_to_num(pair.infrared.astype(np.float32), nan=float(np.nanmedian(pair.infrared[::8, ::8])))
        images["infrared"] = heat[..., None], float(heat[::8, ::8].std())
    return images


def _contrast(images: dict[Camera, tuple[Array, float]], reading: dict[Camera, Array]) -> Array:
    """For each box, how far it stands out in the camera in which it stands out more."""
    per_camera = [
        [_stands_out(pixels, box) / max(spread, 1e-6) for box in reading[camera]]
        for camera, (pixels, spread) in images.items()
    ]
    return np.max(per_camera, axis=0)


def _stands_out(pixels: Array, box: Array) -> float:
    """How much the box differs from its neighbours on the four sides: from the second most similar one."""
    left, top, right, bottom = box
    across, down = max(2, (right - left) / 2), max(2, (bottom - top) / 2)
    inside = _mean(pixels, box)
    if inside is None:
        return 0
    sides = [
        (left - across, top, left, bottom),
        (right, top, right + across, bottom),
        (left, top - down, right, top),
        (left, bottom, right, bottom + down),
    ]
    means = [mean for side in sides if (mean := _mean(pixels, side)) is not None]
    differences = sorted(float(np.abs(inside - mean).max()) for mean in means)
    return differences[:2][-1] if differences else 0


def _mean(pixels: Array, box: Sequence[float] | Array) -> Array | None:
    left, top, right, bottom = (round(edge) for edge in np.nan_to_num(box).clip(0, 1e9))
    part = pixels[top:bottom, left:right]
    return np.array(cv2.mean(np.ascontiguousarray(part))) if part.size else None


def _second_is_better(contrasts: Sequence[Sequence[Array]]) -> bool:
    if not contrasts:
        return False
    first, second = np.concatenate(contrasts, axis=1)
    better, worse = np.count_nonzero(second > first), np.count_nonzero(second < first)
    if not better or better - worse < _MIN_SIGMAS * np.sqrt(better + worse):
        return False
    return bool(np.median(second) >= max(_MIN_GAIN * float(np.median(first)), _MIN_CONTRAST))
