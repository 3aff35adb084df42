"""ESM-YOLO+'s layer table, with CBCSP, IASPP and the anchor head. The paper only names the first two."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from duskdet.models.blocks import Conv, CrossStage, Network, Output, Residual, cell_centres, corners_around, tokens, up
from duskdet.models.esm.fusion import fusion
from duskdet.spec import Esm, ModelSpec

YOLOV5_ANCHORS = ((10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326))


def strides_of(shape: Esm) -> list[int]:
    return [int(stride) for stride in shape.levels.split("-")]


def anchors_of(shape: Esm) -> Tensor:
    """(levels, 3, 2) widths and heights in network pixels."""
    return torch.tensor(
        shape.anchors or YOLOV5_ANCHORS[: 3 * len(strides_of(shape))], dtype=torch.float32, device="cpu"
    ).view(-1, 3, 2)


def cbcsp(inputs: int, outputs: int, depth: int, shortcut: bool) -> nn.Module:
    """A reconstruction: BottleneckCSP without its extra 1x1 convolution and shared norm."""
    hidden, chain = outputs // 2, Residual if shortcut else nn.Sequential
    return CrossStage(
        inputs, outputs, hidden, *(chain(Conv(hidden, hidden), Conv(hidden, hidden, 3)) for _ in range(depth))
    )


class IASPP(nn.Module):
    """A reconstruction: chained dilations of 1, 2 and 5, which leave no gaps in the field of view."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.chain = nn.ModuleList(
            [Conv(512, width), Conv(width, 128, 3), Conv(128, 128, 3, dilation=2), Conv(128, 128, 3, dilation=5)]
        )
        self.join = Conv(width + 3 * 128, 512)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([x := layer(x) for layer in self.chain], 1))


class SPP(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.enter, self.join = Conv(512, 256), Conv(1024, 512)

    def forward(self, x: Tensor) -> Tensor:
        # Pools of 5, 9 and 13 are one, two and three pools of 5.
        return self.join(torch.cat([x := self.enter(x), *(x := F.max_pool2d(x, 5, 1, 2) for _ in range(3))], 1))


class EsmNetwork(Network):
    """`forward` gives one map per level, then the two taps of the reconstruction branch (layers 4 and 8)."""

    anchors: Tensor

    def __init__(self, spec: ModelSpec, shape: Esm) -> None:
        super().__init__(spec)
        self.strides = strides_of(shape)
        self.register_buffer("anchors", anchors_of(shape), persistent=False)
        self.fusion = fusion(shape.fusion)
        self.to_4 = nn.Sequential(
            Conv(64, 64, 3, 2), cbcsp(64, 64, shape.outer_depth, True), Conv(64, 128, 3, 2), cbcsp(128, 128, 3, True)
        )
        self.to_8 = nn.Sequential(Conv(128, 256, 3, 2), cbcsp(256, 256, 3, True))
        self.to_16 = nn.Sequential(
            Conv(256, 512, 3, 2), IASPP(shape.pooling_width) if shape.pooling == "iaspp" else SPP()
        )
        self.top_16 = nn.Sequential(cbcsp(512, 512, 1, False), Conv(512, 256))
        self.top_8 = nn.Sequential(cbcsp(512, 256, 1, False), Conv(256, 128))
        self.top_4 = cbcsp(256, 128, shape.outer_depth, False)
        widths = (128, 256, 512)[: len(self.strides)]
        self.downs = nn.ModuleList(Conv(width // 2, width // 2, 3, 2) for width in widths[1:])
        self.bottom_up = nn.ModuleList(cbcsp(width, width, 1, False) for width in widths[1:])
        classes = len(spec.classes)
        self.outputs = nn.ModuleList(
            Output(
                width,
                torch.tensor(
                    [0, 0, 0, 0, math.log(8 / (640 / stride) ** 2)] + [math.log(0.6 / (classes - 0.99))] * classes
                ).repeat(3),
            )
            for width, stride in zip(widths, self.strides, strict=True)
        )

    def fused(self, images: Tensor) -> Tensor:
        return self.fusion(images)

    def forward(self, images: Tensor) -> list[Tensor]:
        low = self.to_4(self.fusion(images))
        middle = self.to_8(low)
        high = self.to_16(middle)
        top_16 = self.top_16(high)
        top_8 = self.top_8(torch.cat([up(top_16), middle], 1))
        levels = [self.top_4(torch.cat([up(top_8), low], 1))]
        for down, merge, lateral in zip(self.downs, self.bottom_up, (top_8, top_16), strict=False):
            levels.append(merge(torch.cat([down(levels[-1]), lateral], 1)))
        return [*(output(x) for output, x in zip(self.outputs, levels, strict=True)), low, high]

    def slots(self, level: Tensor) -> Tensor:
        """(B, cells, 3 anchors, 5 + classes): x, y, width, height, objectness, classes."""
        return tokens(level).float().reshape(level.shape[0], -1, 3, 5 + len(self.spec.classes))

    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        boxes, scores = [], []
        for index, stride in enumerate(self.strides):
            slots = self.slots(maps[index]).sigmoid()
            boxes.append(boxes_of(slots, cell_centres(maps[index])[:, None], self.anchors[index], stride).flatten(1, 2))
            scores.append((slots[..., 4:5] * slots[..., 5:]).flatten(1, 2))
        return torch.cat(boxes, 1), torch.cat(scores, 1)


def boxes_of(slots: Tensor, cells: Tensor, anchors: Tensor, stride: int) -> Tensor:
    """`slots` have been through the sigmoid; `cells` are centres, in cells."""
    return corners_around((2 * slots[..., :2] - 1 + cells) * stride, (2 * slots[..., 2:4]) ** 2 * anchors)
