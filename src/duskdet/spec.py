"""What a model is: its architecture and all that prediction needs. Stored inside every weights file and export."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError

from duskdet.errors import InputError, explain
from duskdet.types import CAMERAS, Camera

SPEC_KEY = "duskdet"
"""The metadata entry that holds the spec, in safetensors, ONNX and OpenVINO files alike."""
STRIDE = 32
"""Every network takes images whose sides are multiples of this."""

BoxType = Literal["boxes", "oriented", "points"]
Fusion = Literal["meaf", "bef", "mf", "stack", "visible", "infrared"]
Reconstruction = Literal["none", "light", "full"]
HeadLevels = Literal["4", "4-8-16"]
SuppressionMethod = Literal["nms", "gis", "merge"]
# The bounds keep a stranger's weights file from asking for a network that fills the memory.
Width = Annotated[int, Field(ge=8, le=1024)]
Depth = Annotated[int, Field(ge=0, le=16)]


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    def replace(self, **changes: object) -> Self:
        """A copy with these fields changed, checked like a new value."""
        stated = {name: getattr(self, name) for name in self.model_fields_set}
        return self.model_validate(stated | changes)


class Versioned(Frozen):
    """Something that users store."""

    format_version: int = 1

    @classmethod
    def parse(cls, text: str | bytes, source: Path) -> Self:
        try:
            stored = json.loads(text)
            if isinstance(stored, dict) and stored.get("format_version", 1) not in (1, "1"):
                raise InputError(source, f"has format version {stored['format_version']}; upgrade duskdet to open it")
            return cls.model_validate(stored)
        except ValidationError as error:
            raise InputError(source, explain(error)) from None
        except (ValueError, RecursionError) as error:
            raise InputError(source, f"is not valid JSON ({error})") from None


class Dusk(Frozen):
    family: Literal["dusk"] = "dusk"
    widths: tuple[Width, Width, Width, Width] = (32, 64, 96, 128)
    """Channels at strides 4, 8, 16 and 32."""
    depths: tuple[Depth, Depth, Depth, Depth] = (0, 1, 1, 1)
    """Residual blocks at those strides."""


class Isdg(Frozen):
    family: Literal["isdg"] = "isdg"
    ibc: bool = True
    dysparse: bool = True
    sasd: bool = True


class Esm(Frozen):
    family: Literal["esm"] = "esm"
    fusion: Fusion = "meaf"
    pooling: Literal["iaspp", "spp"] = "iaspp"
    pooling_width: Width = 160
    outer_depth: Depth = 3
    """Bottlenecks in layers 2 and 13."""
    levels: HeadLevels = "4"
    anchors: tuple[tuple[PositiveFloat, PositiveFloat], ...] | None = None
    """Three (width, height) per level, in network pixels. None means YOLOv5's."""
    reconstruction: Reconstruction = "light"


Architecture = Annotated[Dusk | Isdg | Esm, Field(discriminator="family")]


class ThermalRule(Frozen):
    """Maps infrared values v to `level + gain * asinh(2 (v - median) / spread)`, which has no unit."""

    level: float = 96
    gain: float = 64
    keep_8bit: bool = False
    """Pass 8-bit images through: on maps the fourth band is a reflectance, whose absolute value matters."""


class Suppression(Frozen):
    method: SuppressionMethod = "nms"
    iou: float = 0.5
    sigma: PositiveFloat = 0.5
    """GIS: the width of the decay."""
    above: float = 0.0
    """GIS: the CIoU above which a score decays."""
    floor: float = 0.03
    """The lowest score that is kept for evaluation."""


class ModelSpec(Versioned):
    name: str
    architecture: Architecture
    classes: Annotated[tuple[str, ...], Field(min_length=1, max_length=2000)]
    box_type: BoxType = Field(default="boxes", alias="shape")
    cameras: Annotated[tuple[Camera, ...], Field(min_length=1)] = CAMERAS
    pixel_scale: Annotated[float, Field(gt=0, le=8)] = 1.0
    """Network pixels per image pixel."""
    fit: Annotated[int, Field(ge=32, le=4096)] | None = None
    """If set, the longer side is scaled to this in place of `pixel_scale`, as the papers do."""
    fill: Annotated[int, Field(ge=0, le=255)] = 0
    """The value that pads an image."""
    pyramid: Annotated[int, Field(ge=1, le=4)] = 1
    """Levels searched, each a quarter the size of the last. More than one only if object sizes vary hugely."""
    longest: Annotated[float, Field(gt=0, le=4096)] = 128
    """The longest side that one level must find, in network pixels."""
    ground_m: PositiveFloat | None = None
    """Metres per image pixel, if trained on maps."""
    point_radius: PositiveFloat = 10
    """For point labels: how near a detection must be, in image pixels."""
    thermal: ThermalRule = ThermalRule()
    suppression: Suppression = Suppression()
    min_score: float = 0.25
    """The threshold with the best F1 on the validation data."""
    trained_on: str = Field(default="", repr=False)
    """Digests of the training images, joined by spaces."""
    perceptual_hashes: str = Field(default="", alias="looks", repr=False)
    """Likewise, perceptual hashes of a sample of them, which know an image again in another file format."""


PRESETS: dict[str, Dusk | Isdg | Esm] = {
    "dusk-n": Dusk(),
    "dusk-s": Dusk(widths=(48, 96, 144, 192), depths=(1, 2, 2, 1)),
    "isdg-net": Isdg(),
    "isdg-baseline": Isdg(ibc=False, dysparse=False, sasd=False),
    "isdg-ibc": Isdg(dysparse=False, sasd=False),
    "isdg-sasd": Isdg(ibc=False, dysparse=False),
    "isdg-dysparse": Isdg(ibc=False, sasd=False),
    "isdg-sasd-dysparse": Isdg(ibc=False),
    "isdg-ibc-dysparse": Isdg(sasd=False),
    "isdg-ibc-sasd": Isdg(dysparse=False),
    "esm-yolo-plus": Esm(),
    "esm-yolo": Esm(fusion="bef"),
    "esm-mf": Esm(fusion="mf"),
    "esm-stack": Esm(fusion="stack"),
    "esm-visible": Esm(fusion="visible"),
    "esm-infrared": Esm(fusion="infrared"),
    "esm-no-reconstruction": Esm(reconstruction="none"),
    "esm-full-reconstruction": Esm(reconstruction="full"),
    "esm-three-levels": Esm(levels="4-8-16"),
    "esm-baseline": Esm(fusion="mf", pooling="spp", outer_depth=1),
}


def preset_spec(name: str, classes: tuple[str, ...]) -> ModelSpec:
    """An untrained preset, with the suppression that its family publishes."""
    architecture = PRESETS[name]
    if isinstance(architecture, Isdg):
        suppression = Suppression(method="gis" if name == "isdg-net" else "nms", iou=0.7, floor=0.001)
    else:
        suppression = Suppression(iou=0.6, floor=0.001) if isinstance(architecture, Esm) else Suppression()
    return ModelSpec(name=name, architecture=architecture, classes=classes, suppression=suppression)
