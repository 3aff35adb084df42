"""Detect-SASD: adaptive spatial fusion of the three levels, and the anchor-free head."""

import math

import torch
from torch import Tensor, nn

from duskdet.models.blocks import Conv, Output, bare_conv, cell_centres, tokens

WIDTHS = (64, 128, 256)
STRIDES = (8, 16, 32)
BINS = 16


def _resampler(source: int, target: int) -> nn.Module:
    inputs, outputs = WIDTHS[source], WIDTHS[target]
    if source > target:
        return nn.Sequential(Conv(inputs, outputs), nn.Upsample(scale_factor=2 ** (source - target)))
    if source == target:
        return nn.Identity()
    if target - source == 1:
        return nn.Sequential(Conv(inputs, outputs, 3, 2))
    return nn.Sequential(nn.MaxPool2d(3, 2, 1), Conv(inputs, outputs, 3, 2))


class SASD(nn.Module):
    """One output level of SASD: smooth(sum over j of W_j * F_j).

    F_j is level j of the neck, brought to this level's shape (B, C, H, W). W is (B, 3, H, W), a softmax over the
    levels at each pixel. The weighting is the paper's; the last 3x3 convolution is that of ASFF (Liu et al. 2019).
    """

    def __init__(self, level: int) -> None:
        super().__init__()
        self.resamplers = nn.ModuleList(_resampler(source, level) for source in range(3))
        self.probes = nn.ModuleList(Conv(WIDTHS[level], 16) for _ in range(3))
        self.weigh = bare_conv(48, 3)
        self.smooth = Conv(WIDTHS[level], WIDTHS[level], 3)

    def forward(self, levels: list[Tensor]) -> Tensor:
        aligned = [resample(x) for resample, x in zip(self.resamplers, levels, strict=True)]
        weights = self.weigh(torch.cat([probe(x) for probe, x in zip(self.probes, aligned, strict=True)], 1)).softmax(1)
        first, second, third = (x * weight for x, weight in zip(aligned, weights.split(1, 1), strict=True))
        return self.smooth(first + second + third)


class Head(nn.Module):
    """One level: (B, C, H, W) to (B, 4 sides x 16 distance bins + classes, H, W)."""

    def __init__(self, level: int, classes: int, dense: bool) -> None:
        super().__init__()
        width, hidden = WIDTHS[level], max(64, min(classes, 100))
        self.box = nn.Sequential(Conv(width, 64, 3), Conv(64, 64, 3), Output(64, torch.ones(4 * BINS)))
        if dense:
            layers = [Conv(width, hidden, 3), Conv(hidden, hidden, 3)]
        else:
            layers = [
                Conv(width, width, 3, groups=width),
                Conv(width, hidden),
                Conv(hidden, hidden, 3, groups=hidden),
                Conv(hidden, hidden),
            ]
        prior = math.log(5 / classes / (640 / STRIDES[level]) ** 2)
        self.classes = nn.Sequential(*layers, Output(hidden, torch.full((classes,), prior)))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.box(x), self.classes(x)], 1)


def flatten(maps: list[Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Over all levels: bins (B, N, 4, 16), class logits (B, N, C), points (N, 2) in pixels, and strides (N, 1)."""
    joined = torch.cat([tokens(x) for x in maps], 1).float()
    centres = [cell_centres(x) for x in maps]
    strides = torch.cat(
        [torch.full_like(points[:, :1], stride) for points, stride in zip(centres, STRIDES, strict=True)]
    )
    bins = joined[..., : 4 * BINS].reshape(joined.shape[0], -1, 4, BINS)
    return bins, joined[..., 4 * BINS :], torch.cat(centres) * strides, strides


def boxes_of(bins: Tensor, points: Tensor, strides: Tensor) -> Tensor:
    """Each side lies at the expectation of its bins."""
    distances = (bins.softmax(-1) * torch.arange(BINS, device=bins.device).float()).sum(-1) * strides
    return torch.cat([points - distances[..., :2], points + distances[..., 2:]], -1)
