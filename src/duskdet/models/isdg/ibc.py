"""IBC-Conv, the inverted bottleneck of ISDG-Net's deep layers."""

from torch import nn

from duskdet.models.blocks import Conv, Residual, SqueezeExcite, linear_conv


def ibc(width: int) -> nn.Module:
    """Expand by 4, depthwise 3x3, squeeze and excite, project. Norms and the ratio of 16 are a reconstruction."""
    wide = 4 * width
    return Residual(
        Conv(width, wide), Conv(wide, wide, 3, groups=wide), SqueezeExcite(wide, width // 4), linear_conv(wide, width)
    )


def ibc_stage(width: int) -> nn.Module:
    """A reconstruction: only at half the width does the model have the published number of parameters."""
    return nn.Sequential(Conv(width, width // 2), ibc(width // 2), Conv(width // 2, width))
