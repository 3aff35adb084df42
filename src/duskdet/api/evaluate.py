"""`evaluate`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from duskdet.api.data import chosen_split, described, open_checked
from duskdet.api.load import Model, as_detector
from duskdet.api.outcomes import Evaluation
from duskdet.datasets.dataset import cameras_of
from duskdet.datasets.protocols import benchmark
from duskdet.errors import InputError, UsageError
from duskdet.evaluation.assessment import Assessment, assess
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.infer import padded
from duskdet.io import files
from duskdet.model_files import WEIGHTS
from duskdet.settings import ProtocolName, Rule
from duskdet.types import CAMERAS, Array, Camera


def evaluate(
    data: str | Path,
    model: Model,
    *,
    split: str | None = None,
    only: Camera | None = None,
    report: str | Path | None = None,
    rule: Rule | None = None,
    protocol: ProtocolName | None = None,
    fold: int | None = None,
    rig: str | Path | None = None,
    in_depth: bool = False,
) -> Evaluation:
    """Score a model on labelled data. `in_depth` adds all that a `report` shows."""
    if only not in (None, *CAMERAS):
        raise UsageError(f"only must be visible or infrared, not '{only}'")
    if report:
        files.ensure_new(Path(report))
    detector = as_detector(model)
    dataset = open_checked(described(data, protocol, fold, rig))
    published = benchmark(protocol) if protocol else None
    records, split = chosen_split(dataset, split or (published.split if published else None))
    if not set(detector.spec.cameras) & set(cameras_of(records)) & {*([only] if only else CAMERAS)}:
        raise InputError(
            dataset.root,
            f"has no {only or ''} images that the model, trained on {' and '.join(detector.spec.cameras)} ones, can "
            "use",
        )
    validation = ValidationSet(dataset, records, rule or (published.rule if published else "coco"), only)
    assessment = assess(detector, validation, split, in_depth or bool(report))
    if report:
        from duskdet.web import pages

        name = detector.engine.name
        command = pages.command(
            "evaluate", data, model=name, split=split, only=only, rule=rule, protocol=protocol, fold=fold, rig=rig
        )
        write_report(Path(report), assessment, command)
    return Evaluation(assessment.metrics)


def write_report(path: Path, assessment: Assessment, command: str, settings: dict[str, Any] | None = None) -> None:
    from duskdet.web import pages

    files.write(path, pages.evaluation_page(assessment, command, settings or {}, _fused_features(assessment)))


def _fused_features(assessment: Assessment) -> Array | None:
    """(C, h, w) for the first pair. Exports do not give them, so this takes the weights beside one, and torch."""
    model = assessment.detector.engine.file
    weights = model if model.suffix == ".safetensors" else model.with_name(WEIGHTS)
    if not (weights.is_file() and find_spec("torch")):
        return None
    from duskdet.models.deployed import TorchBackend
    from duskdet.models.weights import load_network

    network, spec = load_network(weights), assessment.detector.spec
    pixels = assessment.validation.canvas(assessment.validation.records[0], assessment.detector).pixels
    if network.spec.trained_on != spec.trained_on or network.spec.name != spec.name or max(pixels.shape) > 1024:
        return None
    batch = padded(pixels, spec)
    features = TorchBackend(network, "cpu").fused(batch)[0]
    stride = batch.shape[1] // features.shape[1]
    return features[:, : -(-pixels.shape[0] // stride), : -(-pixels.shape[1] // stride)]
