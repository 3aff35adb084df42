"""What a training step is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from duskdet.types import Array, Detections

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class Batch:
    images: "Array | Tensor"
    """(B, H, W, 4) uint8."""
    labels: Detections
    """Of all the images, in their pixels. The network is neither rewarded nor blamed for ignored ones."""
    image_index: Array
    """(N,) which image each label is in; never decreasing."""

    @classmethod
    def of(cls, images: Array, labels: Sequence[Detections]) -> "Batch":
        return cls(
            images, Detections.concatenate(labels), np.repeat(np.arange(len(labels)), [len(part) for part in labels])
        )


class Sampler(Protocol):
    """Each batch follows from the seed and the step alone, which is what makes a resumed run exact."""

    steps_per_epoch: int

    def batch(self, step: int, progress: float) -> Batch:
        """`progress` runs from 0 to 1 over the training."""
