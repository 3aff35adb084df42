"""What a model is: its architecture and all that prediction needs. Stored inside every weights file and export."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from duskdet.errors import InputError, explain
from duskdet.types import CAMERAS, Camera

SPEC_KEY = "duskdet"
"""The metadata entry that holds the spec, in safetensors, ONNX and OpenVINO files alike."""
STRIDE = 32
"""Every network takes images whose sides are multiples of this."""

COST_SIDE = 512
"""GFLOPs are counted for one square image of this side."""

ANY_CLASSES = ("object",)
"""Of a network whose classes the data will decide."""

BoxType = Literal["boxes", "oriented", "points"]
SuppressionMethod = Literal["nms", "gis", "merge"]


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
            version = stored.get("format_version", 1) if isinstance(stored, dict) else 1
            newest = cls.model_fields["format_version"].default
            if str(version) not in map(str, range(1, newest + 1)):
                raise InputError(source, f"has format version {version}; upgrade duskdet to open it")
            return cls.model_validate(stored)
        except ValidationError as error:
            raise InputError(source, explain(error)) from None
        except (ValueError, RecursionError) as error:
            raise InputError(source, f"is not valid JSON ({error})") from None


class UserCode(Frozen):
    """Says that a network holds modules of a user's own. No file carries their code, so it cannot be built again."""

    modules: tuple[str, ...]
    """The names of their classes."""
    parameters: int
    gflops: float


class Architecture(Frozen):
    """A family's name, and beside it the options that only that family reads."""

    model_config = ConfigDict(extra="allow")

    family: str
    user_code: UserCode | None = Field(default=None, exclude_if=lambda value: value is None)

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class ThermalRule(Frozen):
    """Maps infrared values v to `level + gain * asinh(2 (v - median) / spread)`, which has no unit."""

    level: float = 96
    gain: float = 64
    keep_8bit: bool = False
    """Pass 8-bit images through: on maps the fourth band is a reflectance, whose absolute value matters."""
    scale_reflectance: bool = Field(default=False, exclude_if=lambda value: not value)
    """Scale a reflectance of more than 8 bits linearly from its white level, like its 8-bit twin."""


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
    format_version: int = 2
    """Version 1 lacks the fields that are left out at their defaults, and opens with those defaults."""
    name: str
    architecture: Architecture
    backbone: Annotated[str, Field(pattern=r"^\w+$")] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )
    """The timm architecture that takes the place of the family's own backbone."""
    classes: Annotated[tuple[str, ...], Field(min_length=1, max_length=2000)]
    box_type: BoxType = Field(default="boxes", alias="shape")
    cameras: Annotated[tuple[Camera, ...], Field(min_length=1)] = CAMERAS
    pixel_scale: Annotated[float, Field(gt=0, le=8)] = 1.0
    """Network pixels per image pixel."""
    frame_sides: tuple[PositiveInt, PositiveInt, PositiveInt] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )
    """Of the smallest, the median and the largest frame of the training data: the root of its number of pixels."""
    any_camera: bool = Field(default=False, exclude_if=lambda value: not value)
    """It is meant for other cameras than it was trained on, whose objects may be smaller in frames of the same size."""
    fixed_scale: bool = Field(default=False, exclude_if=lambda value: not value)
    """Keep `pixel_scale` for frames of any size."""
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
    """Digests of the training images, joined by spaces. Kept in a run's settings only."""
    perceptual_hashes: str = Field(default="", alias="looks", repr=False)
    """Likewise, perceptual hashes of a sample of them, which know an image again in another file format."""

    @property
    def chooses_scale(self) -> bool:
        """Whether frames of an unfamiliar size are tried at several scales.

        Not by a model of maps, whose size says nothing of their resolution, nor by one of points, which have no size.
        """
        of_maps = self.ground_m is not None and self.thermal.keep_8bit
        return not (self.fixed_scale or self.fit or of_maps or self.box_type == "points")

    def at_scale(self, pixel_scale: float) -> Self:
        """With this scale for every image, whatever its size or ground resolution."""
        # A point's radius is stated in image pixels, and must keep its size in those of the network.
        scaled = self.replace(pixel_scale=pixel_scale, fixed_scale=True, fit=None, ground_m=None)
        return scaled.replace(point_radius=self.point_radius * self.pixel_scale / pixel_scale)

    def as_newest_version(self) -> Self:
        return self.replace(format_version=ModelSpec.model_fields["format_version"].default)

    def without_image_hashes(self) -> Self:
        """As it goes into weights and exports, which users hand on. The hashes stay in the run's settings."""
        return self.replace(trained_on="", perceptual_hashes="")
