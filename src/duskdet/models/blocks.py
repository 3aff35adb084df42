"""The layers that the families share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def as_input(pixels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """(B, H, W, 4) bytes to what a network takes. The memory stays channels-last."""
    return (pixels.to(dtype) * (1 / 255)).permute(0, 3, 1, 2)


class Conv2d(nn.Conv2d):
    """Trains wide or strided depthwise layers in float32 on a CPU, whose bfloat16 kernels for them are far slower."""

    def forward(self, input: Tensor) -> Tensor:
        slow = self.groups == self.in_channels > 1 and (self.kernel_size, self.stride) != ((3, 3), (1, 1))
        if not (slow and input.is_cpu and input.requires_grad):
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


class Conv(nn.Module):
    """Convolution without bias, batch norm, activation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        groups: int = 1,
        dilation: int = 1,
        activation: Callable[..., nn.Module] = nn.SiLU,
    ) -> None:
        super().__init__()
        padding = dilation * (kernel // 2) if kernel % 2 else (kernel - stride) // 2
        self.conv: nn.Conv2d = Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)
        self.activation = activation(inplace=activation is nn.ReLU)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(x)))

    def fold(self) -> None:
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv, self.norm = nn.utils.fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


def linear_conv(inputs: int, outputs: int, kernel: int = 1, groups: int = 1) -> Conv:
    return Conv(inputs, outputs, kernel, groups=groups, activation=nn.Identity)


def bare_conv(inputs: int, outputs: int, kernel: int = 1, groups: int = 1, bias: bool = True) -> nn.Conv2d:
    return Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=bias)


class Output(nn.Conv2d):
    """The last layer of a head. The optimiser and INT8 export treat it with more care than the rest."""

    def __init__(self, inputs: int, start: Tensor) -> None:
        super().__init__(inputs, len(start), 1)
        self.bias = nn.Parameter(start.float().clone())


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class CrossStage(nn.Module):
    """One branch through `inner`, one straight across, joined by a 1x1 convolution."""

    def __init__(self, inputs: int, outputs: int, hidden: int, *inner: nn.Module) -> None:
        super().__init__()
        self.through = nn.Sequential(Conv(inputs, hidden), *inner)
        self.across = Conv(inputs, hidden)
        self.join = Conv(2 * hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.through(x), self.across(x)], 1))


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int, hidden: int, bias: bool = True) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Linear(channels, hidden, bias), nn.ReLU(), nn.Linear(hidden, channels, bias), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        # A sum in memory order has a far cheaper gradient than `mean` over the last two axes.
        last = x.permute(0, 2, 3, 1)
        return (last * self.gate(last.sum((1, 2)) / (last.shape[1] * last.shape[2]))[:, None, None]).permute(0, 3, 1, 2)


def up(x: Tensor, factor: int = 2) -> Tensor:
    return F.interpolate(x, scale_factor=float(factor), mode="nearest")


def channels(x: Tensor, start: int, stop: int) -> Tensor:
    """A slice that is again channels-last. Left strided, it would send what follows down a slow path."""
    if x.requires_grad:
        # Cut this way, its gradient is channels-last too.
        return x.permute(0, 2, 3, 1)[..., start:stop].contiguous().permute(0, 3, 1, 2)
    return x[:, start:stop].contiguous(memory_format=torch.channels_last)


def tokens(x: Tensor) -> Tensor:
    """(B, C, H, W) to (B, H * W, C), row by row. Free for channels-last memory."""
    return x.permute(0, 2, 3, 1).flatten(1, 2)


def as_map(tokens: Tensor, like: Tensor) -> Tensor:
    return tokens.reshape(-1, like.shape[2], like.shape[3], int(tokens.shape[-1])).permute(0, 3, 1, 2)


def cell_centres(like: Tensor) -> Tensor:
    """(H * W, 2): x and y of the middle of each cell of a map, in cells."""
    rows, columns = (torch.arange(like.shape[axis], device=like.device).float() + 0.5 for axis in (2, 3))
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij")[::-1], -1).reshape(-1, 2)


def corners_around(centres: Tensor, sides: Tensor) -> Tensor:
    half = sides * 0.5
    return torch.cat([centres - half, centres + half], -1)
