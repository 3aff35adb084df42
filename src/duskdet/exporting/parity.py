"""Comparing an export with the weights that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from duskdet.datasets.scenes import scene
from duskdet.errors import DuskdetError
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.inference.infer import padded
from duskdet.ops.preprocess import prepare
from duskdet.types import Array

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


def drawn_batches(detector: Detector) -> list[Array]:
    """For models that come without data: drawn scenes of two shapes."""
    spec = detector.spec.replace(pixel_scale=1)
    return [
        padded(prepare(scene(seed, size)[0], spec).pixels, spec) for seed, size in enumerate(((256, 192), (160, 224)))
    ]


def ensure_same_outputs(source: Detector, export: Detector, batches: Sequence[Array], name: object) -> None:
    """For float exports, whose raw outputs must match whatever the image shows."""
    ours, theirs = source.engine.start(False), export.engine.start(False)
    for batch in batches:
        for what, expected, actual, tolerance in zip(
            ("boxes", "scores"), ours(batch), theirs(batch), (0.5, 2e-3), strict=True
        ):
            # A tie between neighbouring peaks or routes may fall either way.
            if (
                expected.shape != actual.shape
                or np.mean(~np.isclose(expected, actual, rtol=5e-3, atol=tolerance)) > 0.005
            ):
                raise ExportRefusedError(f"{name}: refused, as its {what} differ from those of its source")
