"""Pixel-level fusion of the two cameras into 64 channels: MEAF, and what the paper compares it with."""

import torch
from torch import Tensor, nn

from duskdet.models.blocks import Conv, SqueezeExcite, bare_conv, channels
from duskdet.spec import Fusion


class MaskedAttention(nn.Module):
    """One camera's half of MEAF: a learnt mask, then spatial attention."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.share = nn.Parameter(torch.tensor(0.5))
        self.mask = nn.Sequential(bare_conv(inputs, inputs, 3), nn.ReLU(), bare_conv(inputs, 1))
        self.widen = bare_conv(inputs, outputs, 3, bias=False)
        self.attention = nn.Linear(2, 1)

    def forward(self, image: Tensor) -> Tensor:
        scaled = self.share * image
        # The mask has no sigmoid, and the skip adds the unscaled image.
        x = self.widen(scaled * self.mask(scaled) + image).permute(0, 2, 3, 1).contiguous()
        pooled = torch.stack([x.sum(-1) / self.widen.out_channels, x.max(-1).values], -1)
        return (x * self.attention(pooled).sigmoid()).permute(0, 3, 1, 2)


class Masked(nn.Module):
    """One camera's half of SuperYOLO's MF."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mask, self.widen = bare_conv(inputs, 1), bare_conv(inputs, outputs, 3, bias=False)

    def forward(self, image: Tensor) -> Tensor:
        return self.widen(0.5 * image * self.mask(0.5 * image) + image)


class Plain(nn.Module):
    """One camera's half of BEF. A reconstruction: MEAF without the two parts that its paper presents as new."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.widen = bare_conv(inputs, outputs, 3, bias=False)

    def forward(self, image: Tensor) -> Tensor:
        return self.widen(0.5 * image)


class TwoBranches(nn.Module):
    def __init__(self, branch: type[MaskedAttention | Masked | Plain]) -> None:
        super().__init__()
        self.visible, self.infrared = branch(3, 48), branch(1, 16)
        self.excite = SqueezeExcite(64, 4, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        halves = self.visible(channels(images, 0, 3)), self.infrared(channels(images, 3, 4))
        return self.excite(torch.cat([half.contiguous(memory_format=torch.channels_last) for half in halves], 1))


class Stem(nn.Module):
    """No fusion module: one convolution on the stacked channels, or on one camera's."""

    def __init__(self, start: int, stop: int) -> None:
        super().__init__()
        self.start, self.stop, self.conv = start, stop, Conv(stop - start, 64, 3)

    def forward(self, images: Tensor) -> Tensor:
        return self.conv(channels(images, self.start, self.stop)).contiguous(memory_format=torch.channels_last)


def fusion(name: Fusion) -> nn.Module:
    branches: dict[str, type[MaskedAttention | Masked | Plain]] = {"meaf": MaskedAttention, "mf": Masked, "bef": Plain}
    return (
        TwoBranches(branches[name])
        if name in branches
        else Stem(*{"stack": (0, 4), "visible": (0, 3), "infrared": (3, 4)}[name])
    )
