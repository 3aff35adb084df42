"""Where torch runs, and in which precision."""

import torch

from duskdet.errors import DuskdetError
from duskdet.machine import bfloat16_allowed, cpu_features
from duskdet.settings import Device

_PROCESSORS_PER_BATCH, _BYTES_PER_BATCH, _MAX_FACTOR = 16, 4 << 30, 8


def pick_device(asked: Device = "auto") -> Device:
    if asked == "cuda" and not torch.cuda.is_available():
        raise DuskdetError("CUDA was asked for, but torch finds no GPU")
    return "cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu"


def has_bfloat16(device: str) -> bool:
    """Whether bfloat16 is done in hardware. Emulated, it is several times slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if not (torch.backends.mkldnn.is_available() and bfloat16_allowed()):
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        features = {name for name, present in torch.cpu.get_capabilities().items() if present is True}
    else:
        features = set(cpu_features().split())
    return bool(features & {"avx512_bf16", "amx_bf16", "sve_bf16", "svebf16"})


def batch_factor(device: str) -> int:
    """How many times larger than on a CPU a batch should be. A GPU takes hardly longer for it, until it is full."""
    if device != "cuda":
        return 1
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    room = min(card.multi_processor_count // _PROCESSORS_PER_BATCH, card.total_memory // _BYTES_PER_BATCH, _MAX_FACTOR)
    return 1 << max(int(room).bit_length() - 1, 0)
