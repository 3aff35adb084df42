"""INT8 by static quantisation, as standard QuantizeLinear and DequantizeLinear nodes that every runtime reads."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from duskdet.exporting.graph import described
from duskdet.inference.runtimes import INT8_KEY, import_onnxruntime
from duskdet.spec import Dusk, ModelSpec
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

    convolutions = [node for node in graph.graph.node if node.op_type == "Conv"]
    shapes = {tensor.name: tensor.dims for tensor in graph.graph.initializer}
    # A few input channels mean a first or a depthwise layer. Those are cheap, and lose the most.
    dense = [node.name for node in convolutions if shapes.get(node.input[1], (0, 0))[1] >= 16]
    if isinstance(spec.architecture, Dusk):
        last = list(graph.graph.node).index(convolutions[-1])
        body = [node.name for node in graph.graph.node[: last + 1] if node.op_type in ("Conv", "Relu", "Add", "Resize")]
        choices = [body, body[2:-1], body[len(body) // 4 : -5]]
    else:
        choices = [dense, dense[len(dense) // 4 : -len(dense) // 8], dense[len(dense) // 2 : -len(dense) // 4]]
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
                    activation_type=quantization.QuantType.QUInt8,
                    weight_type=quantization.QuantType.QInt8,
                )
            finally:
                logging.disable(disabled)
                logging.root.handlers[:] = handlers
            yield described(_with_float_outputs(onnx.load(target), spec), spec, **{INT8_KEY: "1"})


def _with_float_outputs(graph: onnx.ModelProto, spec: ModelSpec) -> onnx.ModelProto:
    """Keep 8 bits only where a quantised layer reads them. Logits and box codes, above all, stay exact."""
    nodes = list(graph.graph.node)
    readers: dict[str, list[onnx.NodeProto]] = {}
    for node in nodes:
        for name in node.input:
            readers.setdefault(name, []).append(node)
    made_by = {name: node for node in nodes for name in node.output}
    feeds = ("Conv", "Add", "Resize", "Shape") if isinstance(spec.architecture, Dusk) else ("Conv",)
    for node in nodes:
        source = made_by.get(node.input[0]) if node.op_type == "QuantizeLinear" else None
        if source and source.op_type == "Conv":
            restored = [reader.output[0] for reader in readers[node.output[0]]]
            users = [user for name in restored for user in readers.get(name, [])]
            if not any(user.op_type in feeds for user in users):
                for user in users:
                    user.input[:] = [node.input[0] if name in restored else name for name in user.input]
                for unused in (node, *readers[node.output[0]]):
                    graph.graph.node.remove(unused)
    return graph
