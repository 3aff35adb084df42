"""What users can set, each declared once: training settings, data descriptions and the papers' protocols."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from duskdet.spec import Frozen, Fusion, HeadLevels, Reconstruction, SuppressionMethod
from duskdet.types import Camera

Rule = Literal["coco", "v5", "ramp", "cliff", "all-point"]
Runtime = Literal["auto", "torch", "onnxruntime", "openvino"]
Precision = Literal["auto", "float32", "bfloat16", "int8"]
LabelFormat = Literal["yolo", "dota", "vedai", "voc", "coco", "points", "geojson"]
ProtocolName = Literal["vedai-isdg", "vedai-esm", "dronevehicle-esm", "m3fd-isdg", "llvip-isdg"]
Fold = Annotated[int, Field(ge=1, le=10)]


class Description(Frozen):
    """What a data folder cannot say about itself. Paths are relative to `path`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: Path = Path()
    visible: str | None = None
    """A folder or a pattern such as `*_W.JPG`; likewise `infrared`, `stacked` and `labels`."""
    infrared: str | None = None
    stacked: str | None = None
    labels: str | None = None
    format: LabelFormat | None = None
    names: list[str] | dict[int, str] | None = None
    """The class of each number in YOLO labels."""
    classes: dict[str, Annotated[str, Field(min_length=1)] | None] = Field(default_factory=dict)
    """Old name to new name, or to null to drop the class. `*` stands for all others."""
    labels_from: Camera | None = None
    rig: str | None = None
    """A rig file, or `aligned`."""
    train: str | None = None
    """A folder, or a file that lists ids; likewise `val` and `test`."""
    val: str | None = None
    test: str | None = None
    fold: Fold = 1
    resolution: Literal[512, 1024] | None = None
    point_radius: PositiveFloat | None = None
    held_out: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Ignore given splits, and hold out this share by a seeded shuffle, as some papers do."""


class Benchmark(Frozen):
    """How a paper uses a public data set."""

    description: Description = Description()
    image_size: int | None
    rule: Rule
    split: str
    train_resolution: Literal[1024] | None = None
    models: tuple[str, ...]
    """The rows of the paper's table that duskdet implements."""


_VEDAI_EIGHT: dict[str, str | None] = {"plane": None, "motorcycle": None, "bus": None}
_ISDG_ROWS = ("isdg-baseline", "isdg-net")
_ISDG_ABLATION = ("isdg-ibc", "isdg-sasd", "isdg-dysparse", "isdg-sasd-dysparse", "isdg-ibc-dysparse", "isdg-ibc-sasd")
_ESM_ROWS = ("esm-yolo", "esm-yolo-plus")


def benchmark(name: ProtocolName) -> Benchmark:
    if name == "vedai-isdg":
        description = Description(classes=_VEDAI_EIGHT, resolution=512, held_out=311 / 1246)
        models = (_ISDG_ROWS[0], *_ISDG_ABLATION, _ISDG_ROWS[1])
        return Benchmark(description=description, image_size=512, rule="ramp", split="val", models=models)
    if name == "vedai-esm":
        return Benchmark(
            description=Description(classes=_VEDAI_EIGHT, resolution=512),
            image_size=512,
            rule="v5",
            split="val",
            train_resolution=1024,
            models=("esm-baseline", "esm-stack", "esm-visible", "esm-infrared", *_ESM_ROWS),
        )
    if name == "dronevehicle-esm":
        description = Description(labels_from="infrared", rig="aligned")
        return Benchmark(description=description, image_size=None, rule="v5", split="test", models=_ESM_ROWS)
    if name == "m3fd-isdg":
        description = Description(held_out=0.2, rig="aligned")
        return Benchmark(description=description, image_size=512, rule="ramp", split="val", models=_ISDG_ROWS)
    return Benchmark(
        description=Description(rig="aligned"), image_size=512, rule="ramp", split="test", models=_ISDG_ROWS
    )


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
    device: Literal["auto", "cpu", "cuda"] = "auto"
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
    crop: Annotated[int, Field(ge=64, le=2048, multiple_of=32)] | None = None
    """Side of a training crop in network pixels. By default from the object sizes."""
    batch_size: PositiveInt | None = None
    """Crops per step and process."""
    suppression: SuppressionMethod | None = None
    """How overlapping boxes are thinned. By default the family's own way."""
    fusion: Fusion | None = None
    """ESM: the fusion module."""
    reconstruction: Reconstruction | None = None
    """ESM: the training-only branch."""
    levels: HeadLevels | None = None
    """ESM: the strides of the head."""
    tensorboard: bool = False
    """Also log to RUN/tensorboard."""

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
    """Start dusk-n from random weights, and not from those of the bundled street model."""
    seed: NonNegativeInt = 0
    """Decides the initial weights and every random draw."""
