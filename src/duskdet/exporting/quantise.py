"""INT8 by static quantisation, as standard QuantizeLinear and DequantizeLinear nodes that every runtime reads."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from duskdet.exporting.graph import described
from duskdet.inference.runtimes import INT8_KEY, import_onnxruntime
from duskdet.models.families import family_of
from duskdet.spec import ModelSpec
from duskdet.types import Array


class _Batches:
    def __init__(self, batches: Sequence[Array]) -> None:
        self._batches = iter(batches)

    def get_next(self) -> dict[str, Array] | None:
        return next(({"images": batch} for batch in self._batches), None)


def candidates(graph: onnx.ModelProto, spec: ModelSpec, batches: Sequence[Array]) -> Iterator[onnx.ModelProto]:
    """Quantised graphs from the fastest to the most careful, each leaving more layers in float than the last."""
    import_onnxruntime()
    from onnxruntime import quantization

    _unshare_weights(graph)
    convolutions = [node for node in graph.graph.node if node.op_type == "Conv"]
    shapes = {tensor.name: tensor.dims for tensor in graph.graph.initializer}
    # A few input channels mean a first or a depthwise layer. Those are cheap, and lose the most.
    dense = [node.name for node in convolutions if shapes.get(node.input[1], (0, 0))[1] >= 16]
    # OpenVINO cannot compile a rounding that follows the concatenation of a transposed map.
    transposed = {node.output[0] for node in graph.graph.node if node.op_type == "Transpose"}
    joined = {node.output[0] for node in graph.graph.node if node.op_type == "Concat" and transposed & {*node.input}}
    dense = [node.name for node in convolutions if node.name in dense and node.input[0] not in joined]
    if family_of(spec).quantise_activations:
        last = list(graph.graph.node).index(convolutions[-1])
        body = [node.name for node in graph.graph.node[: last + 1] if node.op_type in ("Conv", "Relu", "Add", "Resize")]
        choices = [body, body[2:-1], body[len(body) // 4 : -5]]
    else:
        choices = [dense, dense[len(dense) // 4 : -len(dense) // 8], dense[len(dense) // 2 : -len(dense) // 4]]
    rectified = {node.output[0] for node in graph.graph.node if node.op_type == "Relu"}
    with TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(graph, source)
        for names in choices:
            # The quantiser logs advice through the root logger.
            disabled = logging.root.manager.disable
            logging.disable(logging.WARNING)
            handlers = list(logging.root.handlers)
            try:
                quantization.quantize_static(
                    source,
                    target,
                    _Batches(batches),
                    nodes_to_quantize=names,
                    op_types_to_quantize=["Conv", "Relu", "Add", "Resize"],
                    per_channel=True,
                    # 7-bit weights, because processors without VNNI overflow on 8.
                    reduce_range=True,
                    # Each range is the mean of the batches' extremes, so that one outlier does not coarsen all values.
                    extra_options={"CalibMovingAverage": True},
                    activation_type=quantization.QuantType.QUInt8,
                    weight_type=quantization.QuantType.QInt8,
                )
            finally:
                logging.disable(disabled)
                logging.root.handlers[:] = handlers
            yield described(_rounded_only_for(onnx.load(target), set(names), rectified), spec, **{INT8_KEY: "1"})


def _unshare_weights(graph: onnx.ModelProto) -> None:
    """The exporter stores equal tensors once, behind Identity nodes, where the quantiser takes them for activations."""
    stored = {tensor.name: tensor for tensor in graph.graph.initializer}
    for node in list(graph.graph.node):
        if node.op_type == "Identity" and node.input[0] in stored:
            graph.graph.initializer.append(stored[node.input[0]])
            graph.graph.initializer[-1].name = node.output[0]
            graph.graph.node.remove(node)


def _rounded_only_for(graph: onnx.ModelProto, layers: set[str], rectified: set[str]) -> onnx.ModelProto:
    """Let only the quantised layers read rounded values. Above all, logits and box codes stay exact.

    The `rectified` tensors keep their rounding for all readers, because the quantiser has let it replace their ReLU.
    """
    readers = defaultdict(list)
    for node in graph.graph.node:
        for name in node.input:
            readers[name].append(node)
    for rounding in [node for node in graph.graph.node if node.op_type == "QuantizeLinear"]:
        if rounding.input[0] in rectified:
            continue
        (restoring,) = readers[rounding.output[0]]
        exact, rounded = rounding.input[0], restoring.output[0]
        for reader in readers[rounded]:
            if reader.name not in layers:
                reader.input[:] = [exact if name == rounded else name for name in reader.input]
        if not any(reader.name in layers for reader in readers[rounded]):
            graph.graph.node.remove(rounding)
            graph.graph.node.remove(restoring)
    return graph
