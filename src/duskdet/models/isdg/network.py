"""ISDG-Net's layer table."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from duskdet.models.blocks import Conv, channels
from duskdet.models.isdg import head
from duskdet.models.isdg.dysparse import DySparse
from duskdet.models.isdg.ibc import IBCStage
from duskdet.models.isdg.loss import isdg_loss
from duskdet.models.isdg.presets import IsdgConfig
from duskdet.models.isdg.yolov13 import A2C2f, DSC3k2, Neck, ds_conv
from duskdet.models.network import LossOptions, Network
from duskdet.models.targets import Targets
from duskdet.models.user_parts import UserBackbone, UserFusion, UserParts
from duskdet.spec import ModelSpec

_STREAM_WIDTHS = {8: 128, 16: 128, 32: 256}


class Stream(nn.Module):
    """One camera's backbone: (B, inputs, H, W) to 128, 128 and 256 channels at strides 8, 16 and 32."""

    def __init__(self, inputs: int, config: IsdgConfig) -> None:
        super().__init__()
        self.to_8 = nn.Sequential(
            Conv(inputs, 16, 3, 2),
            Conv(16, 32, 3, 2, groups=2),
            DSC3k2(32, 64, deep=False),
            Conv(64, 64, 3, 2, groups=4),
            nn.Sequential(DySparse(64), Conv(64, 128)) if config.dysparse else DSC3k2(64, 128, deep=False),
        )
        self.to_16 = nn.Sequential(ds_conv(128, 128, 3, 2), IBCStage(128) if config.ibc else A2C2f(128, areas=4))
        self.to_32 = nn.Sequential(ds_conv(128, 256, 3, 2), IBCStage(256) if config.ibc else A2C2f(256, areas=1))

    def forward(self, x: Tensor) -> list[Tensor]:
        at_8 = self.to_8(x)
        at_16 = self.to_16(at_8)
        return [at_8, at_16, self.to_32(at_16)]


class ISDGNet(Network):
    """Two streams, joined at each stride; the YOLOv13 neck; Detect-SASD. `forward` gives one map per level.

    A user's backbone is copied for the second camera. After a user's fusion module there is only one stream.
    """

    def __init__(self, spec: ModelSpec, config: IsdgConfig, parts: UserParts) -> None:
        super().__init__(spec)

        def stream(inputs: int, backbone: nn.Module | None) -> nn.Module:
            return Stream(inputs, config) if backbone is None else UserBackbone(backbone, inputs, _STREAM_WIDTHS)

        self.fusion = None if parts.fusion is None else UserFusion(parts.fusion)
        if self.fusion is None:
            self.visible = stream(3, parts.backbone)
            self.infrared = stream(1, deepcopy(parts.backbone))
            self.reducers = nn.ModuleList(Conv(2 * width, width) for width in _STREAM_WIDTHS.values())
        else:
            self.stream = stream(self.fusion.width, parts.backbone)
        self.neck = Neck()
        self.sasd = nn.ModuleList([head.SASD(level) for level in range(3)] if config.sasd else [])
        self.heads = nn.ModuleList(head.Head(level, len(spec.classes), dense=config.sasd) for level in range(3))

    def _joined(self, images: Tensor) -> list[Tensor]:
        if self.fusion is not None:
            return self.stream(self.fusion(images))
        streams = self.visible(channels(images, 0, 3)), self.infrared(channels(images, 3, 4))
        return [reduce(torch.cat(pair, 1)) for reduce, *pair in zip(self.reducers, *streams, strict=True)]

    def fused(self, images: Tensor) -> Tensor:
        return self._joined(images)[0] if self.fusion is None else self.fusion(images)

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = self.neck(*self._joined(images))
        if self.sasd:
            levels = [fuse(levels) for fuse in self.sasd]
        return [predict(x) for predict, x in zip(self.heads, levels, strict=True)]

    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        bins, logits, points, strides = head.flatten(maps)
        return head.boxes_of(bins, points, strides), logits.sigmoid()

    def loss(self, maps: list[Tensor], targets: Targets, options: LossOptions) -> Tensor:
        # In the published loss, a box thinner than the finest stride may hold no point, and is then never learnt.
        return isdg_loss(maps, targets, min_side=0 if options.published else head.STRIDES[0] + 0.01)
