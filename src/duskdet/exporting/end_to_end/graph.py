"""A network's graph with the preprocessing before it and the suppression behind it."""

import json

import onnx
from onnx import TensorProto, compose, helper

from duskdet.errors import UsageError
from duskdet.exporting.end_to_end import pixels
from duskdet.exporting.end_to_end.builder import FLOAT, INT, Builder, Value
from duskdet.exporting.end_to_end.suppression import Found, suppress
from duskdet.exporting.graph import described
from duskdet.inference.runtimes import END_TO_END_KEY
from duskdet.ops.preprocess import PYRAMID_STEP, level_range
from duskdet.spec import ModelSpec

CANVAS = "canvas"
"""The name of the network's input before padding, (h, w, 4)."""


def ensure_supported(spec: ModelSpec) -> None:
    if spec.box_type == "oriented":
        raise UsageError(
            "--end-to-end gives horizontal boxes, and ONNX has no suppression for this model's oriented ones"
        )
    if spec.suppression.method == "merge":
        raise UsageError("--end-to-end suppresses by NMS or GIS, and this model merges its boxes")


def end_to_end(network: onnx.ModelProto, spec: ModelSpec) -> onnx.ModelProto:
    """Takes `visible` (H, W, 3) uint8 and `infrared` (h, w) float32. Gives `boxes`, `scores` and `classes`."""
    graph = Builder("end_to_end")
    visible = graph.value("visible")
    level = pixels.canvas(visible, graph.value("infrared"), spec)
    graph.name_output(level, CANVAS)
    weights = compose.add_prefix_graph(network.graph, "network/")
    parts = []
    for index in range(spec.pyramid):
        if index:
            sides = (pixels.scaled(level.side(axis).to(FLOAT), 1 / PYRAMID_STEP) for axis in (0, 1))
            level = pixels.resize(level, *sides)
        found = _detect(level, weights, spec, index)
        parts.append(found._replace(boxes=found.boxes * _frame(visible) / _frame(level)))
    found = parts[0]
    if spec.pyramid > 1:
        joined = Found(*(graph.op("Concat", *fields, axis=0) for fields in zip(*parts, strict=True)))
        found = suppress(joined, spec.suppression.replace(method="nms"), spec.min_score)
    for name, value in zip(Found._fields, found, strict=True):
        graph.name_output(value, name)

    inputs = [
        helper.make_tensor_value_info("visible", TensorProto.UINT8, ["visible_height", "visible_width", 3]),
        helper.make_tensor_value_info("infrared", FLOAT, ["infrared_height", "infrared_width"]),
    ]
    outputs = [
        helper.make_tensor_value_info("boxes", FLOAT, ["detections", 4]),
        helper.make_tensor_value_info("scores", FLOAT, ["detections"]),
        helper.make_tensor_value_info("classes", INT, ["detections"]),
    ]
    whole = helper.make_graph(graph.nodes, spec.name, inputs, outputs, weights.initializer)
    model = helper.make_model(whole, opset_imports=network.opset_import, ir_version=network.ir_version)
    return described(model, spec, **{END_TO_END_KEY: "1", "classes": json.dumps(spec.classes)})


def _frame(image: Value) -> Value:
    """Width, height, width, height."""
    return image.op("Shape").take([1, 0, 1, 0]).to(FLOAT)


def _detect(level: Value, weights: onnx.GraphProto, spec: ModelSpec, index: int) -> Found:
    """In the pixels of this level of the pyramid."""
    all_boxes, all_scores = _call(weights, pixels.padded_batch(level, spec), f"level{index}/")
    scores = all_scores.flat()
    slots = (scores >= max(spec.min_score, 1e-6)).op("NonZero").flat()
    boxes = all_boxes.take(0).take(slots / len(spec.classes))
    if spec.box_type == "points":
        found = Found(boxes, scores.take(slots), slots.op("Mod", len(spec.classes)))
        left, top, right, bottom = found.edges()
        x, y, frame = (left + right) * 0.5, (top + bottom) * 0.5, _frame(level)
        found = found.keep((x >= 0.0) & (y >= 0.0) & (x <= frame.take(0)) & (y <= frame.take(1)))
    else:
        found = Found(boxes.op("Relu").op("Min", _frame(level)), scores.take(slots), slots.op("Mod", len(spec.classes)))
        left, top, right, bottom = found.edges()
        found = found.keep(((right - left) * (bottom - top)).op("Greater", 0.0))
    found = suppress(found, spec.suppression, spec.min_score)
    if spec.pyramid == 1:
        return found
    low, high = level_range(spec, index)
    left, top, right, bottom = found.edges()
    long_side = (right - left).op("Max", bottom - top)
    return found.keep((long_side >= low / 1.25) & (long_side <= high * 1.25))


def _call(weights: onnx.GraphProto, images: Value, prefix: str) -> list[Value]:
    """A copy of the network's nodes on these images. All copies share the weights."""
    shared = {"", *(tensor.name for tensor in weights.initializer)}

    def renamed(name: str) -> str:
        if name == weights.input[0].name:
            return images.name
        return name if name in shared else prefix + name

    for node in weights.node:
        copy = onnx.NodeProto()
        copy.CopyFrom(node)
        copy.name = prefix + node.name if node.name else ""
        copy.input[:], copy.output[:] = map(renamed, node.input), map(renamed, node.output)
        images.graph.nodes.append(copy)
    return [images.graph.value(renamed(output.name)) for output in weights.output]
