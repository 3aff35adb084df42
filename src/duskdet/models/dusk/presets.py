"""dusk's options and presets."""

from duskdet.models.family import Depth, Preset, Width
from duskdet.spec import Frozen


class DuskConfig(Frozen):
    widths: tuple[Width, Width, Width, Width] = (32, 64, 128, 128)
    """Channels at strides 4, 8, 16 and 32."""
    depths: tuple[Depth, Depth, Depth, Depth] = (0, 1, 2, 1)
    """Residual blocks at those strides."""


PRESETS = {
    "dusk-n": Preset(DuskConfig()),
    "dusk-s": Preset(DuskConfig(widths=(48, 96, 144, 192), depths=(1, 2, 2, 1))),
}
