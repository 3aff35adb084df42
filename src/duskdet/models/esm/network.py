"""The layer table of ESM-YOLO+. With BEF in place of MEAF it is ESM-YOLO."""

import math

import torch
from torch import Tensor, nn

from duskdet.models.blocks import Conv, Output, cell_centres, up
from duskdet.models.esm import fusion
from duskdet.models.esm.anchors import PER_LEVEL, anchors_of, boxes_of, slots_of
from duskdet.models.esm.blocks import CBCSP, IASPP, SPP
from duskdet.models.esm.loss import esm_loss
from duskdet.models.esm.presets import EsmConfig
from duskdet.models.esm.reconstruction import SRBranch
from duskdet.models.network import LossOptions, Network
from duskdet.models.targets import Targets
from duskdet.models.user_parts import UserBackbone, UserFusion, UserParts
from duskdet.spec import ModelSpec

_WIDTHS = {4: 128, 8: 256, 16: 512}
"""Channels by stride."""


def _output(stride: int, classes: int) -> Output:
    """The biases start at YOLOv5's priors: 8 objects in an image of 640 px."""
    objectness = math.log(8 / (640 / stride) ** 2)
    each_class = math.log(0.6 / (classes - 0.99))
    return Output(_WIDTHS[stride], torch.tensor([0, 0, 0, 0, objectness] + [each_class] * classes).repeat(PER_LEVEL))


class ESMYOLO(Network):
    """`forward` gives a map (B, 3 anchors x (5 + classes), h, w) for each level, then the two taps of the SR branch.

    The taps are layer 4, (B, 128, H / 4, W / 4), and layer 8, (B, 512, H / 16, W / 16).
    """

    anchors: Tensor

    def __init__(self, spec: ModelSpec, config: EsmConfig, parts: UserParts) -> None:
        super().__init__(spec)
        self.strides, self.reconstruction = config.strides, config.reconstruction
        self.register_buffer("anchors", anchors_of(config), persistent=False)
        self.fusion = fusion.fusion(config.fusion) if parts.fusion is None else UserFusion(parts.fusion)  # layer 0
        inputs = self.fusion.width if isinstance(self.fusion, UserFusion) else fusion.WIDTH
        self.backbone = None
        if parts.backbone is None:
            self.to_4 = nn.Sequential(  # layers 1 to 4
                Conv(inputs, 64, 3, 2),
                CBCSP(64, 64, config.outer_depth, shortcut=True),
                Conv(64, 128, 3, 2),
                CBCSP(128, 128, 3, shortcut=True),
            )
            self.to_8 = nn.Sequential(Conv(128, 256, 3, 2), CBCSP(256, 256, 3, shortcut=True))  # 5, 6
            self.to_16 = nn.Sequential(  # 7, 8
                Conv(256, 512, 3, 2), IASPP(config.pooling_width) if config.pooling == "iaspp" else SPP()
            )
        else:
            self.backbone = UserBackbone(parts.backbone, inputs, _WIDTHS)
        self.top_16 = nn.Sequential(CBCSP(512, 512, 1, shortcut=False), Conv(512, 256))  # 9, 10
        self.top_8 = nn.Sequential(CBCSP(512, 256, 1, shortcut=False), Conv(256, 128))  # 11, 12
        self.top_4 = CBCSP(256, 128, config.outer_depth, shortcut=False)  # 13
        coarser = [_WIDTHS[stride] for stride in self.strides[1:]]
        self.downs = nn.ModuleList(Conv(width // 2, width // 2, 3, 2) for width in coarser)
        self.bottom_up = nn.ModuleList(CBCSP(width, width, 1, shortcut=False) for width in coarser)
        self.outputs = nn.ModuleList(_output(stride, len(spec.classes)) for stride in self.strides)  # 14

    def fused(self, images: Tensor) -> Tensor:
        return self.fusion(images)

    def _features(self, fused: Tensor) -> list[Tensor]:
        if self.backbone is not None:
            return self.backbone(fused)
        low = self.to_4(fused)
        middle = self.to_8(low)
        return [low, middle, self.to_16(middle)]

    def forward(self, images: Tensor) -> list[Tensor]:
        low, middle, high = self._features(self.fusion(images))
        top_16 = self.top_16(high)
        top_8 = self.top_8(torch.cat([up(top_16), middle], 1))
        levels = [self.top_4(torch.cat([up(top_8), low], 1))]
        for down, merge, lateral in zip(self.downs, self.bottom_up, (top_8, top_16), strict=False):
            levels.append(merge(torch.cat([down(levels[-1]), lateral], 1)))
        return [*(output(x) for output, x in zip(self.outputs, levels, strict=True)), low, high]

    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        boxes, scores = [], []
        for index, stride in enumerate(self.strides):
            slots = slots_of(maps[index], len(self.spec.classes)).sigmoid()
            boxes.append(boxes_of(slots, cell_centres(maps[index])[:, None], self.anchors[index], stride).flatten(1, 2))
            scores.append((slots[..., 4:5] * slots[..., 5:]).flatten(1, 2))
        return torch.cat(boxes, 1), torch.cat(scores, 1)

    def loss(self, maps: list[Tensor], targets: Targets, options: LossOptions) -> Tensor:
        side = maps[0].shape[2] * self.strides[0]
        # The published gains are for images loaded at twice the network's size, so the fast recipe assumes that.
        loaded_side = side * (options.zoom if options.published else 2)
        return esm_loss(maps[: len(self.strides)], self.strides, self.anchors, targets, loaded_side)

    def training_branch(self, options: LossOptions) -> nn.Module | None:
        if self.reconstruction == "light":
            return SRBranch.light()
        if self.reconstruction == "full":
            return SRBranch.full(finer_source=options.zoom > 1)
        return None

    def take_task(self, fresh: Network) -> None:
        super().take_task(fresh)
        self.anchors = fresh.get_buffer("anchors")
