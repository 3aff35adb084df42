"""What every family's network offers to training, prediction and export."""

from dataclasses import dataclass

from torch import Tensor, nn

from duskdet.models.blocks import Output
from duskdet.models.targets import Targets
from duskdet.spec import ModelSpec


@dataclass(frozen=True)
class LossOptions:
    published: bool = False
    """Keep to the paper's loss exactly."""
    zoom: int = 1
    """How many times larger than the network's input the images were loaded."""


class Network(nn.Module):
    """`forward` gives raw maps. `loss` scores them against labels, and `decode` turns them into boxes."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec

    def forward(self, images: Tensor) -> list[Tensor]:
        """`images` is (B, 4, H, W), from 0 to 1: R, G, B and infrared. H and W are multiples of 32."""
        raise NotImplementedError

    def decode(self, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Boxes (B, N, 4) as xyxy or (B, N, 5) as xywhr, and scores (B, N, classes)."""
        raise NotImplementedError

    def loss(self, maps: list[Tensor], targets: Targets, options: LossOptions) -> Tensor:
        raise NotImplementedError

    def training_branch(self, options: LossOptions) -> nn.Module | None:
        """A module that exists only in training. It maps the raw maps and the images as loaded to a further loss."""
        return None

    def fused(self, images: Tensor) -> Tensor:
        """The first feature map that holds both cameras, for the report."""
        return images

    def output_layers(self) -> dict[str, Output]:
        """The last layers, which depend on the classes and the box type."""
        return {name: layer for name, layer in self.named_modules() if isinstance(layer, Output)}

    def take_outputs(self, trained: "Network") -> None:
        """Copy what still applies from the last layers of a network that had other classes. By default nothing."""

    def take_task(self, fresh: "Network") -> None:
        """Take the spec of a new network of this family, and its last layers if the classes or box type differ."""
        if not same_task(self.spec, fresh.spec):
            fresh.take_outputs(self)
            for name, old in self.output_layers().items():
                new = fresh.output_layers()[name]
                parent, _, attribute = name.rpartition(".")
                fitting = (
                    new
                    if new.in_channels == old.in_channels
                    else Output(old.in_channels, new.get_parameter("bias").data)
                )
                setattr(self.get_submodule(parent), attribute, fitting)
        self.spec = fresh.spec


def same_task(first: ModelSpec, second: ModelSpec) -> bool:
    return (first.classes, first.box_type) == (second.classes, second.box_type)
