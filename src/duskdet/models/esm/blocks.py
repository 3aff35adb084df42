"""CBCSP and IASPP, which the paper only names, and the SPP that IASPP replaces."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from duskdet.models.blocks import Conv, CrossStage, Residual


class CBCSP(CrossStage):
    """The compact BottleneckCSP: (B, inputs, H, W) to (B, outputs, H, W).

    A reconstruction: BottleneckCSP without its extra 1x1 convolution and shared norm.
    """

    def __init__(self, inputs: int, outputs: int, depth: int, shortcut: bool) -> None:
        hidden = outputs // 2
        chain = Residual if shortcut else nn.Sequential
        bottlenecks = [chain(Conv(hidden, hidden), Conv(hidden, hidden, 3)) for _ in range(depth)]
        super().__init__(inputs, outputs, hidden, *bottlenecks)


class IASPP(nn.Module):
    """Improved atrous spatial pyramid pooling: (B, 512, H, W) to the same shape.

    A reconstruction: chained dilations of 1, 2 and 5, which leave no gaps in the field of view.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.chain = nn.ModuleList(
            [Conv(512, width), Conv(width, 128, 3), Conv(128, 128, 3, dilation=2), Conv(128, 128, 3, dilation=5)]
        )
        self.join = Conv(width + 3 * 128, 512)

    def forward(self, x: Tensor) -> Tensor:
        steps = []
        for layer in self.chain:
            x = layer(x)
            steps.append(x)
        return self.join(torch.cat(steps, 1))


class SPP(nn.Module):
    """Spatial pyramid pooling: (B, 512, H, W) to the same shape."""

    def __init__(self) -> None:
        super().__init__()
        self.enter, self.join = Conv(512, 256), Conv(1024, 512)

    def forward(self, x: Tensor) -> Tensor:
        steps = [self.enter(x)]
        # Pools of 5, 9 and 13 are one, two and three pools of 5.
        for _ in range(3):
            steps.append(F.max_pool2d(steps[-1], 5, 1, 2))
        return self.join(torch.cat(steps, 1))
