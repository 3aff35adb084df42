"""Pixel scale, pyramid and crop size, derived from the sizes of the labelled objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from duskdet.ops.preprocess import PYRAMID_STEP, scale_for
from duskdet.spec import STRIDE, BoxType, Dusk, Esm, ModelSpec
from duskdet.types import Array, Record

_SCALES = np.array([1 / 16, 1 / 8, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 1, 3 / 2, 2])
_SMALL_PX, _USUAL_PX = 8, 19
"""In network pixels, the least size of the small objects (10th percentile) and of the usual ones."""
_MIN_CROP = 128
"""In smaller crops the deep layers see mostly padding, and then fail on whole images."""
_LONGEST_PX = 240
"""The longest object that a single pyramid level is asked to find."""


@dataclass(frozen=True)
class Crops:
    side: int
    batch_size: int


def _sides(records: Sequence[Record], spec: ModelSpec) -> Array:
    """Of every object, in the network pixels of `spec`."""
    return np.concatenate([record.labels.sides * scale_for(spec, record.size, record.ground_m) for record in records])


def with_geometry(spec: ModelSpec, records: Sequence[Record], pixel_scale: float | None) -> ModelSpec:
    """The coarsest scale at which the objects stay findable: cost falls with its square."""
    if not spec.fit:
        size = np.sqrt(_sides(records, spec.replace(pixel_scale=1)).prod(1))
        small, usual = np.quantile(size, [0.1, 0.5])
        wanted = max(_SMALL_PX / small, _USUAL_PX / usual)
        # ESM-YOLO works at full resolution inside, so it needs, and can afford, fewer pixels.
        wanted *= 2 / 3 if isinstance(spec.architecture, Esm) else 1
        spec = spec.replace(pixel_scale=pixel_scale or float(_SCALES[np.abs(np.log(_SCALES / wanted)).argmin()]))
    longest = float(np.quantile(_sides(records, spec).max(1), 0.99))
    levels = 1
    while not spec.fit and longest / PYRAMID_STEP ** (levels - 1) > _LONGEST_PX and levels < 4:
        levels += 1
    return spec.replace(pyramid=levels, longest=round(min(longest, 4096) if levels == 1 else _LONGEST_PX / 2))


def crops_for(spec: ModelSpec) -> Crops:
    """Crops that nearly hold the longest objects, and a batch of about the same work whatever their size."""
    side = int(np.clip(np.ceil(spec.longest / 1.5 / STRIDE), _MIN_CROP // STRIDE, 8)) * STRIDE
    if isinstance(spec.architecture, Dusk):
        return Crops(side, max(8, round(512**2 / side**2)))
    return Crops(side, 6) if isinstance(spec.architecture, Esm) else Crops(side + STRIDE, 8)


def seen_from_above(records: Sequence[Record], shape: BoxType) -> bool:
    """Whether turned crops are as likely as upright ones.

    Oriented boxes and points are drawn on views from above. So are boxes that lie as often as they stand, and whose
    size does not grow towards the bottom of the frame as it does in perspective.
    """
    if shape != "boxes":
        return True
    sides = np.concatenate([record.labels.sides for record in records])
    class_id = np.concatenate([record.labels.class_id for record in records])
    bottoms = np.concatenate([record.labels.xyxy[:, 3] / record.size[1] for record in records])
    slant, size = np.log(sides[:, 0] / sides[:, 1]), np.log(sides.prod(1))
    if len(sides) < 50 or slant.std() < 0.2 or not bottoms.std() or not size.std():
        return False
    common = [slant[class_id == index] for index in np.flatnonzero(np.bincount(class_id) >= 20)]
    return (
        all(abs(own.mean()) < 0.3 * own.std() for own in common or [slant])
        and abs(np.corrcoef(bottoms, size)[0, 1]) < 0.2
    )
