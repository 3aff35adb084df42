"""Pixel scale, pyramid and crop size, derived from the sizes of the labelled objects."""

from collections.abc import Sequence

import numpy as np

from duskdet.models.families import family_of
from duskdet.models.family import Crops
from duskdet.ops.preprocess import PYRAMID_STEP, scale_for
from duskdet.spec import STRIDE, ModelSpec
from duskdet.types import Array, Record

_SCALES = np.array([1 / 16, 1 / 8, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 1, 3 / 2, 2])
_SMALL_PX, _USUAL_PX = 8, 19
"""In network pixels, the least size of the small objects (10th percentile) and of the usual ones."""
_MIN_CROP = 128
"""In smaller crops the deep layers see mostly padding, and then fail on whole images."""
_LONGEST_PX = 240
"""The longest object that a single pyramid level is asked to find."""
_MAX_CROP, _MAX_LEVELS = 256, 4


def object_sides(records: Sequence[Record], spec: ModelSpec) -> Array:
    """(N, 2) of every object, in the network pixels of `spec`."""
    return np.concatenate([record.labels.sides * scale_for(spec, record.size, record.ground_m) for record in records])


def coarsest_scale(spec: ModelSpec, records: Sequence[Record]) -> float:
    """The coarsest scale at which the objects stay findable: cost falls with its square."""
    sizes = np.sqrt(object_sides(records, spec.replace(pixel_scale=1, fit=None)).prod(1))
    small, usual = np.quantile(sizes, [0.1, 0.5])
    wanted = max(_SMALL_PX / small, _USUAL_PX / usual) * family_of(spec).relative_scale
    return float(_SCALES[np.abs(np.log(_SCALES / wanted)).argmin()])


def with_pyramid(spec: ModelSpec, records: Sequence[Record]) -> ModelSpec:
    """As many levels as the longest objects need at the spec's scale."""
    longest = float(np.quantile(object_sides(records, spec).max(1), 0.99))
    levels = 1
    while not spec.fit and longest / PYRAMID_STEP ** (levels - 1) > _LONGEST_PX and levels < _MAX_LEVELS:
        levels += 1
    per_level = min(longest, 4096) if levels == 1 else _LONGEST_PX / 2
    return spec.replace(pyramid=levels, longest=max(round(per_level), 1))


def crops_for(spec: ModelSpec) -> Crops:
    """Crops that nearly hold the longest objects."""
    side = int(np.ceil(spec.longest / 1.5 / STRIDE)) * STRIDE
    return family_of(spec).crops(min(max(side, _MIN_CROP), _MAX_CROP))
