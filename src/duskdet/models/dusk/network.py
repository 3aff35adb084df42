"""dusk: a small network of dense 3x3 convolutions that marks the centres of objects on a heat map.

Dense convolutions keep a processor's matrix units busy where depthwise ones wait for memory. Nothing wide runs at
high resolution: the head works at stride 8 and writes each cell out as 2x2 cells of stride 4.
"""

import math
from itertools import pairwise, product

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from duskdet.cameras.class_names import most_alike
from duskdet.models.blocks import Conv, Output, cell_centres, linear_conv, tokens, up
from duskdet.models.dusk.box_codes import STRIDE, box_channels, decode_boxes
from duskdet.models.dusk.loss import dusk_loss
from duskdet.models.dusk.presets import DuskConfig
from duskdet.models.network import LossOptions, Network
from duskdet.models.targets import Targets
from duskdet.models.user_parts import UserBackbone, UserFusion, UserParts
from duskdet.spec import ModelSpec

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
    """`forward` gives one map (B, box channels + classes, H / 4, W / 4)."""

    def __init__(self, spec: ModelSpec, config: DuskConfig, parts: UserParts) -> None:
        super().__init__(spec)
        widths = config.widths
        self.fusion = None if parts.fusion is None else UserFusion(parts.fusion)
        inputs = 4 if self.fusion is None else self.fusion.width
        self.backbone = None
        if parts.backbone is None:
            self.stem = nn.Sequential(
                _conv(inputs, widths[0], 6, 4),
                _passing(widths[0], widths[0]),
                *(Block(widths[0]) for _ in range(config.depths[0])),
            )
            self.stages = nn.ModuleList(
                nn.Sequential(_passing(before, width, stride=2), *(Block(width) for _ in range(depth)))
                for (before, width), depth in zip(pairwise(widths), config.depths[1:], strict=True)
            )
            if self.fusion is None:
                self.stem[0].get_parameter("conv.weight").data = _stem_start(widths[0])
        else:
            self.backbone = UserBackbone(parts.backbone, inputs, {8: widths[1], 16: widths[2], 32: widths[3]})
        self.laterals = nn.ModuleList([_conv(widths[3], widths[2], 1), _conv(widths[2], widths[1], 1)])
        self.head = nn.Sequential(_passing(widths[1], widths[1]), _passing(widths[1], widths[1]))
        biases = torch.tensor([0.0] * box_channels(spec) + [-4.0] * len(spec.classes))
        self.output = Output(widths[1], biases.repeat_interleave(4))
        self.output.weight.data *= 0.2

    @torch.no_grad()
    def take_outputs(self, trained: Network) -> None:
        """Copy the rows of the output layer that mean the same in both: the box's, and those of like classes."""
        if not isinstance(trained, DuskNetwork) or trained.output.in_channels != self.output.in_channels:
            return
        own_box, other_box = box_channels(self.spec), box_channels(trained.spec)
        rows = {row: row for row in range(own_box) if self.spec.box_type == trained.spec.box_type}
        for row, name in enumerate(self.spec.classes, own_box):
            if (alike := most_alike(name, trained.spec.classes)) is not None:
                rows[row] = other_box + alike
        for own, other in zip(self.output.parameters(), trained.output.parameters(), strict=True):
            own.unflatten(0, (-1, 4))[list(rows)] = other.unflatten(0, (-1, 4))[list(rows.values())]

    def fused(self, images: Tensor) -> Tensor:
        if self.fusion is not None:
            return self.fusion(images)
        return self.stem(images) if self.backbone is None else self.backbone(images)[0]

    def _features(self, images: Tensor) -> list[Tensor]:
        """At strides 8, 16 and 32."""
        x = images if self.fusion is None else self.fusion(images)
        if self.backbone is not None:
            return self.backbone(x)
        features = [self.stem(x)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self._features(images)
        x = features.pop()
        for lateral in self.laterals:
            x = features.pop() + up(lateral(x))
        return [F.pixel_shuffle(self.output(self.head(x)), 2)]

    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        codes, logits = maps[0].float().split([box_channels(self.spec), len(self.spec.classes)], 1)
        # Peaks are found on the logits, where scores do not tie.
        weight = torch.where(logits >= F.max_pool2d(logits, 3, 1, 1), 1.0, (logits > SLOPE_LOGIT) * SLOPE_WEIGHT)
        boxes = decode_boxes(self.spec, tokens(codes), cell_centres(codes) * STRIDE)
        return boxes, tokens(logits.sigmoid() * weight)

    def loss(self, maps: list[Tensor], targets: Targets, options: LossOptions) -> Tensor:
        return dusk_loss(self.spec, maps[0], targets)
