"""A user's fusion module and backbone, wrapped so that any family can take them. Their widths are found by a call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from duskdet.errors import UsageError
from duskdet.models.blocks import Conv, channels

Module = nn.Module
_PROBE_HEIGHT, _PROBE_WIDTH = 96, 160


@dataclass(frozen=True)
class UserParts:
    fusion: nn.Module | None = None
    backbone: nn.Module | None = None

    @property
    def names(self) -> list[str]:
        return [type(part).__name__ for part in (self.fusion, self.backbone) if part is not None]


def _probe(module: nn.Module, role: str, *input_channels: int) -> Any:
    """What the module gives for blank images. Its statistics and its mode stay as they were."""
    if not isinstance(module, nn.Module):
        raise UsageError(f"the {role} must be an instance of a torch.nn.Module, not {module!r}")
    device = next((parameter.device for parameter in module.parameters()), None)
    inputs = [torch.zeros(2, count, _PROBE_HEIGHT, _PROBE_WIDTH, device=device) for count in input_channels]
    modes = {layer: layer.training for layer in module.modules()}
    try:
        with torch.no_grad():
            return module.eval()(*inputs)
    except (RuntimeError, TypeError, ValueError, AssertionError) as error:
        shapes = " and ".join(f"(B, {count}, H, W)" for count in input_channels)
        raise UsageError(f"the {role} {type(module).__name__} fails when it is given {shapes}: {error}") from error
    finally:
        for layer, training in modes.items():
            layer.training = training


class UserFusion(nn.Module):
    """(B, 4, H, W) to (B, `width`, H, W), through a module that takes the two cameras apart."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        fused = _probe(module, "fusion module", 3, 1)
        if not isinstance(fused, Tensor) or (len(fused), *fused.shape[2:]) != (2, _PROBE_HEIGHT, _PROBE_WIDTH):
            given = tuple(fused.shape) if isinstance(fused, Tensor) else f"a {type(fused).__name__}"
            raise UsageError(
                f"the fusion module {type(module).__name__} must give one tensor (B, C, H, W) of its input's size, "
                f"but gives {given} for (2, 3, {_PROBE_HEIGHT}, {_PROBE_WIDTH})"
            )
        self.module, self.width = module, fused.shape[1]

    def forward(self, images: Tensor) -> Tensor:
        fused = self.module(channels(images, 0, 3), channels(images, 3, 4))
        return fused.contiguous(memory_format=torch.channels_last)


class UserBackbone(nn.Module):
    """(B, `inputs`, H, W) to one map for each stride in `widths`, with that many channels.

    The module gives a list or dictionary of maps, as timm's `features_only` models do. 1x1 convolutions adapt them.
    """

    def __init__(self, module: nn.Module, inputs: int, widths: Mapping[int, int]) -> None:
        super().__init__()
        layers = module.modules() if isinstance(module, nn.Module) else ()
        expected = next((layer.in_channels for layer in layers if isinstance(layer, nn.Conv2d)), inputs)
        maps = _as_list(_probe(module, "backbone", expected))
        position = {_PROBE_WIDTH // found.shape[-1]: index for index, found in enumerate(maps)}
        if not widths.keys() <= position.keys():
            raise UsageError(
                f"the backbone {type(module).__name__} must give a list of maps with the strides {list(widths)}, "
                f"but gives the strides {list(position)}"
            )
        self.enter = nn.Identity() if expected == inputs else _channel_adapter(inputs, expected)
        self.module = module
        self.chosen = [position[stride] for stride in widths]
        self.adapters = nn.ModuleList(Conv(maps[position[stride]].shape[1], width) for stride, width in widths.items())

    @property
    def pretrained(self) -> bool:
        """Whether it has been trained before: the weights of a new norm layer are all equal."""
        norms = [layer for layer in self.module.modules() if "Norm" in type(layer).__name__]
        weights = [layer.weight for layer in norms if isinstance(getattr(layer, "weight", None), Tensor)]
        return any(isinstance(weight, Tensor) and bool(weight.max() > weight.min()) for weight in weights)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = _as_list(self.module(self.enter(x)))
        return [adapt(maps[index]) for adapt, index in zip(self.adapters, self.chosen, strict=True)]


def _as_list(maps: Tensor | Sequence[Tensor] | Mapping[str, Tensor]) -> list[Tensor]:
    if isinstance(maps, Tensor):
        return [maps]
    return list(maps.values() if isinstance(maps, Mapping) else maps)


def _channel_adapter(inputs: int, outputs: int) -> nn.Module:
    """For a backbone that was made for colour photos, it starts as the colours plus the heat, centred."""
    adapter = nn.Conv2d(inputs, outputs, 1)
    if (inputs, outputs) == (4, 3):
        adapter.weight.data = 2 * torch.cat([torch.eye(3), torch.ones(3, 1)], 1)[..., None, None]
        nn.init.constant_(adapter.get_parameter("bias"), -1.6)
    return adapter
