"""A small picture of each find from each camera. They are kept in the survey's folder, and made only once."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from duskdet.cameras import pairs
from duskdet.errors import InputError
from duskdet.io import files, images
from duskdet.machine import ordered_map
from duskdet.ops.preprocess import warp
from duskdet.progress import counted
from duskdet.surveying.state import Box, Find, Photo
from duskdet.types import CAMERAS, Array, Camera

FOLDER = "crops"
SIDE = 160
Crops = dict[int, dict[Camera, str]]
"""For each find's id, its pictures' paths relative to the survey's folder."""
_CONTEXT = 3
_MIN_SHARE = 0.08
"""Of the photo's width."""
_MARK_COLOUR = (255, 210, 0)


def make_crops(folder: Path, finds: Sequence[Find], photos: Sequence[Photo]) -> Crops:
    """Of each find's best sighting. A photo that can no longer be read gives none."""
    crops: Crops = {find.id: {} for find in finds}
    missing: dict[tuple[int, Camera], list[tuple[Box, Box, Path]]] = defaultdict(list)
    for find in finds:
        sighting = find.sightings[0]
        photo = photos[sighting.photo]
        window = _window(sighting.box, photo)
        for camera in CAMERAS:
            box, view = photo.box_in(camera, sighting.box), photo.box_in(camera, window)
            if box and view:
                name = "_".join([str(sighting.photo), *(f"{value:.0f}" for value in sighting.box), camera])
                crops[find.id][camera] = f"{FOLDER}/{name}.jpg"
                if not (path := folder / crops[find.id][camera]).exists():
                    missing[sighting.photo, camera].append((box, view, path))

    def write(source: tuple[int, Camera]) -> None:
        index, camera = source
        try:
            pair = pairs.read_pair(photos[index].file_of(camera))
        except InputError:
            return
        for box, view, path in missing[source]:
            if (picture := _crop(getattr(pair, camera), box, view)) is not None:
                files.write(path, images.encode(picture, quality=80), durable=False)

    for _ in counted(ordered_map(write, list(missing)), len(missing), "Cropping"):
        pass
    return {
        find: {camera: name for camera, name in names.items() if (folder / name).exists()}
        for find, names in crops.items()
    }


def _window(box: Box, photo: Photo) -> Box:
    """A square around the box, which stays inside the photo if the box does."""
    corners = np.reshape(box, (2, 2))
    longer_side = np.ptp(corners, axis=0).max()
    side = max(_CONTEXT * longer_side, _MIN_SHARE * photo.size[0])
    half = max(min(side, *photo.size), longer_side) / 2
    lowest, highest = np.minimum(corners[0], 0), np.maximum(corners[1], photo.size)
    x, y = np.clip(corners.mean(0), lowest + half, highest - half).tolist()
    return x - half, y - half, x + half, y + half


def _crop(pixels: Array, box: Box, view: Box) -> Array | None:
    """RGB, with the box marked. None if this camera does not see it."""
    left, top, right, bottom = np.maximum(np.rint(view), 0).astype(int)
    part = pixels[top:bottom, left:right]
    if not part.size:
        return None
    if part.ndim == 2:
        # Stretched for this crop alone, so that a faint object shows.
        known = part[np.isfinite(part)] if np.isfinite(part).any() else np.zeros(1)
        low, high = np.quantile(known, [0.01, 1.0])
        grey = np.nan_to_num(np.clip((part - low) / max(high - low, 1e-9), 0, 1))
        part = cv2.cvtColor((255 * grey).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    zoom = SIDE / max(view[2] - view[0], view[3] - view[1])
    to_crop = np.array([[zoom, 0, zoom * (left - view[0])], [0, zoom, zoom * (top - view[1])], [0, 0, 1]])
    picture = warp(np.ascontiguousarray(part), to_crop, (SIDE, SIDE))
    corners = np.rint((np.reshape(box, (2, 2)) - view[:2]) * zoom + [[-5], [5]]).astype(int).tolist()
    return cv2.rectangle(picture, corners[0], corners[1], _MARK_COLOUR, 2)
