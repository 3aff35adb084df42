"""Find small objects in paired visible and infrared images."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duskdet.api.check import check
    from duskdet.api.compare import compare
    from duskdet.api.convert import convert
    from duskdet.api.create_model import create_model
    from duskdet.api.demo import demo
    from duskdet.api.evaluate import evaluate
    from duskdet.api.export import export
    from duskdet.api.info import info
    from duskdet.api.label import label
    from duskdet.api.load import load
    from duskdet.api.pair_dataset import PairDataset
    from duskdet.api.predict import predict, stream
    from duskdet.api.register import register
    from duskdet.api.review import review
    from duskdet.api.survey import survey
    from duskdet.api.track import track, track_events, track_stream
    from duskdet.api.train import train
    from duskdet.errors import DuskdetError
    from duskdet.inference.detector import Detector
    from duskdet.types import Detections

if "OMP_WAIT_POLICY" not in os.environ:
    # Left alone, torch's idle threads spin for milliseconds, and on a busy machine they starve those that have work.
    # OpenMP reads this once, when torch is imported.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")

__version__ = "0.1.0"
__all__ = [
    "Detections",
    "Detector",
    "DuskdetError",
    "PairDataset",
    "check",
    "compare",
    "convert",
    "create_model",
    "demo",
    "evaluate",
    "export",
    "info",
    "label",
    "load",
    "predict",
    "register",
    "review",
    "stream",
    "survey",
    "track",
    "track_events",
    "track_stream",
    "train",
]
_HOMES = {
    "Detections": "types",
    "Detector": "inference.detector",
    "DuskdetError": "errors",
    "stream": "api.predict",
    "PairDataset": "api.pair_dataset",
    "track_events": "api.track",
    "track_stream": "api.track",
}


def __getattr__(name: str) -> Any:
    """Each verb is imported when first used, so that a prediction never pays for training or reports."""
    if name not in __all__:
        raise AttributeError(f"module 'duskdet' has no attribute '{name}'")
    return getattr(import_module(f"duskdet.{_HOMES.get(name, f'api.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
