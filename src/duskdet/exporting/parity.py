"""Comparing an export with the weights that it came from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duskdet.datasets.scenes import scene
from duskdet.errors import DuskdetError
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.inference.infer import padded
from duskdet.inference.runtimes import open_engine
from duskdet.model_files import locate
from duskdet.ops.preprocess import prepare
from duskdet.spec import ModelSpec
from duskdet.types import Backend

MAX_LOSS = 0.01
"""Of mAP50."""


class ExportRefusedError(DuskdetError):
    """The export is not as good as its source."""


@dataclass(frozen=True)
class Parity:
    source_map50: float
    export_map50: float
    pairs: int

    @property
    def passed(self) -> bool:
        return self.source_map50 - self.export_map50 <= MAX_LOSS

    def ensure(self, name: object) -> None:
        if not self.passed:
            raise ExportRefusedError(
                f"{name}: refused, as it scores {100 * self.export_map50:.1f} mAP50 on {self.pairs} pairs "
                f"where its source scores {100 * self.source_map50:.1f}"
            )


def score(detector: Detector, validation: ValidationSet) -> float:
    return validation.run(detector).map50 or 0.0


def loses_in_bfloat16(path: Path, validation: ValidationSet) -> bool:
    """Whether the graph's default precision on this machine is bfloat16, and costs it accuracy."""
    model = locate(path)
    default = Detector(open_engine(model, device="cpu"))
    if default.precision != "bfloat16":
        return False
    exact = Detector(open_engine(model, "openvino", "float32"))
    return score(exact, validation) - score(default, validation) > MAX_LOSS


def ensure_same_outputs(source: Backend, export: Backend, spec: ModelSpec, name: object) -> None:
    """For float exports, whose raw outputs must match whatever the image shows. They see drawn scenes of two sizes."""
    for seed, size in enumerate(((256, 192), (160, 224))):
        batch = padded(prepare(scene(seed, size)[0], spec.replace(pixel_scale=1)).pixels, spec)
        outputs = zip(("boxes", "scores"), source(batch), export(batch), (0.5, 2e-3), strict=True)
        for what, expected, actual, tolerance in outputs:
            # A tie between neighbouring peaks or routes may fall either way.
            if (
                expected.shape != actual.shape
                or np.mean(~np.isclose(expected, actual, rtol=5e-3, atol=tolerance)) > 0.005
            ):
                raise ExportRefusedError(f"{name}: refused, as its {what} differ from those of its source")
