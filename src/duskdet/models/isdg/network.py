"""ISDG-Net's layer table."""

import torch
from torch import Tensor, nn

from duskdet.models.blocks import Conv, Network, channels
from duskdet.models.isdg import head
from duskdet.models.isdg.dysparse import DySparse
from duskdet.models.isdg.ibc import ibc_stage
from duskdet.models.isdg.yolov13 import A2C2f, DSC3k2, Neck, ds_conv
from duskdet.spec import Isdg, ModelSpec


class Stream(nn.Module):
    """One camera's backbone, giving features at strides 8, 16 and 32."""

    def __init__(self, inputs: int, switches: Isdg) -> None:
        super().__init__()
        self.to_8 = nn.Sequential(
            Conv(inputs, 16, 3, 2),
            Conv(16, 32, 3, 2, groups=2),
            DSC3k2(32, 64, deep=False),
            Conv(64, 64, 3, 2, groups=4),
            nn.Sequential(DySparse(64), Conv(64, 128)) if switches.dysparse else DSC3k2(64, 128, deep=False),
        )
        self.to_16 = nn.Sequential(ds_conv(128, 128, 3, 2), ibc_stage(128) if switches.ibc else A2C2f(128, areas=4))
        self.to_32 = nn.Sequential(ds_conv(128, 256, 3, 2), ibc_stage(256) if switches.ibc else A2C2f(256, areas=1))

    def forward(self, x: Tensor) -> list[Tensor]:
        at_8 = self.to_8(x)
        at_16 = self.to_16(at_8)
        return [at_8, at_16, self.to_32(at_16)]


class IsdgNetwork(Network):
    def __init__(self, spec: ModelSpec, switches: Isdg) -> None:
        super().__init__(spec)
        self.visible, self.infrared = Stream(3, switches), Stream(1, switches)
        self.reducers = nn.ModuleList([Conv(256, 128), Conv(256, 128), Conv(512, 256)])
        self.neck = Neck()
        self.sasd = nn.ModuleList(head.SpatialFusion(level) for level in range(3 * switches.sasd))
        self.heads = nn.ModuleList(head.Head(level, len(spec.classes), dense=switches.sasd) for level in range(3))

    def _joined(self, images: Tensor) -> list[Tensor]:
        streams = self.visible(channels(images, 0, 3)), self.infrared(channels(images, 3, 4))
        return [reduce(torch.cat(pair, 1)) for reduce, *pair in zip(self.reducers, *streams, strict=True)]

    def fused(self, images: Tensor) -> Tensor:
        return self._joined(images)[0]

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = self.neck(*self._joined(images))
        levels = [fuse(levels) for fuse in self.sasd] or levels
        return [predict(x) for predict, x in zip(self.heads, levels, strict=True)]

    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        bins, logits, points, strides = head.flatten(maps)
        return head.boxes_of(bins, points, strides), logits.sigmoid()
