"""`export`."""

import logging
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from duskdet.api.data import chosen_split, described, open_checked
from duskdet.api.load import load
from duskdet.api.outcomes import Figures
from duskdet.datasets.description import Description
from duskdet.errors import InputError, UsageError, require
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.infer import padded
from duskdet.io import files
from duskdet.model_files import ONNX, OPENVINO, SETTINGS, ModelFiles, locate
from duskdet.ops.sampling import evenly_spaced
from duskdet.settings import Runtime

log = logging.getLogger(__name__)
_CALIBRATION_PAIRS, _CHECKED_PAIRS, _CALIBRATION_SIDE = 48, 500, 512


class Export(Figures):
    def sentences(self) -> list[str]:
        if self.pairs:
            return [
                f"Wrote {self.path}: mAP50 {100 * self.export_map50:.1f}, against {100 * self.source_map50:.1f} for "
                f"its source, on {self.pairs} pairs."
            ]
        return [
            f"Wrote {self.path}: its outputs equal those of its source on drawn scenes. Give --data to compare them "
            "on real pairs."
        ]


def export(
    model: str | Path,
    out: str | Path,
    format: Literal["onnx", "openvino"] = "onnx",
    *,
    int8: bool = False,
    data: str | Path | None = None,
) -> Export:
    """Write an export, but only if it passes the comparison with its source. A run folder knows its own data."""
    out = Path(out)
    if format not in ("onnx", "openvino") or (format == "onnx") != (out.suffix.lower() == ".onnx"):
        raise UsageError(
            f"{out}: an ONNX export is a file that ends in .onnx; an OpenVINO one is a folder or a .xml file"
        )
    require("torch", "train", "Exporting")
    if format == "openvino":
        require("openvino", "openvino", "Exporting to OpenVINO")
    loose = out.suffix.lower() == ".xml"
    for path in (out, out.with_suffix(".bin")) if loose else (out,):
        files.ensure_new(path)
    located = locate(model)
    if located.weights is None:
        raise InputError(model, "is already an export; give the run folder or its model.safetensors")
    description = described(data) if data else _own_data(located)
    if int8 and description is None:
        raise UsageError("--int8 needs --data: real pairs to calibrate on and to check against")

    from duskdet.exporting import graph, parity, quantise
    from duskdet.models.weights import load_network

    source = load(located.weights, "torch")
    candidates = iter([graph.to_onnx(load_network(located.weights))])
    validation = None
    if description:
        dataset = open_checked(description)
        validation = ValidationSet(dataset, evenly_spaced(chosen_split(dataset, None)[0], _CHECKED_PAIRS))
        expected = parity.score(source, validation)
        if int8:
            canvases = [
                validation.canvas(record, source)
                for record in evenly_spaced(dataset.split("train") or dataset.records, _CALIBRATION_PAIRS)
            ]
            # Either camera may be lost later, and the ranges must cover that too.
            canvases += [canvas.only(camera) for canvas in canvases[::8] for camera in source.spec.cameras]
            batches = [
                padded(canvas.pixels[:_CALIBRATION_SIDE, :_CALIBRATION_SIDE], source.spec) for canvas in canvases
            ]
            candidates = quantise.candidates(next(candidates), source.spec, batches)

    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
        for candidate in candidates:
            folder = Path(scratch, "export")
            written = Path(scratch, ONNX)
            files.write(written, candidate.SerializeToString())
            if format == "openvino":
                folder.mkdir(exist_ok=True)
                graph.to_openvino(written, written := folder / OPENVINO)
            runtime: Runtime = "onnxruntime" if format == "onnx" else "openvino"
            if not int8:
                parity.ensure_same_outputs(source, load(written, runtime, "float32"), parity.drawn_batches(source), out)
            result = (
                parity.Parity(expected, _worst_score(written, runtime, validation), len(validation.records))
                if validation
                else None
            )
            if result is None or result.passed:
                break
            log.info("That loses too much (mAP50 %.1f against %.1f)", 100 * result.export_map50, 100 * expected)
        if result:
            result.ensure(out)
        if loose:
            written.with_suffix(".bin").replace(out.with_suffix(".bin"))
        (folder if format == "openvino" and not loose else written).replace(out)
    return Export(path=str(out), format=format, int8=int8, **(vars(result) if result else {"pairs": 0}))


def _worst_score(path: Path, runtime: Runtime, validation: ValidationSet) -> float:
    """In the format's own runtime, and in the one that `load` would pick: they round INT8 differently."""
    from duskdet.exporting import parity

    detectors = {detector.runtime: detector for detector in (load(path), load(path, runtime))}
    return min(parity.score(detector, validation) for detector in detectors.values())


def _own_data(model: ModelFiles) -> Description | None:
    from duskdet.training.plan import Plan

    if model.folder and (model.folder / SETTINGS).is_file():
        with suppress(InputError):
            description = Plan.parse(files.read_text(model.folder / SETTINGS), model.folder / SETTINGS).description
            return description if description.path.is_dir() else None
    return None
