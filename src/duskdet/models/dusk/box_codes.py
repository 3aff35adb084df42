"""How the numbers that dusk gives for each cell stand for a box, an oriented box or a point."""

import math

import torch
from torch import Tensor

from duskdet.models.blocks import corners_around
from duskdet.spec import ModelSpec

STRIDE = 4
UNIT_PX = 20.0
"""The side of the box that an output of 0 stands for."""


def box_channels(spec: ModelSpec) -> int:
    """Centre and two log sides. Oriented boxes have centre, log size, and two angle codes of two numbers each."""
    return 7 if spec.box_type == "oriented" else 4


def decode_boxes(spec: ModelSpec, codes: Tensor, points: Tensor) -> Tensor:
    """What the codes (..., box_channels) at these image points stand for."""
    if spec.box_type == "points":
        centres = points + codes[..., :2] * STRIDE
        return corners_around(centres, torch.full_like(centres, 2 * spec.point_radius * spec.pixel_scale))
    if spec.box_type == "boxes":
        sides = codes[..., 2:4].clamp(max=6).exp() * UNIT_PX
        return corners_around(points + codes[..., :2] * (sides * 0.125 + STRIDE), sides)
    size = codes[..., 2:3].clamp(max=6).exp() * UNIT_PX
    a, b, cos4, sin4 = codes[..., 3:].split(1, -1)
    # A long box takes its angle from its elongation, a squarish one from the code that repeats every 90 degrees.
    angle = torch.atan2(sin4 + 32 * a * b, cos4 + 16 * (a * a - b * b) + 1e-6) / 4
    elongation = (a * torch.cos(2 * angle) + b * torch.sin(2 * angle)).clamp(-3, 3).exp()
    centres = points + codes[..., :2] * (size * 0.125 + STRIDE)
    return torch.cat([centres, size * elongation, size / elongation, angle], -1)


def oriented_codes(xywhr: Tensor, points: Tensor) -> Tensor:
    """The inverse of `decode_boxes`. Every way of writing one box gives the same codes, and none jumps."""
    width, height, angle = xywhr[:, 2:].split(1, -1)
    size, elongation = (width * height).sqrt(), (width / height).log() / 2
    turns = [
        elongation * torch.cos(2 * angle),
        elongation * torch.sin(2 * angle),
        torch.cos(4 * angle),
        torch.sin(4 * angle),
    ]
    return torch.cat([(xywhr[:, :2] - points) / (size * 0.125 + STRIDE), size.log() - math.log(UNIT_PX), *turns], -1)
