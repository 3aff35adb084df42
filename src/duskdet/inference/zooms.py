"""Which zooms are worth trying on a frame, and which of them the detections speak for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from duskdet.spec import ModelSpec
from duskdet.types import Array, Detections, Size

_TOLERANCE = 1.3
"""A model copes with frames whose side is within this factor of those that it was trained on."""
_MAX_ENLARGEMENT, _MAX_REDUCTION = 6.5, 13
"""Beyond these an image is a cutting or a mosaic, not a camera's frame. 13 times 640x480 is 52 megapixels."""
_MAX_INFRARED_ENLARGEMENT = 3
_INFRARED_DECIDES_FROM = 3.5
"""Visible pixels along one infrared pixel."""
_USUAL_SIDES = (320, 720)
"""Taken for the training frames of a model that does not record them."""
_BLIND_ZOOMS = (1 / 8, 1 / 6, 1 / 4, 1 / 3, 1 / 2)
_MIN_BLIND_SIDE, _MAX_BLIND_SIDE = 400, 7200

_KEPT_PER_HALVING, _MIN_KEPT = 0.8, 0.45
"""The share of a finer zoom's evidence that a zoom must keep. Halving the right zoom keeps 0.5 to 0.65, and halving
one that is twice too fine keeps about all of it."""
_NEXT_TO_NOTHING, _CLEARLY_MORE = 0.15, 1.1
_FAVOUR_ENLARGING, _FAVOUR_OWN = 1.25, 1.12
"""Factors on the evidence of a zoom above 1, and on that of the own scale of a model that is `blind`."""
_HEAD_START_SAME_VIEW, _HEAD_START_OWN = 0.2, 1.0
"""Evidence that is granted beforehand, and decides where there is little. A usual detection gives 0.13."""
_MIN_EVIDENCE_TO_LEAVE = 1.5


def side_of(size: Size) -> float:
    """Of a square with as many pixels."""
    return math.sqrt(size[0] * size[1])


