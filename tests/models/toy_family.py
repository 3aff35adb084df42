"""A fourth model family, whole in this one file. test_new_family.py adds it to the list of families."""

from typing import ClassVar

import torch
from torch import nn
from torch.nn import functional as F

from duskdet.models.blocks import Conv, Output, cell_centres, corners_around, tokens
from duskdet.models.family import Family, Preset, Width
from duskdet.models.network import Network
from duskdet.models.targets import iou_and_giou
from duskdet.spec import Frozen

STRIDE = 8


class ToyConfig(Frozen):
    width: Width = 32


class ToyNetwork(Network):
    """The cell that holds an object's centre finds it."""

    def __init__(self, spec, config):
        super().__init__(spec)
        width = config.width
        self.body = nn.Sequential(
            Conv(4, width, 4, 4), Conv(width, width, 3, 2), Conv(width, width, 3), Conv(width, width, 3)
        )
        self.output = Output(width, torch.tensor([0.0] * 4 + [-4.0] * len(spec.classes)))

    def forward(self, images):
        return [self.output(self.body(images))]

    def decode(self, maps):
        cells = tokens(maps[0]).float()
        centres = (cell_centres(maps[0]) + cells[..., :2]) * STRIDE
        return corners_around(centres, 20 * cells[..., 2:4].clamp(max=3).exp()), cells[..., 4:].sigmoid()

    def loss(self, maps, targets, options):
        cell = torch.cdist((targets.xyxy[:, :2] + targets.xyxy[:, 2:]) / 2, cell_centres(maps[0]) * STRIDE).argmin(1)
        logits = tokens(maps[0]).float()[..., 4:]
        wanted = torch.zeros_like(logits)
        wanted[targets.image, cell, targets.class_id] = 1
        _, giou = iou_and_giou(self.decode(maps)[0][targets.image, cell], targets.xyxy)
        return (F.binary_cross_entropy_with_logits(logits, wanted, reduction="sum") + 5 * (1 - giou).sum()) / len(
            logits
        )


class ToyFamily(Family):
    name = "toy"
    config_type = ToyConfig
    presets: ClassVar = {"toy-n": Preset(ToyConfig())}

    def network(self, spec, parts):
        return ToyNetwork(spec, self.config(spec))
