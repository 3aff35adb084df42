"""Finding a model's files from what the user calls it: a bundled name, a run folder, weights or an export."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from duskdet.errors import InputError
from duskdet.spec import SPEC_KEY, ModelSpec

BUNDLED = Path(__file__).parent / "bundled"
BASE = "base"
"""The bundled model that training starts from."""
HOT_SPOTS = "hot-spots"
"""The one bundled model that has no files."""
HUB_PREFIX, HUB_CONFIG = "hub:", "config.json"
WEIGHTS, ONNX, INT8, OPENVINO = "model.safetensors", "model.onnx", "model.int8.onnx", "model.xml"
SETTINGS, METRICS, CHECKPOINT, REPORT = "settings.json", "metrics.json", "checkpoint.safetensors", "report.html"
_MAX_HEADER_BYTES = 100 << 20


@dataclass(frozen=True)
class ModelFiles:
    name: str
    weights: Path | None = None
    graph: Path | None = None
    """ONNX, or OpenVINO's XML."""
    int8: Path | None = None
    """An INT8 export that passed its check against `weights`."""
    folder: Path | None = None


def bundled_names() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{WEIGHTS}"))


def is_hub_model(model: str | Path) -> bool:
    """Whether it is a transformers model, by name or as a folder. Its weights file may have the name of duskdet's."""
    if os.fspath(model).startswith(HUB_PREFIX):
        return True
    config = Path(model, HUB_CONFIG)
    return config.is_file() and b'"model_type"' in config.read_bytes()


def locate(model: str | Path, presets: Collection[str] = ()) -> ModelFiles:
    """A bundled name means the bundled model, unless a folder of that name holds a model too.

    `presets` are other names that the user may have meant.
    """
    path, model = Path(model), os.fspath(model)
    if is_hub_model(model):
        cause = "is a transformers model, which can predict but not be trained or exported"
        raise InputError(model, f"{cause}; `duskdet label` turns what it finds into data to train on")
    if model in bundled_names() and not any((path / name).is_file() for name in (WEIGHTS, ONNX, OPENVINO)):
        path = BUNDLED / model
    if path.is_dir():
        weights, onnx, int8, xml = (
            path / name if (path / name).is_file() else None for name in (WEIGHTS, ONNX, INT8, OPENVINO)
        )
        if weights or onnx or xml:
            return ModelFiles(model, weights, onnx or xml, int8, path)
        unfinished = f"; it is an unfinished run: `duskdet train --resume {path}`" if (path / SETTINGS).exists() else ""
        raise InputError(path, f"holds no model{unfinished}")
    if path.is_file():
        if path.suffix.lower() in (".onnx", ".xml"):
            return ModelFiles(model, graph=path)
        if path.suffix.lower() == ".safetensors":
            return ModelFiles(model, weights=path)
        raise InputError(
            path, "is not a .safetensors, .onnx or .xml file; pickled weights can run code and are never opened"
        )
    if model == HOT_SPOTS:
        raise InputError(model, "is a rule without weights, so it can predict but not be trained or exported")
    if model in presets:
        raise InputError(
            model, f"is a preset without weights; train it first, or use one of: {', '.join(bundled_names())}"
        )
    near = get_close_matches(model, [*presets, *bundled_names(), HOT_SPOTS], 1)
    raise InputError(
        model, "is no file, run folder, preset or bundled model" + (f"; did you mean {near[0]}?" if near else "")
    )


def weights_of(model: ModelFiles) -> Path:
    if model.weights is None:
        raise InputError(model.name, "is an export; this needs the run folder or its model.safetensors")
    return model.weights


def spec_from(metadata: dict[str, str], path: Path) -> ModelSpec:
    if SPEC_KEY not in metadata:
        raise InputError(path, "was not written by duskdet: it holds no model description")
    return ModelSpec.parse(metadata[SPEC_KEY], path)


def metadata_of(weights: Path) -> dict[str, str]:
    """A safetensors file starts with the length of its JSON header, so this needs no torch."""
    with weights.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        try:
            return dict(json.loads(file.read(length if length < _MAX_HEADER_BYTES else 0)).get("__metadata__", {}))
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise InputError(weights, "is truncated or not a safetensors file") from None


def with_image_hashes(spec: ModelSpec, model_file: Path) -> ModelSpec:
    """The spec with the hashes of its training images, if the model is bundled or still lies in its run folder."""
    if model_file.parent.parent == BUNDLED:
        stored = spec_of_weights(model_file.with_name(WEIGHTS))
        return spec.replace(trained_on=stored.trained_on, perceptual_hashes=stored.perceptual_hashes)
    settings = model_file.with_name(SETTINGS)
    with suppress(OSError, ValueError, KeyError, TypeError):
        planned = ModelSpec.model_validate(json.loads(settings.read_bytes())["spec"])
        if (planned.name, planned.classes) == (spec.name, spec.classes):
            return spec.replace(trained_on=planned.trained_on, perceptual_hashes=planned.perceptual_hashes)
    return spec


def spec_of_weights(weights: Path) -> ModelSpec:
    return spec_from(metadata_of(weights), weights)
