"""A network with its loss and any training-only branch: what the loop optimises."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from duskdet.models.blocks import as_input
from duskdet.models.network import LossOptions, Network
from duskdet.models.targets import Targets
from duskdet.training.batch import Batch


class Objective(nn.Module):
    def __init__(self, network: Network, options: LossOptions | None = None, bfloat16: bool = False) -> None:
        super().__init__()
        self.network, self.options, self.mixed = network, options or LossOptions(), bfloat16
        self.branch = network.training_branch(self.options)

    def forward(self, batch: Batch) -> Tensor:
        device = next(self.parameters()).device
        pixels = torch.as_tensor(batch.images).to(device, non_blocking=True)
        images = loaded = as_input(pixels, torch.bfloat16 if self.mixed else torch.float32)
        labels = batch.labels
        if self.options.zoom != 1:
            scale = 1 / self.options.zoom
            images = F.interpolate(loaded, scale_factor=scale, mode="bilinear", align_corners=True)
            labels = labels.moved((scale, scale))
        # Only the layers run in bfloat16: its 8 bits could not place a box.
        with torch.autocast(device.type, torch.bfloat16, enabled=self.mixed):
            maps = self.network(images)
            branch_loss = 0 if self.branch is None else self.branch(maps, loaded)
        return self.network.loss(maps, Targets.of(labels, batch.image_index, device), self.options) + branch_loss
