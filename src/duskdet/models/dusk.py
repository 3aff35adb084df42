"""dusk: a small network of dense 3x3 convolutions that marks the centres of objects on a heat map.

Dense convolutions keep a processor's matrix units busy where depthwise ones wait for memory. Nothing wide runs at
high resolution: the head works at stride 8 and writes each cell out as 2x2 cells of stride 4.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from duskdet.models.blocks import Conv, Network, Output, cell_centres, corners_around, linear_conv, tokens, up
from duskdet.spec import Dusk, ModelSpec

STRIDE = 4
UNIT_PX = 20.0
"""The side of the box that an output of 0 stands for."""


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> Conv:
    return Conv(inputs, outputs, kernel, stride, activation=nn.ReLU)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width), linear_conv(width, width, 3)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.second(self.first(x))).relu_()


class DuskNetwork(Network):
    def __init__(self, spec: ModelSpec, shape: Dusk) -> None:
        super().__init__(spec)
        widths = shape.widths
        self.stem = nn.Sequential(
            _conv(4, widths[0], 6, 4), _conv(widths[0], widths[0]), *(Block(widths[0]) for _ in range(shape.depths[0]))
        )
        self.stages = nn.ModuleList(
            nn.Sequential(_conv(before, width, stride=2), *(Block(width) for _ in range(depth)))
            for (before, width), depth in zip(pairwise(widths), shape.depths[1:], strict=True)
        )
        self.laterals = nn.ModuleList(_conv(deep, shallow, 1) for deep, shallow in pairwise(widths[:0:-1]))
        self.head = nn.Sequential(_conv(widths[1], widths[1]), _conv(widths[1], widths[1]))
        # Centre and two log sides; oriented boxes have centre, log size, and two angle codes of two numbers each.
        self.box_channels = 7 if spec.shape == "oriented" else 4
        start = torch.tensor([0.0] * self.box_channels + [-4.0] * len(spec.classes))
        self.output = Output(widths[1], start.repeat_interleave(4))
        self.output.weight.data *= 0.2

    def fused(self, images: Tensor) -> Tensor:
        return self.stem(images)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.stem(images)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        x = features.pop()
        for lateral in self.laterals:
            x = features.pop() + up(lateral(x))
        return [F.pixel_shuffle(self.output(self.head(x)), 2)]

    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        codes, logits = maps[0].float().split([self.box_channels, len(self.spec.classes)], 1)
        # Only local peaks keep their score. They are found on the logits, where high scores do not tie.
        peaks = logits >= F.max_pool2d(logits, 3, 1, 1)
        return self.boxes(tokens(codes), cell_centres(codes) * STRIDE), tokens(logits.sigmoid() * peaks)

    def boxes(self, codes: Tensor, points: Tensor) -> Tensor:
        """What the codes (..., box_channels) at these image points stand for."""
        if self.spec.shape == "points":
            centres = points + codes[..., :2] * STRIDE
            return corners_around(centres, torch.full_like(centres, 2 * self.spec.point_radius * self.spec.pixel_scale))
        if self.spec.shape == "boxes":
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
    """The inverse of `DuskNetwork.boxes`. Every way of writing one box gives the same codes, and none jumps."""
    width, height, angle = xywhr[:, 2:].split(1, -1)
    size, elongation = (width * height).sqrt(), (width / height).log() / 2
    turns = [
        elongation * torch.cos(2 * angle),
        elongation * torch.sin(2 * angle),
        torch.cos(4 * angle),
        torch.sin(4 * angle),
    ]
    return torch.cat([(xywhr[:, :2] - points) / (size * 0.125 + STRIDE), size.log() - math.log(UNIT_PX), *turns], -1)
