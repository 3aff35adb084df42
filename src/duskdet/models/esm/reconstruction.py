"""ESM-YOLO+'s reconstruction (SR) branch. It exists only in training, so no saved model contains it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from duskdet.models.blocks import Residual, bare_conv

GAIN = 0.1
"""c2 in L = c1 L_det + c2 L_SR. The paper gives no value; this is SuperYOLO's."""


class SRBranch(nn.Module):
    """Redraws the input from layers 4 and 8. Each of `doublings` doubles the output's size, from stride 4."""

    def __init__(self, widths: tuple[int, int], blocks: int, doublings: int) -> None:
        super().__init__()
        self.low, self.high = bare_conv(128, 64, bias=False), bare_conv(512, 256, bias=False)
        first, second = widths
        self.merge = nn.Sequential(
            bare_conv(320, first, 3, bias=False),
            nn.ReLU(),
            bare_conv(first, second, 3, bias=False),
            nn.ReLU(),
            bare_conv(second, 64),
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
        residuals = (Residual(bare_conv(64, 64, 3), nn.ReLU(), bare_conv(64, 64, 3)) for _ in range(blocks))
        self.decode = nn.Sequential(
            bare_conv(64, 64, 3),
            Residual(*residuals, bare_conv(64, 64, 3)),
            *(nn.Sequential(bare_conv(64, 256, 3), nn.PixelShuffle(2)) for _ in range(doublings)),
            bare_conv(64, 4, 3),
        )

    @classmethod
    def light(cls) -> "SRBranch":
        """What the paper's text describes: a small decoder whose output stays at the backbone's stride."""
        return cls((32, 32), blocks=1, doublings=0)

    @classmethod
    def full(cls, finer_source: bool) -> "SRBranch":
        """SuperYOLO's EDSR decoder: twice the input's size if the images were loaded that large, else the same."""
        return cls((256, 128), blocks=16, doublings=3 if finer_source else 2)

    def forward(self, maps: list[Tensor], images: Tensor) -> Tensor:
        """c2 L_SR, where L_SR is the L1 loss of each camera against `images`, added. The last two maps are the taps."""
        low, high = maps[-2:]
        high = F.interpolate(self.high(high).relu(), low.shape[2:], mode="bilinear", align_corners=True)
        drawn = self.decode(self.merge(torch.cat([high, self.low(low).relu()], 1))).float()
        error = (drawn - F.avg_pool2d(images, images.shape[2] // drawn.shape[2])).abs()
        return GAIN * (error[:, :3].mean() + error[:, 3].mean())
