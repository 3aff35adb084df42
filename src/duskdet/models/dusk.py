"""dusk: a small network of dense 3x3 convolutions that marks the centres of objects on a heat map.

Dense convolutions keep a processor's matrix units busy where depthwise ones wait for memory. Nothing wide runs at
high resolution: the head works at stride 8 and writes each cell out as 2x2 cells of stride 4.
"""

import math
from itertools import pairwise, product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from duskdet.models.blocks import Conv, Network, Output, cell_centres, corners_around, linear_conv, tokens, up
from duskdet.spec import Dusk, ModelSpec

STRIDE = 4
UNIT_PX = 20.0
"""The side of the box that an output of 0 stands for."""
SLOPE_LOGIT, SLOPE_WEIGHT = -2.2, 0.85
"""Neighbouring objects may share one hill on the heat map, so cells beside a peak count too, at this weight. They must
score above 0.1, or the background would swamp the suppression."""


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> Conv:
    return Conv(inputs, outputs, kernel, stride, activation=nn.ReLU)


def _passing(inputs: int, outputs: int, stride: int = 1) -> Conv:
    """A 3x3 layer that starts by mostly passing its input on, which shortens the first phase of training."""
    layer = _conv(inputs, outputs, stride=stride)
    layer.conv.weight.data.lerp_(nn.init.dirac_(torch.empty_like(layer.conv.weight)), 0.5)
    return layer


def _stem_start(width: int) -> Tensor:
    """Cosine patterns of brightness and heat, lowest frequencies first, and plain colour differences.

    They are nearly uncorrelated on natural images, where random filters would all measure the mean brightness.
    """
    waves = torch.cos(torch.arange(6.0)[:, None] * (torch.arange(6.0) + 0.5) * math.pi / 6)
    order = sorted(product(range(6), repeat=2), key=lambda pair: math.hypot(*pair))
    grey, heat, red, blue = torch.tensor([[1.0, 1, 1, 0], [0, 0, 0, 1], [1, -1, 0, 0], [-0.5, -0.5, 1, 0]])
    kinds = [(colour, (0, 0)) for colour in (red, blue)] + [(camera, pair) for pair in order for camera in (grey, heat)]
    filters = torch.stack([colour[:, None, None] * waves[y][:, None] * waves[x] for colour, (y, x) in kinds])
    # Each pattern comes with its negative, so that the ReLU loses nothing.
    signed = torch.stack([filters, -filters], 1).flatten(0, 1)
    return F.normalize(signed[torch.arange(width) % len(signed)].flatten(1)).view(width, 4, 6, 6)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width), linear_conv(width, width, 3)
        nn.init.constant_(self.second.get_parameter("norm.weight"), 0.3)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.second(self.first(x))).relu_()


class DuskNetwork(Network):
    def __init__(self, spec: ModelSpec, shape: Dusk) -> None:
        super().__init__(spec)
        widths = shape.widths
        self.stem = nn.Sequential(
            _conv(4, widths[0], 6, 4),
            _passing(widths[0], widths[0]),
            *(Block(widths[0]) for _ in range(shape.depths[0])),
        )
        self.stages = nn.ModuleList(
            nn.Sequential(_passing(before, width, stride=2), *(Block(width) for _ in range(depth)))
            for (before, width), depth in zip(pairwise(widths), shape.depths[1:], strict=True)
        )
        self.laterals = nn.ModuleList(_conv(deep, shallow, 1) for deep, shallow in pairwise(widths[:0:-1]))
        self.head = nn.Sequential(_passing(widths[1], widths[1]), _passing(widths[1], widths[1]))
        # Centre and two log sides; oriented boxes have centre, log size, and two angle codes of two numbers each.
        self.box_channels = 7 if spec.box_type == "oriented" else 4
        start = torch.tensor([0.0] * self.box_channels + [-4.0] * len(spec.classes))
        self.output = Output(widths[1], start.repeat_interleave(4))
        self.output.weight.data *= 0.2
        self.stem[0].get_parameter("conv.weight").data = _stem_start(widths[0])

    @torch.no_grad()
    def take_outputs(self, trained: "DuskNetwork") -> None:
        """Copy the rows of the output layer that mean the same in both: the box's, and those of shared classes."""
        known = {name: row for row, name in enumerate(trained._output_names())}
        for row, name in enumerate(self._output_names()):
            if name in known:
                for own, other in zip(self.output.parameters(), trained.output.parameters(), strict=True):
                    own.unflatten(0, (-1, 4))[row] = other.unflatten(0, (-1, 4))[known[name]]

    def _output_names(self) -> list[tuple[str, int] | str]:
        box = [(self.spec.box_type, index) for index in range(self.box_channels)]
        return [*box, *(name.casefold() for name in self.spec.classes)]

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
        # Peaks are found on the logits, where scores do not tie.
        weight = torch.where(logits >= F.max_pool2d(logits, 3, 1, 1), 1.0, (logits > SLOPE_LOGIT) * SLOPE_WEIGHT)
        return self.boxes(tokens(codes), cell_centres(codes) * STRIDE), tokens(logits.sigmoid() * weight)

    def boxes(self, codes: Tensor, points: Tensor) -> Tensor:
        """What the codes (..., box_channels) at these image points stand for."""
        if self.spec.box_type == "points":
            centres = points + codes[..., :2] * STRIDE
            return corners_around(centres, torch.full_like(centres, 2 * self.spec.point_radius * self.spec.pixel_scale))
        if self.spec.box_type == "boxes":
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
