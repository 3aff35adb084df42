"""DySparse: a BiFormer block, in which each region attends only to the few regions most like it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from duskdet.models.blocks import bare_conv
from duskdet.models.isdg.yolov13 import attend


def routed_attention(qkv: Tensor, regions: int, routes: int) -> Tensor:
    """Bi-level routing attention from (B, H, W, 3C) to (B, H, W, C), over `regions` x `regions` regions.

    A map that the regions do not divide is padded at the bottom and right; padding is never routed to or attended.
    """
    batch, height, width = qkv.shape[:3]
    channels, count = int(qkv.shape[3]) // 3, regions * regions
    down, across = (height + regions - 1) // regions, (width + regions - 1) // regions
    # An export must serve every size, so it always carries the padding.
    padded = torch.jit.is_tracing() or bool(height % regions or width % regions)

    def by_region(x: Tensor) -> Tensor:
        depth = int(x.shape[3])
        if padded:
            x = F.pad(x, (0, 0, 0, across * regions - width, 0, down * regions - height))
        return x.reshape(batch, regions, down, regions, across, depth).transpose(2, 3).reshape(batch, count, -1, depth)

    cut = by_region(qkv)
    queries, keys_values = cut.flatten(0, 1).split([channels, 2 * channels], -1)
    real = by_region(torch.ones_like(qkv[..., :1]))[..., 0].float()
    with torch.no_grad(), torch.autocast(qkv.device.type, enabled=False):
        filled = real.sum(2, keepdim=True)
        means = cut[..., : 2 * channels].sum(2, dtype=torch.float32) / filled.clamp(min=1)
        affinity = means[..., :channels] @ means[..., channels:].transpose(1, 2) - 1e9 * (filled == 0).transpose(1, 2)
        first = torch.arange(batch, device=qkv.device)[:, None, None] * count
        chosen = (affinity.topk(routes, dim=-1).indices + first).flatten()

    gathered = keys_values.contiguous().index_select(0, chosen).reshape(batch * count, -1, 2 * channels)
    keys, values = gathered.split(channels, -1)
    mask = None
    if padded:
        mask = ((real.flatten(0, 1).index_select(0, chosen) - 1) * 1e4).reshape(batch * count, 1, 1, -1).to(qkv.dtype)
    attended = attend(queries, keys, values, mask)
    whole = attended.reshape(batch, regions, regions, down, across, channels).transpose(2, 3)
    return whole.reshape(batch, regions * down, regions * across, channels)[:, :height, :width]


class DySparse(nn.Module):
    """(B, C, H, W) to the same shape.

    1. x += depthwise(x), which encodes position.
    2. Q, K, V = linear(norm(x)).
    3. The affinity of two regions is the product of the one's mean Q and the other's mean K.
    4. Each region keeps its `routes` best regions, and attends to their keys and values: O.
    5. x += linear(O + depthwise(V)).
    6. x += MLP(norm(x)).

    The paper gives the steps; all sizes are a reconstruction. The 1x1 convolutions are written as linear layers.
    """

    def __init__(self, width: int = 64, regions: int = 8, routes: int = 4) -> None:
        super().__init__()
        self.width, self.regions, self.routes = width, regions, routes
        self.position, self.local = bare_conv(width, width, 3, groups=width), bare_conv(width, width, 5, groups=width)
        self.qkv = nn.Sequential(nn.LayerNorm(width, eps=1e-6), nn.Linear(width, 3 * width))
        self.project = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, eps=1e-6), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = (x + self.position(x)).permute(0, 2, 3, 1)
        qkv = self.qkv(x)
        local = self.local(qkv[..., 2 * self.width :].contiguous().permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        x = x + self.project(routed_attention(qkv, self.regions, self.routes) + local)
        return (x + self.mlp(x)).permute(0, 3, 1, 2)
