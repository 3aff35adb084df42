"""`evaluate`."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from duskdet.api.advice import Adviser
from duskdet.api.data import described, open_checked
from duskdet.api.load import Model, as_detector
from duskdet.datasets.dataset import cameras_of
from duskdet.datasets.protocols import benchmark
from duskdet.errors import InputError, UsageError
from duskdet.evaluation.assessment import Assessment, assess
from duskdet.evaluation.external import DetectionsLike, read_external
from duskdet.evaluation.result import Evaluation
from duskdet.evaluation.splits import scored_records
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.inference.infer import padded
from duskdet.io import files
from duskdet.model_files import WEIGHTS, spec_of_weights, with_image_hashes
from duskdet.settings import ProtocolName, Rule
from duskdet.spec import ModelSpec
from duskdet.types import CAMERAS, Array, Camera, Detections

if TYPE_CHECKING:
    from duskdet.models.network import Network

_MAX_FEATURE_SIDE = 1024


def evaluate(
    data: str | Path,
    model: Model | None = None,
    *,
    detections: DetectionsLike | None = None,
    split: str | None = None,
    only: Camera | None = None,
    report: str | Path | None = None,
    rule: Rule | None = None,
    protocol: ProtocolName | None = None,
    fold: int | None = None,
    rig: str | Path | None = None,
    in_depth: bool = False,
) -> Evaluation:
    """Score a model, or another detector's `detections`, on labelled data. `in_depth` adds all that a report shows."""
    if (model is None) == (detections is None):
        raise UsageError("give either a model or another detector's detections")
    if only not in (None, *CAMERAS) or (only and model is None):
        raise UsageError(f"only must be visible or infrared, and needs a model; '{only}' was given")
    if rule not in (None, *get_args(Rule)):
        raise UsageError(f"there is no rule '{rule}'; choose from {', '.join(get_args(Rule))}")
    if report:
        files.ensure_new(Path(report))
    published = benchmark(protocol) if protocol else None
    if published:
        split, rule = split or published.split, rule or published.rule
    detector = None if model is None else as_detector(model)
    spec = with_image_hashes(detector.spec, detector.engine.file) if detector else None
    dataset = open_checked(described(data, protocol, fold, rig))
    records, split = scored_records(dataset, split, spec)
    validation = ValidationSet(dataset, records, rule or "coco", only)
    in_depth = in_depth or bool(report)

    if detector and spec:
        _check_cameras(spec, validation)
        validation, notes = validation.with_zooms(detector, spec)
        found = validation.detect(detector)
        notes += _advice(detector, validation, found)
        assessment = assess(spec, validation, found, split, in_depth, detector, notes)
        source = {"model": detector.engine.name}
    else:
        assert detections is not None
        external = read_external(detections, validation)
        assessment = assess(external.spec, validation, external.found, split, in_depth, notes=external.notes)
        source = {"detections": str(detections) if isinstance(detections, str | Path) else "FILE"}

    if report:
        from duskdet.web import pages

        options = {
            "split": split.replace(" ", "-"),
            "only": only,
            "rule": rule,
            "protocol": protocol,
            "fold": fold,
            "rig": rig,
        }
        network = _network_beside(detector.engine.file, assessment.spec) if detector else None
        write_report(Path(report), assessment, pages.command("evaluate", data, **source, **options), network)
    return assessment.metrics


def _advice(detector: Detector, validation: ValidationSet, found: list[Detections]) -> list[str]:
    adviser = Adviser(detector)
    for part, record in zip(found, validation.records, strict=True):
        adviser.see(part, record.size)
    return adviser.advice([record.files for record in validation.records if not record.files.window])


def _check_cameras(spec: ModelSpec, validation: ValidationSet) -> None:
    present = {camera for camera in cameras_of(validation.records) if validation.only in (None, camera)}
    if not present & set(spec.cameras):
        raise InputError(
            validation.dataset.root,
            f"has no {validation.only or spec.cameras[0]} images that the model, "
            f"trained on {' and '.join(spec.cameras)} ones, can use",
        )


def write_report(
    path: Path, assessment: Assessment, command: str, network: "Network | None", settings: dict[str, Any] | None = None
) -> None:
    """With a `network`, the report shows its fused features."""
    from duskdet.web import pages

    features = None if network is None else _fused_features(network, assessment)
    files.write(path, pages.evaluation_page(assessment, command, settings or {}, features))


def _network_beside(model_file: Path, spec: ModelSpec) -> "Network | None":
    """Exports give no features, so those come from the weights of the same model, if torch can build them."""
    weights = model_file if model_file.suffix == ".safetensors" else model_file.with_name(WEIGHTS)
    if spec.architecture.user_code or not (weights.is_file() and find_spec("torch")):
        return None
    stored = spec_of_weights(weights)
    if (stored.name, stored.classes, stored.min_score) != (spec.name, spec.classes, spec.min_score):
        return None
    from duskdet.models.weights import load_network

    return load_network(weights)


def _fused_features(network: "Network", assessment: Assessment) -> Array | None:
    """(C, h, w) for the first pair."""
    from duskdet.models.deployed import TorchBackend

    validation, spec = assessment.validation, assessment.spec
    pixels = validation.canvas(validation.records[0], spec).pixels
    if max(pixels.shape) > _MAX_FEATURE_SIDE:
        return None
    batch = padded(pixels, spec)
    features = TorchBackend(network, "cpu").fused(batch)[0]
    stride = batch.shape[1] // features.shape[1]
    rows, columns = (-(-side // stride) for side in pixels.shape[:2])
    return features[:, :rows, :columns]
