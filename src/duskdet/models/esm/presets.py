"""The options of ESM-YOLO+, and the rows of its paper's tables."""

from typing import Literal

from pydantic import PositiveFloat

from duskdet.models.family import Depth, Preset, Width
from duskdet.spec import Frozen, Suppression

Fusion = Literal["meaf", "bef", "mf", "stack", "visible", "infrared"]


class EsmConfig(Frozen):
    fusion: Fusion = "meaf"
    pooling: Literal["iaspp", "spp"] = "iaspp"
    pooling_width: Width = 160
    outer_depth: Depth = 3
    """Bottlenecks in layers 2 and 13."""
    levels: Literal["4", "4-8-16"] = "4"
    anchors: tuple[tuple[PositiveFloat, PositiveFloat], ...] | None = None
    """Three (width, height) per level, in network pixels. None means YOLOv5's."""
    reconstruction: Literal["none", "light", "full"] = "light"

    @property
    def strides(self) -> list[int]:
        return [int(stride) for stride in self.levels.split("-")]


_NMS = Suppression(method="nms", iou=0.6, floor=0.001)

PRESETS = {
    "esm-yolo-plus": Preset(EsmConfig(), _NMS),
    "esm-yolo": Preset(EsmConfig(fusion="bef"), _NMS),
    "esm-mf": Preset(EsmConfig(fusion="mf"), _NMS),
    "esm-stack": Preset(EsmConfig(fusion="stack"), _NMS),
    "esm-visible": Preset(EsmConfig(fusion="visible"), _NMS),
    "esm-infrared": Preset(EsmConfig(fusion="infrared"), _NMS),
    "esm-no-reconstruction": Preset(EsmConfig(reconstruction="none"), _NMS),
    "esm-full-reconstruction": Preset(EsmConfig(reconstruction="full"), _NMS),
    "esm-three-levels": Preset(EsmConfig(levels="4-8-16"), _NMS),
    "esm-baseline": Preset(EsmConfig(fusion="mf", pooling="spp", outer_depth=1), _NMS),
}
