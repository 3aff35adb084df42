"""The blocks that ISDG-Net inherits from YOLOv13, written from their published description."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from duskdet.models.blocks import Conv, Conv2d, CrossStage, Residual, as_map, channels, linear_conv, tokens, up

HEAD_WIDTH = 32
_FUSED_FROM_KEYS = 512
"""On a CPU, the fused kernel's backward pass is many times slower than plain products for fewer keys."""


def ds_conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    """DSConv: depthwise, then pointwise."""
    return nn.Sequential(
        Conv2d(inputs, inputs, kernel, stride, kernel // 2, groups=inputs, bias=False), Conv(inputs, outputs)
    )


def ds_bottleneck(width: int) -> nn.Module:
    return Residual(ds_conv(width, width, 3), ds_conv(width, width, 7))


def dsc3k(width: int, hidden: int) -> nn.Module:
    return CrossStage(width, width, hidden, ds_bottleneck(hidden), ds_bottleneck(hidden))


class DSC3k2(nn.Module):
    def __init__(self, inputs: int, outputs: int, deep: bool) -> None:
        super().__init__()
        self.hidden = outputs // (2 if deep else 4)
        self.enter = Conv(inputs, 2 * self.hidden)
        self.inner = dsc3k(self.hidden, self.hidden) if deep else ds_bottleneck(self.hidden)
        self.join = Conv(3 * self.hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        halves = self.enter(x)
        return self.join(torch.cat([halves, self.inner(channels(halves, self.hidden, 2 * self.hidden))], 1))


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
    """Fused multi-head attention on (groups, tokens, channels), with heads of width 32."""
    heads = int(queries.shape[-1]) // HEAD_WIDTH
    q, k, v = (x.reshape(x.shape[0], -1, heads, HEAD_WIDTH).transpose(1, 2) for x in (queries, keys, values))
    if q.requires_grad and q.is_cpu and k.shape[2] < _FUSED_FROM_KEYS:
        logits = q @ k.mT * HEAD_WIDTH**-0.5
        return ((logits if mask is None else logits + mask).softmax(-1) @ v).transpose(1, 2).flatten(2)
    return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)


class AreaAttention(nn.Module):
    """Attention within each of `areas` horizontal bands."""

    def __init__(self, width: int, areas: int) -> None:
        super().__init__()
        self.width, self.areas = width, areas
        self.queries_keys, self.values = linear_conv(width, 2 * width), linear_conv(width, width)
        self.position, self.project = linear_conv(width, width, 5, groups=width), linear_conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        values, bands = self.values(x), x.shape[0] * self.areas
        queries, keys = tokens(self.queries_keys(x)).reshape(bands, -1, 2 * self.width).split(self.width, -1)
        attended = attend(queries, keys, tokens(values).reshape(bands, -1, self.width))
        return self.project(as_map(attended, x) + self.position(values))


def attention_block(width: int, areas: int) -> nn.Module:
    """ABlock."""
    block = nn.Sequential(
        Residual(AreaAttention(width, areas)), Residual(Conv(width, 2 * width), linear_conv(2 * width, width))
    )
    for layer in block.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.trunc_normal_(layer.weight, std=0.02)
    return block


class A2C2f(nn.Module):
    def __init__(self, width: int, areas: int) -> None:
        super().__init__()
        half = width // 2
        self.enter, self.join = Conv(width, half), Conv(3 * half, width)
        self.first, self.second = (
            nn.Sequential(attention_block(half, areas), attention_block(half, areas)) for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        entered = self.enter(x)
        first = self.first(entered)
        return self.join(torch.cat([entered, first, self.second(first)], 1))


class Hypergraph(nn.Module):
    """Message passing from the tokens of an image to a few learnt hyperedges, and back."""

    def __init__(self, width: int = 64, edges: int = 4) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(nn.init.xavier_uniform_(torch.empty(edges, width)))
        self.context = nn.Linear(2 * width, edges * width)
        self.project, self.edge, self.node = (nn.Linear(width, width) for _ in range(3))
        self.dropout = nn.Dropout(0.1)

    def forward(self, x: Tensor) -> Tensor:
        nodes = tokens(x)
        shift = self.context(torch.cat([nodes.mean(1), nodes.amax(1)], -1)).reshape(-1, *self.prototypes.shape)
        logits = self.project(nodes) @ (self.prototypes + shift).transpose(1, 2) / 16
        # The softmax runs over the tokens, not over the edges.
        membership = self.dropout(logits).softmax(1)
        edges = F.gelu(self.edge(membership.transpose(1, 2) @ nodes))
        return as_map(nodes + F.gelu(self.node(membership @ edges)), x)


class HyperACE(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Sequential(Conv(512, 128), Conv(128, 192))
        self.high_order_a, self.high_order_b = (CrossStage(64, 64, 64, Hypergraph()) for _ in range(2))
        self.low_order = dsc3k(64, 32)
        self.join = Conv(320, 128)

    def forward(self, b3: Tensor, b4: Tensor, b5: Tensor) -> Tensor:
        entered = self.enter(torch.cat([F.avg_pool2d(b3, 2), b4, up(b5)], 1))
        y0, y1, y2 = (channels(entered, start, start + 64) for start in (0, 64, 128))
        return self.join(torch.cat([y0, self.high_order_a(y1), y2, self.low_order(y2), self.high_order_b(y1)], 1))


class Neck(nn.Module):
    """Top down and bottom up, with HyperACE's features let in through seven gates (FullPAD) that start closed."""

    def __init__(self) -> None:
        super().__init__()
        self.hyper = HyperACE()
        self.to_32, self.to_8 = Conv(128, 256), Conv(128, 64)
        self.gates = nn.Parameter(torch.zeros(7))
        self.t4, self.t3 = DSC3k2(384, 128, deep=True), DSC3k2(256, 64, deep=True)
        self.down3, self.u4 = Conv(64, 64, 3, 2), DSC3k2(192, 128, deep=True)
        self.down4, self.u5 = Conv(128, 128, 3, 2), DSC3k2(384, 256, deep=True)

    def forward(self, b3: Tensor, b4: Tensor, b5: Tensor) -> list[Tensor]:
        gate = self.gates.unbind()
        h4 = self.hyper(b3, b4, b5)
        enlarged = up(h4)
        h5, h3 = self.to_32(F.avg_pool2d(h4, 2)), self.to_8(enlarged)
        g3, g4, g5 = b3 + gate[0] * enlarged, b4 + gate[1] * h4, b5 + gate[2] * h5
        t4 = self.t4(torch.cat([up(g5), g4], 1))
        n3 = self.t3(torch.cat([up(t4), g3], 1)) + gate[3] * h3
        u4 = self.u4(torch.cat([self.down3(n3), t4 + gate[4] * h4], 1))
        u5 = self.u5(torch.cat([self.down4(u4), g5], 1))
        return [n3, u4 + gate[5] * h4, u5 + gate[6] * h5]
