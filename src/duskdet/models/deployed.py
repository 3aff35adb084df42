"""A network ready for prediction: norms folded, bytes in, boxes out. Run in torch, or traced into an export."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from duskdet.errors import DuskdetError
from duskdet.models.blocks import Conv, Network, as_input
from duskdet.models.weights import build
from duskdet.spec import ModelSpec
from duskdet.types import Array


def pick_device(asked: str = "auto") -> str:
    if asked == "cuda" and not torch.cuda.is_available():
        raise DuskdetError("CUDA was asked for, but torch finds no GPU")
    return "cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu"


def has_bfloat16(device: str) -> bool:
    """Whether bfloat16 is done in hardware. Emulated, it is several times slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    native = torch.cpu._is_avx512_bf16_supported() or torch.backends.cpu.get_cpu_capability().startswith("SVE")
    return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())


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


def cost(spec: ModelSpec, side: int) -> tuple[int, float]:
    """Trainable values, and GFLOPs of the convolution and linear layers for one square image."""
    multiplications = 0

    def count(layer: nn.Module, _: object, output: Tensor) -> None:
        nonlocal multiplications
        multiplications += output.numel() * layer.get_parameter("weight")[0].numel()

    with torch.random.fork_rng(devices=[]):
        counted = build(spec).eval()
    for layer in counted.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.register_forward_hook(count)
    with torch.inference_mode():
        counted(torch.zeros(1, 4, side, side))
    return sum(parameter.numel() for parameter in counted.parameters()), 2 * multiplications / 1e9
