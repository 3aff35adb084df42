"""IBC-Conv, the inverted bottleneck of ISDG-Net's deep layers."""

from torch import nn

from duskdet.models.blocks import Conv, Residual, SqueezeExcite, linear_conv


class IBCConv(Residual):
    """(B, C, H, W) to the same shape: x + project(SE(depthwise(expand(x)))).

    The steps and the expansion by 4 are the paper's. Norms, activations and the SE ratio of 16 are a reconstruction.
    """

    def __init__(self, width: int) -> None:
        wide = 4 * width
        expand = Conv(width, wide)
        depthwise = Conv(wide, wide, 3, groups=wide)
        super().__init__(expand, depthwise, SqueezeExcite(wide, wide // 16), linear_conv(wide, width))


class IBCStage(nn.Sequential):
    """IBC-Conv between two 1x1 convolutions.

    A reconstruction: only at half the width does the model have the published number of parameters.
    """

    def __init__(self, width: int) -> None:
        super().__init__(Conv(width, width // 2), IBCConv(width // 2), Conv(width // 2, width))
