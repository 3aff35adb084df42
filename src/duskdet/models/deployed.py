"""A network ready for prediction: norms folded, bytes in, boxes out. Run in torch, or traced into an export."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from duskdet.models.blocks import Conv, as_input
from duskdet.models.network import Network
from duskdet.types import Array


class Deployed(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = deepcopy(network).eval()
        for layer in list(self.network.modules()):
            if isinstance(layer, Conv):
                layer.fold()
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.network(as_input(images))
        with torch.autocast(images.device.type, enabled=False):
            return self.network.decode(maps)


class TorchBackend:
    def __init__(self, network: Network, device: str, bfloat16: bool = False) -> None:
        self._model = Deployed(network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._device, self._bfloat16 = device, bfloat16

    def __call__(self, images: Array) -> tuple[Array, Array]:
        with torch.inference_mode(), torch.autocast(self._device, torch.bfloat16, enabled=self._bfloat16):
            boxes, scores = self._model(torch.from_numpy(images).to(self._device))
        return boxes.cpu().numpy(), scores.cpu().numpy()

    def fused(self, images: Array) -> Array:
        """(B, C, h, w): the first features that hold both cameras."""
        with torch.inference_mode():
            return self._model.network.fused(as_input(torch.from_numpy(images).to(self._device))).cpu().numpy()
