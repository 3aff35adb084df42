"""The values that pass between layers. Coordinates are pixels, with (0, 0) at the image's top-left corner."""

from duskdet.types.basics import BANDS, CAMERAS, Array, Backend, Camera, Size, Window, size_of
from duskdet.types.detections import Detections
from duskdet.types.pairs import INFERRED, Encoding, Pair, PairFiles, Polarity
from duskdet.types.records import Problem, Record

__all__ = [
    "BANDS",
    "CAMERAS",
    "INFERRED",
    "Array",
    "Backend",
    "Camera",
    "Detections",
    "Encoding",
    "Pair",
    "PairFiles",
    "Polarity",
    "Problem",
    "Record",
    "Size",
    "Window",
    "size_of",
]
