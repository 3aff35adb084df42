"""`load`."""

from pathlib import Path

from duskdet.inference.detector import Detector
from duskdet.inference.runtimes import open_engine
from duskdet.model_files import locate
from duskdet.settings import Precision, Runtime
from duskdet.spec import SuppressionMethod

Model = str | Path | Detector
DEFAULT_MODEL = "street"


def load(
    model: str | Path = DEFAULT_MODEL,
    runtime: Runtime = "auto",
    precision: Precision = "auto",
    suppression: SuppressionMethod | None = None,
) -> Detector:
    """A bundled model, run folder, weights file or export, in the fastest runtime that is installed."""
    detector = Detector(open_engine(locate(model), runtime, precision))
    if suppression:
        detector.spec = detector.spec.replace(suppression=detector.spec.suppression.replace(method=suppression))
    return detector


def as_detector(model: Model) -> Detector:
    return model if isinstance(model, Detector) else load(model)
