"""dusk: duskdet's own family, made for short training and prediction times."""

from typing import TYPE_CHECKING

from duskdet.models.dusk.presets import PRESETS, DuskConfig
from duskdet.models.family import Crops, Family
from duskdet.spec import ModelSpec

if TYPE_CHECKING:
    from duskdet.models.network import Network
    from duskdet.models.user_parts import UserParts


class DuskFamily(Family[DuskConfig]):
    name = "dusk"
    config_type = DuskConfig
    presets = PRESETS
    box_types = ("boxes", "oriented", "points")
    lightweight = True
    quantise_activations = True

    def network(self, spec: ModelSpec, parts: "UserParts") -> "Network":
        from duskdet.models.dusk.network import DuskNetwork

        return DuskNetwork(spec, self.config(spec), parts)

    def crops(self, side: int) -> Crops:
        """A batch has about as many pixels as one image of 512 x 512, whatever the size of the crops."""
        return Crops(side, max(8, round(512**2 / side**2)))
