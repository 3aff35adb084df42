"""What users can set, each declared once."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from duskdet.spec import Frozen, SuppressionMethod
from duskdet.types import Camera

Rule = Literal["coco", "v5", "ramp", "cliff", "all-point"]
Runtime = Literal["auto", "torch", "onnxruntime", "openvino"]
Precision = Literal["auto", "float32", "bfloat16", "int8"]
ProtocolName = Literal["vedai-isdg", "vedai-esm", "dronevehicle-esm", "m3fd-isdg", "llvip-isdg"]
Device = Literal["auto", "cpu", "cuda"]
FULL_RATE_OBJECTS = 2000
"""Fine-tuning on fewer objects lowers the learning rates."""
Fold = Annotated[int, Field(ge=1, le=10)]


class Recipe(Frozen):
    """How to train, apart from which model and which seed."""

    model_config = ConfigDict(use_attribute_docstrings=True, coerce_numbers_to_str=True)

    minutes: PositiveFloat | None = None
    """Training time. The schedule stretches to fit it. 2, if no budget is given."""
    epochs: PositiveInt | None = None
    """Passes over the training pixels, in place of --minutes. Repeatable to the last bit."""
    oriented: bool = False
    """Learn oriented boxes (dusk only)."""
    only: Camera | None = None
    """Train on one camera."""
    devices: PositiveInt = 1
    """Processes that train together: one per GPU, or several on a CPU."""
    device: Device = "auto"
    """Where to train."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """By default bfloat16 where the hardware has it."""
    recipe: Literal["fast", "paper"] = "fast"
    """Ours, or the one that the model's paper publishes."""
    protocol: ProtocolName | None = None
    """A paper's classes, split, image size and AP rule."""
    fold: Fold | None = None
    """The VEDAI fold."""
    rig: str | None = None
    """A rig file, or 'aligned' to skip registration."""
    pixel_scale: Annotated[float, Field(gt=0, le=8)] | None = None
    """Network pixels per image pixel. By default from the object sizes."""
    image_size: Annotated[int, Field(ge=32, le=4096, multiple_of=32)] | None = None
    """Scale each image's longer side to this, in place of --pixel-scale."""
    crop: Annotated[int, Field(ge=32, le=16384, multiple_of=32)] | None = None
    """Side of a training crop in network pixels. By default from the object sizes."""
    batch_size: PositiveInt | None = None
    """Crops per step and process."""
    suppression: SuppressionMethod | None = None
    """How overlapping boxes are thinned. By default the family's own way."""
    view: Literal["auto", "level", "above"] = "auto"
    """Crops of views from above are turned and flipped upside down. By default judged from the data."""
    fusion: str | None = None
    """ESM: the fusion module. meaf, bef, mf, stack, visible or infrared."""
    reconstruction: str | None = None
    """ESM: the training-only branch. none, light or full."""
    levels: str | None = None
    """ESM: the strides of the head. 4 or 4-8-16."""
    tensorboard: bool = False
    """Also log to RUN/tensorboard."""

    @property
    def architecture_options(self) -> dict[str, str]:
        """The settings that change the network, as far as they are given."""
        return {name: value for name in ("fusion", "reconstruction", "levels") if (value := getattr(self, name))}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.minutes and self.epochs:
            raise ValueError("give minutes or epochs, not both")
        if self.pixel_scale and self.image_size:
            raise ValueError("give pixel_scale or image_size, not both")
        return self


class TrainSettings(Recipe):
    model: str = "dusk-n"
    """A preset, or a trained model to fine-tune."""
    scratch: bool = False
    """Start from random weights, and not from the bundled base model or the backbone's pretrained ones."""
    backbone: str | None = None
    """A pretrained timm model for the preset's backbone: a name such as resnet18.a1_in1k, or a folder."""
    seed: NonNegativeInt = 0
    """Decides the initial weights and every random draw."""
