"""Any detector of the transformers library as a model."""

import math
from collections.abc import Sequence

from duskdet.errors import InputError, require
from duskdet.inference.detector import Detector
from duskdet.inference.infer import infer
from duskdet.inference.runtimes import Engine, check_choices
from duskdet.ops.preprocess import PYRAMID_STEP, Canvas
from duskdet.settings import Device, Precision, Runtime
from duskdet.spec import Architecture, ModelSpec, Suppression
from duskdet.types import Detections

_TILE_SIDE = 1280
"""About the most that such models are trained on."""
_LONGEST_IN_A_TILE = 256
_MAX_LEVELS = 4


class HubDetector(Detector):
    """Such a model finds objects of any size, in a picture that it sees whole. So only a large image is cut into
    tiles, and it is also searched at coarser levels, down to one that fits a tile."""

    def infer(self, canvas: Canvas, min_score: float | None = None, concurrent: bool = False) -> Detections:
        tiles_across = max(*canvas.pixels.shape[:2], _TILE_SIDE) / _TILE_SIDE
        levels = min(1 + math.ceil(math.log(tiles_across, PYRAMID_STEP)), _MAX_LEVELS)
        spec = self.spec.replace(pyramid=levels)
        return infer(canvas, self.engine.start(concurrent), spec, self.threshold(min_score), _TILE_SIDE)


def hub_detector(
    name: str,
    classes: Sequence[str] | None = None,
    runtime: Runtime = "auto",
    precision: Precision = "auto",
    device: Device = "auto",
) -> Detector:
    """`classes` are the prompt of an open-vocabulary model. Any other model keeps its own."""
    check_choices(runtime, precision, device)
    if runtime not in ("auto", "torch") or precision == "int8":
        raise InputError(name, "runs only on torch, in float32 or bfloat16")
    require("torch", "hub", name)
    require("transformers", "hub", name)
    from duskdet.models.devices import pick_device
    from duskdet.models.hub.backend import HubBackend, usual_min_score
    from duskdet.models.hub.checkpoints import open_checkpoint

    chosen_device = pick_device(device)
    checkpoint = open_checkpoint(name)
    prompt = [classes] if isinstance(classes, str) else classes or []
    backend = HubBackend(checkpoint, prompt, chosen_device, precision == "bfloat16")
    min_score = usual_min_score(checkpoint)
    spec = ModelSpec(
        name=name,
        architecture=Architecture.model_validate({"family": "hub", "model_type": checkpoint.model_type}),
        classes=backend.classes,
        fixed_scale=True,
        longest=_LONGEST_IN_A_TILE,
        suppression=Suppression(floor=min(min_score / 10, Suppression().floor)),
        min_score=min_score,
    )
    chosen = "bfloat16" if precision == "bfloat16" else "float32"
    weights = checkpoint.weights[0]
    return HubDetector(Engine(spec, "torch", chosen, weights, lambda _: backend, name, requested=(runtime, precision)))
