"""The photos of each flight laid side by side, to find one's way by on a map without tiles. It is no orthophoto."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from duskdet.io import files
from duskdet.machine import ordered_map
from duskdet.ops.preprocess import resize, scaled_size, warp
from duskdet.progress import counted
from duskdet.surveying import crops
from duskdet.surveying.evidence import small_picture
from duskdet.surveying.pose import LocalFrame
from duskdet.surveying.state import Backdrop, Photo, Placement
from duskdet.types import Array, size_of

_TOTAL_PIXELS = 3_000_000
_MAX_SIDE = 4000
_PHOTO_WIDTH = 320


def make_backdrops(folder: Path, photos: Sequence[Photo]) -> list[Backdrop]:
    flights = defaultdict(list)
    for photo in photos:
        if photo.searched and photo.placement and photo.placement.footprint:
            flights[photo.flight, photo.reference].append((photo, photo.placement))
    total = sum(map(len, flights.values()))
    backdrops = []
    for number, placed in enumerate(flights.values(), 1):
        picture, frame, high = _mosaic(placed, _TOTAL_PIXELS * len(placed) / total)
        name = f"{crops.FOLDER}/flight_{number}.webp"
        files.write(folder / name, cv2.imencode(".webp", picture, [cv2.IMWRITE_WEBP_QUALITY, 70])[1].tobytes())
        east, north = frame.to_degrees(high).tolist()
        backdrops.append(Backdrop(file=name, south_west=(frame.longitude, frame.latitude), north_east=(east, north)))
    return backdrops


def _mosaic(placed: Sequence[tuple[Photo, Placement]], pixels: float) -> tuple[Array, LocalFrame, Array]:
    """BGRA, the frame whose origin is its south-west corner, and its size in metres."""
    corners = np.concatenate([placement.footprint for _, placement in placed])
    first = LocalFrame(*corners[0].tolist())
    frame = LocalFrame(*first.to_degrees(first.to_metres(corners).min(0)).tolist())
    extent = np.maximum(frame.to_metres(corners).max(0), 1)
    finest = min(placement.pose.height_m / placement.lens.focal_px * photo.size[0] for photo, placement in placed)
    step_m = max((extent.prod() / pixels) ** 0.5, extent.max() / _MAX_SIDE, finest / _PHOTO_WIDTH)
    columns, rows = np.ceil(extent / step_m).astype(int) + 1
    to_mosaic = np.array([[1 / step_m, 0, 0], [0, -1 / step_m, rows], [0, 0, 1]])

    thermal = placed[0][0].reference == "infrared"
    sums = np.zeros((rows, columns, 2 if thermal else 4), np.float32)
    patches = ordered_map(lambda each: _patch(*each, frame, to_mosaic), placed)
    for left, top, patch in filter(None, counted(patches, len(placed), "Drawing the map")):
        part = sums[top : top + patch.shape[0], left : left + patch.shape[1]]
        part += patch[: part.shape[0], : part.shape[1]]
    seen = sums[..., -1] > 0
    colours = sums[..., :-1] / np.maximum(sums[..., -1:], 1e-30)
    if thermal and seen.any():
        typical = float(np.quantile(np.abs(colours[seen][::7]), 0.75))
        colours = 115 + 32 * np.arcsinh(colours / max(typical, 1e-9))
    picture = np.full((rows, columns, 4), 255, np.uint8)
    picture[..., :3] = np.clip(colours[..., ::-1], 0, 255)
    picture[~seen, 3] = 0
    return picture, frame, np.array([columns, rows]) * step_m


def _patch(photo: Photo, placement: Placement, frame: LocalFrame, to_mosaic: Array) -> tuple[int, int, Array] | None:
    """Left, top, and the photo's pixels on the mosaic times their weight, which is the last band."""
    picture = small_picture(photo.file_of(photo.reference), photo.size)
    if picture is None:
        return None
    size = scaled_size(size_of(picture), min(1, _PHOTO_WIDTH / picture.shape[1]))
    picture = np.nan_to_num(resize(np.ascontiguousarray(picture), size).astype(np.float32))
    if picture.ndim == 2:
        # A thermal camera drifts from photo to photo, and darkens towards its corners.
        picture -= cv2.blur(picture, (size[0] // 3 | 1, size[0] // 3 | 1))

    pose, focal = placement.pose, placement.lens.focal_px * size[0] / photo.size[0]
    east, north = frame.to_metres(np.array([pose.longitude, pose.latitude]))
    to_ray = np.array([[1, 0, -size[0] / 2], [0, 1, -size[1] / 2], [0, 0, focal]])
    to_ground = np.array([[pose.height_m, 0, -east], [0, pose.height_m, -north], [0, 0, -1]])
    outline = frame.to_metres(np.array(placement.footprint)) @ to_mosaic[:2, :2].T + to_mosaic[:2, 2]
    left, top, width, height = cv2.boundingRect(np.maximum(outline, 0).astype(np.int32))
    to_patch = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ to_mosaic @ to_ground @ pose.rotation @ to_ray

    # The middle of a photo outweighs the edges of its neighbours, where tall things lean.
    weight = np.outer(np.hanning(size[1] + 8)[4:-4], np.hanning(size[0] + 8)[4:-4]).astype(np.float32) ** 0.5
    warped = warp(np.dstack([picture, weight]), to_patch, (width, height))
    inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [np.rint(outline - (left, top)).astype(np.int32)], (1,))
    sharpened = np.where(warped[..., -1] > 0.02, warped[..., -1], 0) ** 16 * inside
    warped[..., -1] = 1
    return left, top, warped * sharpened[..., None]
