"""`info`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from duskdet.api.load import load
from duskdet.api.outcomes import Figures
from duskdet.errors import require
from duskdet.model_files import bundled_names, locate, spec_of_weights
from duskdet.spec import PRESETS, ModelSpec, preset_spec

SIDE, PRESET_CLASSES = 512, 8


class Info(Figures):
    def sentences(self) -> list[str]:
        def shown(value: Any) -> str:
            return (
                ", ".join(map(str, value))
                if isinstance(value, list)
                else f"{value:,}"
                if type(value) is int
                else str(value)
            )

        return [f"{key}: {shown(value)}" for key, value in self.items() if value is not None]


def info(model: str | Path | None = None) -> Info:
    """The presets and bundled models; or the settings, size and cost of one. A preset is counted with 8 classes."""
    if model is None:
        return Info(presets=list(PRESETS), bundled=bundled_names())
    if model in PRESETS:
        require("torch", "train", "Counting a preset's size")
        spec = preset_spec(str(model), tuple(f"class {index}" for index in range(PRESET_CLASSES)))
        return Info(name=model, **cost(spec), architecture=spec.architecture.model_dump(mode="json"))
    located = locate(model)
    spec = spec_of_weights(located.weights) if located.weights else load(model).spec
    stored = spec.model_dump(mode="json", exclude={"trained_on", "perceptual_hashes"})
    return Info(stored | (cost(spec) if find_spec("torch") else {"parameters": None, "gflops": None}))


def cost(spec: ModelSpec) -> dict[str, Any]:
    """Counts convolution and linear layers, before norms are folded and without the reconstruction branch."""
    from duskdet.models import deployed

    parameters, gflops = deployed.cost(spec, SIDE)
    return {"parameters": parameters, "gflops": round(gflops, 2), "input_size": SIDE}
