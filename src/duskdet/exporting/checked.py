"""Writing an export, but only one that passes the comparison with its source."""

import logging
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import onnx

from duskdet.errors import UsageError, first_line
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.exporting import graph, parity, quantise
from duskdet.exporting.end_to_end import check
from duskdet.exporting.end_to_end.graph import end_to_end, ensure_supported
from duskdet.exporting.parity import Parity
from duskdet.inference.detector import Detector
from duskdet.inference.infer import padded
from duskdet.inference.runtimes import FLOAT32_KEY, open_engine
from duskdet.io import files
from duskdet.model_files import ONNX, OPENVINO, ModelFiles, locate, spec_of_weights
from duskdet.models.deployed import TorchBackend
from duskdet.models.network import Network
from duskdet.models.weights import load_network
from duskdet.ops.sampling import evenly_spaced
from duskdet.settings import Precision, Runtime
from duskdet.spec import ModelSpec
from duskdet.types import Array

ExportFormat = Literal["onnx", "openvino"]
_CALIBRATION_PAIRS, _CALIBRATION_SIDE = 48, 512
BFLOAT16_CHECK_PAIRS = 100
log = logging.getLogger(__name__)


def source_of(model: ModelFiles) -> tuple[Detector, onnx.ModelProto]:
    """The model as it was trained, and its float graph. With a user's modules, both are the run's ONNX file."""
    assert model.weights is not None
    if spec_of_weights(model.weights).architecture.user_code and model.graph:
        return Detector(open_engine(model, "onnxruntime")), onnx.load_from_string(model.graph.read_bytes())
    return Detector(open_engine(model, "torch")), graph.to_onnx(load_network(model.weights))


def write_export(
    model: ModelFiles, out: Path, format: ExportFormat, int8: bool, validation: ValidationSet | None
) -> Parity | None:
    """Returns the scores of both on `validation`. INT8 needs it, and tries ever more careful graphs."""
    source, float_graph = source_of(model)
    expected = parity.score(source, validation) if validation else 0
    runtime: Runtime = "onnxruntime" if format == "onnx" else "openvino"
    out.parent.mkdir(parents=True, exist_ok=True)
    with files.naming(out), TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
        result = None
        for candidate in _candidates(float_graph, source.spec, int8, validation):
            written = write_graph(candidate, format, Path(scratch))
            if not int8:
                exported = open_graph(written, runtime, "float32").engine.start(False)
                parity.ensure_same_outputs(source.engine.start(False), exported, source.spec, out)
            if validation is None:
                break
            result = Parity(expected, worst_score(written, runtime, validation), len(validation.records))
            if result.passed:
                break
            log.info("That loses too much (mAP50 %.1f against %.1f)", 100 * result.export_map50, 100 * expected)
        if result:
            result.ensure(out)
        _move(written, out)
    return result


def write_end_to_end(
    model: ModelFiles, out: Path, int8: bool, validation: ValidationSet | None, min_score: float | None
) -> Parity | None:
    """Like `write_export`, with the preprocessing, threshold and suppression inside the graph."""
    source, float_graph = source_of(model)
    source.spec = source.spec.replace(min_score=source.threshold(min_score))
    ensure_supported(source.spec)
    candidates = _candidates(float_graph, source.spec, int8, validation if int8 else None)
    result = None
    for candidate in candidates:
        whole = end_to_end(candidate, source.spec)
        if not int8:
            check.ensure_same_on_drawn_scenes(source, whole, out)
        result = check.compare(source, whole, validation) if validation else None
        if result is None or result.passed:
            break
    if result:
        result.ensure(out)
    files.write(out, whole.SerializeToString())
    return result


def with_checked_precision(float_graph: onnx.ModelProto, spec: ModelSpec, validation: ValidationSet) -> onnx.ModelProto:
    """Marks the graph so that it runs in float32 by default, if bfloat16 would cost it accuracy."""
    with TemporaryDirectory() as scratch:
        path = write_graph(float_graph, "onnx", Path(scratch))
        if not parity.loses_in_bfloat16(path, validation.sample(BFLOAT16_CHECK_PAIRS)):
            return float_graph
    log.info("The model loses accuracy in bfloat16, so it will run in float32")
    return graph.described(float_graph, spec, **{FLOAT32_KEY: "1"})


def ensure_exportable(network: Network) -> None:
    """For a user's modules, which tracing may fail on, or may tie to one image size."""
    modules = network.spec.architecture.user_code
    name = ", ".join(modules.modules) if modules else network.spec.name
    with TemporaryDirectory() as scratch:
        try:
            path = write_graph(graph.to_onnx(network), "onnx", Path(scratch))
            exported = open_graph(path, "onnxruntime", "float32").engine.start(False)
            parity.ensure_same_outputs(TorchBackend(network, "cpu"), exported, network.spec, "the export")
        except Exception as error:  # The exporter and the runtime share no narrower class.
            raise UsageError(
                f"{name} cannot be exported to ONNX for images of any size ({first_line(error)}). Use operators of "
                f"opset {graph.OPSET}, and take sizes from the tensors without turning them into Python numbers"
            ) from error


def _candidates(
    float_graph: onnx.ModelProto, spec: ModelSpec, int8: bool, validation: ValidationSet | None
) -> Iterator[onnx.ModelProto]:
    if validation is None:
        yield float_graph
    elif int8:
        yield from quantise.candidates(float_graph, spec, calibration_batches(validation, spec))
    else:
        yield with_checked_precision(float_graph, spec, validation)


def calibration_batches(validation: ValidationSet, spec: ModelSpec) -> list[Array]:
    records = validation.dataset.split("train") or validation.dataset.records
    canvases = [validation.canvas(record, spec) for record in evenly_spaced(records, _CALIBRATION_PAIRS)]
    # Either camera may be lost later, and the ranges must cover that too.
    canvases += [canvas.only(camera) for canvas in canvases[::8] for camera in spec.cameras]
    return [padded(canvas.pixels[:_CALIBRATION_SIDE, :_CALIBRATION_SIDE], spec) for canvas in canvases]


def write_graph(candidate: onnx.ModelProto, format: ExportFormat, scratch: Path) -> Path:
    """Returns the ONNX or XML file."""
    (scratch / ONNX).write_bytes(candidate.SerializeToString())
    if format == "onnx":
        return scratch / ONNX
    (scratch / "export").mkdir(exist_ok=True)
    graph.to_openvino(scratch / ONNX, scratch / "export" / OPENVINO)
    return scratch / "export" / OPENVINO


def _move(written: Path, out: Path) -> None:
    """An OpenVINO model is two files: in a folder, or side by side if `out` names the XML file."""
    if out.suffix.lower() == ".xml":
        written.with_suffix(".bin").replace(out.with_suffix(".bin"))
    whole = written if out.suffix.lower() in (".onnx", ".xml") else written.parent
    with files.atomic(out) as temporary:
        whole.replace(temporary)


def open_graph(path: Path, runtime: Runtime = "auto", precision: Precision = "auto") -> Detector:
    return Detector(open_engine(locate(path), runtime, precision, device="cpu"))


def worst_score(path: Path, runtime: Runtime, validation: ValidationSet) -> float:
    """In the format's own runtime, and in the one that `load` would pick: they round INT8 differently."""
    detectors = {detector.runtime: detector for detector in (open_graph(path, runtime), open_graph(path))}
    return min(parity.score(detector, validation) for detector in detectors.values())
