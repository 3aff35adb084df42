"""Where torch runs, and in which precision."""

import torch

from duskdet.errors import DuskdetError
from duskdet.machine import bfloat16_allowed, cpu_info
from duskdet.settings import Device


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
        features = set(cpu_info("flags").split() + cpu_info("Features").split())
    return bool(features & {"avx512_bf16", "amx_bf16", "sve_bf16", "svebf16"})
