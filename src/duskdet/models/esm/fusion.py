"""Fusion of the two cameras at full resolution: MEAF, and what the paper compares it with.

Each module maps (B, 4, H, W) to (B, 64, H, W).
"""

import torch
from torch import Tensor, nn

from duskdet.models.blocks import Conv, SqueezeExcite, bare_conv, channels
from duskdet.models.esm.presets import Fusion
from duskdet.types import BANDS

WIDTH = 64


class MEAFBranch(nn.Module):
    """One camera's half of MEAF, from I (B, inputs, H, W) to (B, outputs, H, W).

    1. I1 = p I, where the scalar p is learnt and starts at 0.5.
    2. mask = conv1x1(ReLU(conv3x3(I1))), of shape (B, 1, H, W). It has no sigmoid.
    3. I2 = conv3x3(I1 * mask + I). The skip adds the unscaled image.
    4. I2 * sigmoid(conv1x1([mean of I2, max of I2])), both taken over the channels: spatial attention.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.share = nn.Parameter(torch.tensor(0.5))
        self.mask = nn.Sequential(bare_conv(inputs, inputs, 3), nn.ReLU(), bare_conv(inputs, 1))
        self.widen = bare_conv(inputs, outputs, 3, bias=False)
        self.attention = nn.Linear(2, 1)

    def forward(self, image: Tensor) -> Tensor:
        scaled = self.share * image
        masked = self.widen(scaled * self.mask(scaled) + image).permute(0, 2, 3, 1).contiguous()
        pooled = torch.stack([masked.sum(-1) / self.widen.out_channels, masked.max(-1).values], -1)
        return (masked * self.attention(pooled).sigmoid()).permute(0, 3, 1, 2)


class MFBranch(nn.Module):
    """MEAF's steps 1 to 3, with p fixed at 0.5 and a mask of one 1x1 convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mask, self.widen = bare_conv(inputs, 1), bare_conv(inputs, outputs, 3, bias=False)

    def forward(self, image: Tensor) -> Tensor:
        return self.widen(0.5 * image * self.mask(0.5 * image) + image)


class BEFBranch(nn.Module):
    """conv3x3(0.5 I)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.widen = bare_conv(inputs, outputs, 3, bias=False)

    def forward(self, image: Tensor) -> Tensor:
        return self.widen(0.5 * image)


class _BranchFusion(nn.Module):
    """48 channels from the visible image and 16 from the infrared one, joined and weighed by squeeze and excite."""

    branch: type[MEAFBranch | MFBranch | BEFBranch]

    def __init__(self) -> None:
        super().__init__()
        self.visible, self.infrared = self.branch(3, 48), self.branch(1, 16)
        self.excite = SqueezeExcite(WIDTH, 4, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        halves = self.visible(channels(images, 0, 3)), self.infrared(channels(images, 3, 4))
        return self.excite(torch.cat([half.contiguous(memory_format=torch.channels_last) for half in halves], 1))


class MEAF(_BranchFusion):
    """Mask-Enhanced Attention Fusion, of ESM-YOLO+. The formulas are the paper's; widths and biases follow MF."""

    branch = MEAFBranch


class MF(_BranchFusion):
    """The multimodal fusion of SuperYOLO, the paper's baseline."""

    branch = MFBranch


class BEF(_BranchFusion):
    """The fusion of ESM-YOLO. A reconstruction: MEAF without the two parts that its paper presents as new."""

    branch = BEFBranch


class Stem(nn.Module):
    """No fusion module: one convolution on the stacked channels, or on one camera's."""

    def __init__(self, bands: slice) -> None:
        super().__init__()
        self.bands, self.conv = bands, Conv(bands.stop - bands.start, WIDTH, 3)

    def forward(self, images: Tensor) -> Tensor:
        chosen = channels(images, self.bands.start, self.bands.stop)
        return self.conv(chosen).contiguous(memory_format=torch.channels_last)


def fusion(name: Fusion) -> nn.Module:
    match name:
        case "meaf":
            return MEAF()
        case "bef":
            return BEF()
        case "mf":
            return MF()
        case "stack":
            return Stem(slice(0, 4))
        case _:
            return Stem(BANDS[name])
