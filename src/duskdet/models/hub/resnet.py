"""The DETR family's checkpoints name a ResNet from timm. transformers has the same network under other names."""

import copy
import re
from typing import Any

import transformers
from torch import Tensor

_BASIC = {"layer_type": "basic", "hidden_sizes": [64, 128, 256, 512]}
_BOTTLENECK = {"layer_type": "bottleneck", "hidden_sizes": [256, 512, 1024, 2048]}
_RESNETS: dict[str, dict[str, Any]] = {
    "resnet18": {"depths": [2, 2, 2, 2], **_BASIC},
    "resnet34": {"depths": [3, 4, 6, 3], **_BASIC},
    "resnet50": {"depths": [3, 4, 6, 3], **_BOTTLENECK},
    "resnet101": {"depths": [3, 4, 23, 3], **_BOTTLENECK},
}
_TIMM_KEY = re.compile(
    r"(?P<prefix>.*backbone\.(?:conv_encoder\.)?model)\.(?:layer(?P<stage>\d)\.(?P<block>\d+)\.)?"
    r"(?P<kind>conv|bn|downsample\.)(?P<number>\d)\.(?P<tensor>\w+)"
)


def can_replace_timm(config: Any) -> bool:
    """transformers' ResNet has no dilation."""
    backbone = getattr(config, "backbone_config", None)
    if backbone is None or backbone.model_type != "timm_backbone":
        return False
    return backbone.backbone in _RESNETS and getattr(backbone, "output_stride", None) in (None, 32)


def without_timm(config: Any, weights: dict[str, Tensor]) -> tuple[Any, dict[str, Tensor]]:
    config, backbone = copy.copy(config), config.backbone_config
    # Both libraries count the stem as 0 and the last stage as 4.
    stages = [index % 5 for index in backbone.out_indices]
    config.backbone_config = transformers.ResNetConfig(**_RESNETS[backbone.backbone], out_indices=stages)
    return config, {_renamed(key): value for key, value in weights.items()}


def _renamed(key: str) -> str:
    match = _TIMM_KEY.fullmatch(key)
    if match is None:
        return key
    number = int(match["number"])
    if match["kind"] == "downsample.":
        unit, is_convolution = "shortcut", number == 0
    else:
        unit, is_convolution = f"layer.{number - 1}", match["kind"] == "conv"
    if match["stage"] is None:
        place = "embedder.embedder"
    else:
        place = f"encoder.stages.{int(match['stage']) - 1}.layers.{match['block']}.{unit}"
    return f"{match['prefix']}.{place}.{'convolution' if is_convolution else 'normalization'}.{match['tensor']}"
