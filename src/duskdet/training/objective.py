"""A network with its loss and any training-only branch: what the loop optimises."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from duskdet.models.blocks import Network, as_input
from duskdet.models.dusk import DuskNetwork
from duskdet.models.esm.network import EsmNetwork
from duskdet.models.isdg.head import STRIDES
from duskdet.spec import Esm
from duskdet.training import reconstruction
from duskdet.training.batch import Batch
from duskdet.training.losses.dusk import dusk_loss
from duskdet.training.losses.esm import esm_loss
from duskdet.training.losses.isdg import isdg_loss
from duskdet.training.losses.targets import Targets
from duskdet.training.reconstruction import Reconstruction


class Objective(nn.Module):
    def __init__(self, network: Network, published: bool = False, zoom: int = 1, bfloat16: bool = False) -> None:
        """Batches come `zoom` times as large as the network sees them.

        `published` keeps to the paper's loss exactly.
        """
        super().__init__()
        self.network, self.published, self.zoom, self.mixed = network, published, zoom, bfloat16
        shape = network.spec.architecture
        self.branch = None
        if isinstance(shape, Esm) and shape.reconstruction != "none":
            self.branch = Reconstruction.light() if shape.reconstruction == "light" else Reconstruction.full(zoom > 1)

    def forward(self, batch: Batch) -> Tensor:
        device = next(self.parameters()).device
        pixels = torch.from_numpy(batch.images).to(device, non_blocking=True)
        loaded = as_input(pixels, torch.bfloat16 if self.mixed else torch.float32)
        images = (
            loaded
            if self.zoom == 1
            else F.interpolate(loaded, scale_factor=1 / self.zoom, mode="bilinear", align_corners=True)
        )
        # Only the layers run in bfloat16: its 8 bits could not place a box.
        with torch.autocast(device.type, torch.bfloat16, enabled=self.mixed):
            maps = self.network(images)
            extra = reconstruction.GAIN * self.branch(*maps[-2:], loaded) if self.branch else 0
        targets = Targets.of(batch, device, 1 / self.zoom)
        if isinstance(self.network, DuskNetwork):
            return dusk_loss(self.network, maps, targets)
        if isinstance(self.network, EsmNetwork):
            # The published gains are for images loaded at twice the network's size.
            return (
                esm_loss(self.network, maps, targets, loaded.shape[2] if self.published else 2 * images.shape[2])
                + extra
            )
        return isdg_loss(maps, targets, min_side=0 if self.published else STRIDES[0] + 0.01)
