"""Small pictures laid side by side, with their labels and the teacher's features."""

from dataclasses import dataclass

import numpy as np

from duskdet.ops.preprocess import resize
from duskdet.types import Detections

_ACROSS, _STEP = 3, 8
"""Pictures along each side, and the pixels along one cell of features."""


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: np.ndarray
    labels: Detections
    features: np.ndarray
    """(rows, columns, components), over the whole picture."""


def mosaics(pictures, seed):
    """Of pictures of like shape, in random order. Square ones are widened, as most were squeezed to become so."""
    random = np.random.default_rng(seed)
    shuffled = [pictures[index] for index in random.permutation(len(pictures))]
    shuffled.sort(key=lambda picture: round(5 * picture.pixels.shape[1] / picture.pixels.shape[0]))
    for start in range(0, len(shuffled), _ACROSS**2):
        members = shuffled[start : start + _ACROSS**2]
        height, width = members[0].pixels.shape[:2]
        if height == width:
            height *= random.uniform(0.72, 1.05)
        yield _mosaic(members, round(height / _STEP), round(width / _STEP))


def _mosaic(members, rows, columns):
    size = np.array([columns, rows]) * _STEP
    pixels = np.zeros((_ACROSS, size[1], _ACROSS, size[0], 4), np.uint8)
    features = np.zeros((_ACROSS, rows, _ACROSS, columns, members[0].features.shape[2]), np.float16)
    labels = []
    for index, member in enumerate(members):
        row, column = divmod(index, _ACROSS)
        pixels[row, :, column] = resize(member.pixels, tuple(size))
        down, across = (
            ((np.arange(count) + 0.5) * own / count).astype(int)
            for count, own in zip((rows, columns), member.features.shape, strict=False)
        )
        features[row, :, column] = member.features[down[:, None], across]
        labels.append(member.labels.moved(size / member.pixels.shape[1::-1], size * (column, row)))
    joined = (array.reshape(_ACROSS * array.shape[1], -1, array.shape[4]) for array in (pixels, features))
    return Picture(next(joined), Detections.concatenate(labels), next(joined))
