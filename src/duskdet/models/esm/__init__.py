"""ESM-YOLO+ and ESM-YOLO: fusion at full resolution, a YOLOv5-like body and an anchor head."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from duskdet.models.esm.presets import PRESETS, EsmConfig
from duskdet.models.esm.recipe import RECIPE
from duskdet.models.family import Crops, Family
from duskdet.spec import ModelSpec
from duskdet.types import CAMERAS, Array, Camera

if TYPE_CHECKING:
    from duskdet.models.network import Network
    from duskdet.models.user_parts import UserParts


class EsmFamily(Family[EsmConfig]):
    name = "esm"
    config_type = EsmConfig
    presets = PRESETS
    published_recipe = RECIPE
    # It works at full resolution inside, so it needs, and can afford, fewer pixels.
    relative_scale = 2 / 3

    def network(self, spec: ModelSpec, parts: "UserParts") -> "Network":
        from duskdet.models.esm.network import ESMYOLO

        return ESMYOLO(spec, self.config(spec), parts)

    def crops(self, side: int) -> Crops:
        return Crops(side, 6)

    def fitted_to(self, config: EsmConfig, sides: Array) -> EsmConfig:
        from duskdet.models.esm.anchors import with_fitting_anchors

        return with_fitting_anchors(config, sides)

    def only_camera(self, config: EsmConfig) -> Camera | None:
        return next((camera for camera in CAMERAS if camera == config.fusion), None)

    def with_options(self, config: EsmConfig, options: Mapping[str, Any]) -> EsmConfig:
        if "levels" in options:
            config = config.replace(anchors=None)
        return super().with_options(config, options)
