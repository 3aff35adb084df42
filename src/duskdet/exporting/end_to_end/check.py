"""Comparing an end-to-end graph, in ONNX Runtime alone, with duskdet's own way from images to boxes."""

from dataclasses import replace

import numpy as np
import onnx

from duskdet.cameras.pairs import read_pair
from duskdet.datasets.scenes import scene
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.exporting.end_to_end.graph import CANVAS
from duskdet.exporting.parity import ExportRefusedError, Parity
from duskdet.inference.detector import Detector
from duskdet.inference.runtimes import import_onnxruntime
from duskdet.ops import boxes
from duskdet.ops.preprocess import prepare, warp
from duskdet.progress import counted
from duskdet.types import Array, Detections, Pair

_MAX_GREY_ERROR = 1.0
_CLEAR_MARGIN = 0.1
"""A detection that scores this far above the threshold must be found by both sides."""


class _Session:
    def __init__(self, model: onnx.ModelProto, classes: tuple[str, ...]) -> None:
        shown = onnx.ModelProto()
        shown.CopyFrom(model)
        shown.graph.output.append(onnx.helper.make_tensor_value_info(CANVAS, onnx.TensorProto.FLOAT, None))
        runtime = import_onnxruntime()
        options = runtime.SessionOptions()
        options.log_severity_level = 3
        self._session = runtime.InferenceSession(shown.SerializeToString(), options, ["CPUExecutionProvider"])
        self._classes = classes

    def run(self, pair: Pair) -> tuple[Detections, Array]:
        """The detections, and the canvas that they were found on. An absent camera is given as zeros."""
        width, height = pair.size
        visible = np.zeros((height, width, 3), np.uint8) if pair.visible is None else pair.visible
        infrared = np.zeros((height, width)) if pair.infrared is None else pair.infrared
        xyxy, score, class_id, canvas = self._session.run(
            None, {"visible": visible, "infrared": infrared.astype(np.float32)}
        )
        return Detections(xyxy, score, class_id, classes=self._classes), canvas


def ensure_same_on_drawn_scenes(source: Detector, model: onnx.ModelProto, name: object) -> None:
    """With the infrared image as a picture and as counts."""
    session, spec = _Session(model, source.spec.classes), source.spec
    for seed in (0, 1):
        pair = scene(seed)[0]
        if seed and pair.infrared is not None:
            pair = replace(pair, infrared=7000 + 9 * pair.infrared.astype(np.uint16))
        found, pixels = session.run(pair)
        canvas = prepare(pair, spec)
        if pixels.shape != canvas.pixels.shape or np.abs(pixels - canvas.pixels).mean() > _MAX_GREY_ERROR:
            raise ExportRefusedError(f"{name}: refused, as it prepares images differently from duskdet")
        expected = source.infer(canvas, spec.min_score)
        for first, second in ((expected, found), (found, expected)):
            clear = first[first.score > spec.min_score + _CLEAR_MARGIN]
            if len(clear) and np.mean(boxes.iou(clear.xyxy[:, None], second.xyxy).max(1, initial=0) > 0.5) < 0.7:
                raise ExportRefusedError(f"{name}: refused, as its boxes differ from those of its source")


def compare(source: Detector, model: onnx.ModelProto, validation: ValidationSet) -> Parity:
    """Both sides at the model's threshold, on the same view."""
    session, spec = _Session(model, source.spec.classes), source.spec
    expected, found = [], []
    for record in counted(validation.records, len(validation.records), "Comparing"):
        pair = _same_view(read_pair(record.files))
        expected.append(source.infer(prepare(pair, spec), spec.min_score))
        found.append(session.run(pair)[0])
    source_map50, export_map50 = (validation.score(side, spec).map50 or 0.0 for side in (expected, found))
    return Parity(source_map50, export_map50, len(validation.records))


def _same_view(pair: Pair) -> Pair:
    """Only what the graph is given: two plain arrays, of which the infrared one is registered already."""
    infrared, rig = pair.infrared, pair.infrared_to_visible
    if infrared is not None and rig is not None:
        seen = warp(np.ones(infrared.shape, np.float32), rig, pair.size) > 0.99
        infrared = np.where(seen, warp(infrared.astype(np.float32), rig, pair.size), np.float32("nan"))
    return Pair(pair.visible, infrared)