def side_range(sizes: Iterable[Size]) -> tuple[int, int, int]:
    """For `ModelSpec.frame_sides`."""
    sides = sorted(round(side_of(size)) for size in sizes)
    return sides[0], sides[len(sides) // 2], sides[-1]


def is_familiar(size: Size, spec: ModelSpec) -> bool:
    """Whether the model was trained on frames of about this size."""
    if spec.frame_sides is None:
        return False
    smallest, _, largest = spec.frame_sides
    return smallest / _TOLERANCE <= side_of(size) <= largest * _TOLERANCE


def strength(found: Detections, spec: ModelSpec) -> Array:
    """How much each detection counts as evidence: 0 at the model's threshold, and 1 at a score of 1."""
    return (np.maximum(found.score - spec.min_score, 0) / max(1 - spec.min_score, 0.01)) ** 2


@dataclass(frozen=True)
class Frame:
    """All that decides which zooms are tried."""

    size: Size
    infrared_size: Size | None = None
    """If there are both cameras."""
    infrared_pixel: float = 1
    """The side of an infrared pixel, in visible ones."""

    @classmethod
    def of(cls, size: Size, infrared_size: Size | None, infrared_to_visible: Array | None) -> Self:
        if infrared_size is None:
            return cls(size)
        pixel = side_of(size) / side_of(infrared_size)
        if infrared_to_visible is not None:
            measured = math.sqrt(abs(np.linalg.det(infrared_to_visible[:2, :2] / infrared_to_visible[2, 2])))
            # In steps, so that the registrations of one rig give one frame.
            pixel *= 2 ** (round(4 * math.log2(max(measured / pixel, 1e-3))) / 4)
        return cls(size, infrared_size, pixel)


@dataclass(frozen=True)
class Zooms:
    values: tuple[float, ...] = (1.0,)
    """From coarse to fine."""
    blind: bool = False
    """The size of the model's training frames is unknown, so it takes more to move it from its own scale."""
    familiar: bool = False
    """The frames have the size of the training frames, so the model's own scale stands unless much is found."""

    @property
    def rounded(self) -> tuple[int, ...]:
        """Equal for frames of similar sizes."""
        return tuple(round(2 * math.log2(zoom)) for zoom in self.values)

    def best(self, evidence: Array) -> int:
        """The index of the coarsest zoom that keeps enough. Without evidence the finest, which misses least."""
        zooms, evidence = np.array(self.values), evidence.astype(float)
        if self.familiar and evidence.max() < _MIN_EVIDENCE_TO_LEAVE:
            return 0
        if self._is_wide_scene(evidence):
            return len(zooms) - 1
        if self.blind:
            own = self.values.index(1)
            evidence[own] = evidence[own] * _FAVOUR_OWN + _HEAD_START_OWN
        elif not self.familiar:
            same_view = -1 if zooms[0] >= 1 else 0
            if same_view:
                evidence[zooms > 1] *= _FAVOUR_ENLARGING
            # Only as far as something was found there, so that a few small objects are not outvoted.
            evidence[same_view] += min(evidence[same_view], _HEAD_START_SAME_VIEW)
        for index, zoom in enumerate(zooms):
            shares = np.maximum(_KEPT_PER_HALVING ** np.log2(zooms[index:] / zoom), _MIN_KEPT)
            if evidence[index] > 0 and (evidence[index] >= shares * evidence[index:]).all():
                return index
        return len(zooms) - 1

    def _is_wide_scene(self, evidence: Array) -> bool:
        """Whether the frame shows next to nothing when shrunk to the usual size, and most at the finest zoom."""
        if len(self.values) < 3 or self.values[-1] > 1:
            return False
        finest = evidence[-1]
        return bool(evidence[0] < _NEXT_TO_NOTHING * finest and finest > _CLEARLY_MORE * evidence[:-1].max())


def zooms_for(frame: Frame, spec: ModelSpec) -> Zooms:
    """From the zoom at which the frame is as large as a training frame to that at which its pixels are.

    A model for any camera also tries twice the first, for scenes whose objects are smaller than those it knows.
    """
    if spec.frame_sides is None:
        return _blind_zooms(frame.size, spec)
    finer = 2.0 if spec.any_camera else 1.0
    if is_familiar(frame.size, spec):
        return Zooms(tuple(sorted({1.0, finer})), familiar=True)
    usual_side = spec.frame_sides[1]
    same_view, same_pixels = usual_side / side_of(frame.size), 1.0
    if frame.infrared_size and "infrared" in spec.cameras:
        infrared_view = usual_side / (side_of(frame.infrared_size) * frame.infrared_pixel)
        infrared_alone = "visible" not in spec.cameras
        infrared_decides = infrared_alone or frame.infrared_pixel >= _INFRARED_DECIDES_FROM
        if infrared_decides and is_familiar(frame.infrared_size, spec):
            return Zooms((1 / frame.infrared_pixel,))
        if infrared_alone:
            same_view, same_pixels = infrared_view, 1 / frame.infrared_pixel
        elif same_view < 1:
            same_pixels = min(1, max(same_view, _MAX_INFRARED_ENLARGEMENT / frame.infrared_pixel))
    if not 1 / _MAX_REDUCTION <= same_view / same_pixels <= _MAX_ENLARGEMENT:
        return Zooms((same_pixels,))
    coarsest, finest = sorted((same_view, same_pixels))
    if same_view < 1:
        finest = max(finest, finer * same_view)
    steps = math.ceil(math.log2(finest / coarsest) - 0.2)
    return Zooms(tuple(map(_simplified, np.geomspace(coarsest, finest, steps + 1).tolist())))


def _simplified(zoom: float) -> float:
    """A whole factor, if one is near: resampling by it is faster and sharper."""
    whole = round(zoom) if zoom > 1 else 1 / round(1 / zoom)
    return float(whole) if abs(whole / zoom - 1) < 0.05 else zoom


def _blind_zooms(size: Size, spec: ModelSpec) -> Zooms:
    side, (smallest, largest) = side_of(size), _USUAL_SIDES
    # Enlarging multiplies a weak model's false alarms, which pass for evidence. So the frame must be known to be small.
    cannot_hold_its_objects = max(size) < spec.longest / spec.pixel_scale
    if cannot_hold_its_objects and smallest / _MAX_ENLARGEMENT <= side < smallest:
        return Zooms((1.0, 2.0), blind=True)
    if not largest < side <= _MAX_BLIND_SIDE:
        return Zooms()
    coarser = [zoom for zoom in _BLIND_ZOOMS if zoom * side >= _MIN_BLIND_SIDE] or [1 / 2]
    return Zooms((*coarser, 1.0), blind=True)
