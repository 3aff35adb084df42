"""What a data set is made of: labelled pairs, and the problems found while reading them."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from duskdet.types.basics import Array, Size
from duskdet.types.detections import Detections
from duskdet.types.pairs import PairFiles


def _no_boxes() -> Array:
    return np.zeros((0, 4), np.float32)


@dataclass(frozen=True, eq=False)
class Record:
    """One labelled pair of a data set, without its pixels."""

    files: PairFiles
    size: Size
    labels: Detections
    split: str | None = None
    digest: str = ""
    """Of the image file's content."""
    thumbnail: bytes = field(default=b"", repr=False)
    ground_m: float | None = None
    ignored_regions: Array = field(default_factory=_no_boxes)
    """(N, 4) xyxy that nobody labelled. Whatever lies there, of any class, is neither learnt nor scored."""
    hard_negatives: Array = field(default_factory=_no_boxes)
    """(N, 4) xyxy that are known to be background although a model took them for objects. Training aims at them."""
    infrared_digest: str = ""
    """Of the second file, if the pair has two."""


@dataclass(frozen=True)
class Problem:
    severity: Literal["error", "warning"]
    file: str
    message: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}"
