"""ISDG-Net: two YOLOv13 streams with IBC-Conv and DySparse, one neck, and the Detect-SASD head."""

from typing import TYPE_CHECKING

from duskdet.models.family import Crops, Family
from duskdet.models.isdg.presets import PRESETS, IsdgConfig
from duskdet.models.isdg.recipe import RECIPE
from duskdet.spec import STRIDE, ModelSpec

if TYPE_CHECKING:
    from duskdet.models.network import Network
    from duskdet.models.user_parts import UserParts


class IsdgFamily(Family[IsdgConfig]):
    name = "isdg"
    config_type = IsdgConfig
    presets = PRESETS
    published_recipe = RECIPE

    def network(self, spec: ModelSpec, parts: "UserParts") -> "Network":
        from duskdet.models.isdg.network import ISDGNet

        return ISDGNet(spec, self.config(spec), parts)

    def crops(self, side: int) -> Crops:
        """One more cell at the coarsest level, which the head reads directly."""
        return Crops(side + STRIDE, 8)
