"""`load`."""

import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from duskdet.errors import UsageError, explain
from duskdet.inference.detector import Detector
from duskdet.inference.runtimes import open_engine
from duskdet.model_files import HOT_SPOTS, is_hub_model, locate
from duskdet.models.families import preset_names
from duskdet.settings import Device, Precision, Runtime
from duskdet.spec import SuppressionMethod

Model = str | Path | Detector
DEFAULT_MODEL = "street"


def load(
    model: str | Path = DEFAULT_MODEL,
    runtime: Runtime = "auto",
    precision: Precision = "auto",
    suppression: SuppressionMethod | None = None,
    *,
    device: Device = "auto",
    pixel_scale: float | None = None,
    classes: Sequence[str] | None = None,
) -> Detector:
    """A bundled model, run folder, weights file or export, in the fastest runtime that is installed.

    `pixel_scale` is network pixels per image pixel, in place of whatever scale the model would choose.
    A transformers detector is `hub:ID` or its folder. `classes` are the prompt of an open-vocabulary one.
    """
    if model == HOT_SPOTS:
        from duskdet.inference.hot_spots import hot_spots_engine

        detector = Detector(hot_spots_engine())
    elif is_hub_model(model):
        from duskdet.inference.hub import hub_detector

        detector = hub_detector(os.fspath(model), classes, runtime, precision, device)
    else:
        detector = Detector(open_engine(locate(model, preset_names()), runtime, precision, device=device))
    spec = detector.spec
    try:
        if suppression:
            spec = spec.replace(suppression=spec.suppression.replace(method=suppression))
        if pixel_scale is not None:
            spec = spec.at_scale(pixel_scale)
    except ValidationError as error:
        raise UsageError(explain(error)) from None
    detector.spec = spec
    return detector


def as_detector(model: Model, classes: Sequence[str] | None = None) -> Detector:
    return model if isinstance(model, Detector) else load(model, classes=classes)
