"""`info`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from duskdet.api.load import load
from duskdet.errors import require
from duskdet.model_files import HOT_SPOTS, bundled_names, is_hub_model, locate, spec_of_weights
from duskdet.models.families import family_of, preset_names, preset_spec
from duskdet.spec import COST_SIDE, BoxType, ModelSpec
from duskdet.types import Camera
from duskdet.types.result import ABSENT, TypedResult

PRESET_CLASSES = 8


class _Listing(TypedResult):
    def sentences(self) -> list[str]:
        return [f"{key}: {_shown(value)}" for key, value in self.items() if value is not None]


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:,}" if type(value) is int else str(value)


class Catalogue(_Listing):
    presets: list[str]
    bundled: list[str]


class ModelInfo(_Listing):
    """A trained model also has the fields of its `ModelSpec`."""

    name: str
    parameters: int | None
    gflops: float | None
    input_size: int = ABSENT
    architecture: dict[str, Any]
    format_version: int = ABSENT
    backbone: str = ABSENT
    classes: list[str] = ABSENT
    shape: BoxType = ABSENT
    cameras: list[Camera] = ABSENT
    pixel_scale: float = ABSENT
    frame_sides: list[int] = ABSENT
    any_camera: bool = ABSENT
    fixed_scale: bool = ABSENT
    fit: int | None = ABSENT
    fill: int = ABSENT
    pyramid: int = ABSENT
    longest: float = ABSENT
    ground_m: float | None = ABSENT
    point_radius: float = ABSENT
    thermal: dict[str, Any] = ABSENT
    suppression: dict[str, Any] = ABSENT
    min_score: float = ABSENT


def info(model: str | Path | None = None) -> Catalogue | ModelInfo:
    """The presets and bundled models; or the settings, size and cost of one. A preset is counted with 8 classes."""
    if model is None:
        return Catalogue(presets=preset_names(), bundled=sorted([*bundled_names(), HOT_SPOTS]))
    if model in preset_names():
        require("torch", "train", "Counting a preset's size")
        spec = preset_spec(str(model), tuple(f"class {index}" for index in range(PRESET_CLASSES)))
        return ModelInfo(name=spec.name, **cost(spec), architecture=spec.architecture.model_dump(mode="json"))
    weights = None if model == HOT_SPOTS or is_hub_model(model) else locate(model, preset_names()).weights
    spec = spec_of_weights(weights) if weights else load(model).spec
    return ModelInfo(**spec.model_dump(mode="json", exclude={"trained_on", "perceptual_hashes"}), **cost(spec))


def cost(spec: ModelSpec) -> dict[str, Any]:
    """Counts convolution and linear layers, before norms are folded and without any training-only branch."""
    if not (find_spec("torch") and family_of(spec).name):
        return {"parameters": None, "gflops": None}
    from duskdet.models import cost

    parameters, gflops = cost.cost(spec)
    return {"parameters": parameters, "gflops": round(gflops, 2), "input_size": COST_SIDE}
