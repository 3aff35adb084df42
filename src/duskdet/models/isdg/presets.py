"""ISDG-Net's three switches, and the eight rows of its ablation table."""

from duskdet.models.family import Preset
from duskdet.spec import Frozen, Suppression


class IsdgConfig(Frozen):
    ibc: bool = True
    dysparse: bool = True
    sasd: bool = True


# The paper does not say which rows use GIS. Here only the full model does.
_NMS = Suppression(method="nms", iou=0.7, floor=0.001)
_GIS = Suppression(method="gis", iou=0.7, floor=0.001)

PRESETS = {
    "isdg-net": Preset(IsdgConfig(), _GIS),
    "isdg-baseline": Preset(IsdgConfig(ibc=False, dysparse=False, sasd=False), _NMS),
    "isdg-ibc": Preset(IsdgConfig(dysparse=False, sasd=False), _NMS),
    "isdg-sasd": Preset(IsdgConfig(ibc=False, dysparse=False), _NMS),
    "isdg-dysparse": Preset(IsdgConfig(ibc=False, sasd=False), _NMS),
    "isdg-sasd-dysparse": Preset(IsdgConfig(ibc=False), _NMS),
    "isdg-ibc-dysparse": Preset(IsdgConfig(sasd=False), _NMS),
    "isdg-ibc-sasd": Preset(IsdgConfig(dysparse=False), _NMS),
}
