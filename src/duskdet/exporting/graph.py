"""A network as an ONNX graph, and that as OpenVINO's own format. Both carry the model's spec."""

import io
import warnings
from pathlib import Path

import onnx
import torch

from duskdet.inference.runtimes import import_openvino, read_openvino
from duskdet.models.deployed import Deployed
from duskdet.models.network import Network
from duskdet.spec import SPEC_KEY, ModelSpec

OPSET = 17


def to_onnx(network: Network) -> onnx.ModelProto:
    """Takes `images`, (B, H, W, 4) uint8 with sides that are multiples of 32, and gives `boxes` and `scores`."""
    stream = io.BytesIO()
    axes = {
        "images": {0: "batch", 1: "height", 2: "width"},
        "boxes": {0: "batch", 1: "cells"},
        "scores": {0: "batch", 1: "cells"},
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter takes a tenth of the time of the dynamo one, which counts in a run of one minute.
        torch.onnx.export(
            Deployed(network).cpu(),
            (torch.zeros(1, 96, 160, 4, dtype=torch.uint8),),
            stream,  # type: ignore[arg-type]
            input_names=["images"],
            output_names=["boxes", "scores"],
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    return described(onnx.load_from_string(stream.getvalue()), network.spec)


def described(graph: onnx.ModelProto, spec: ModelSpec, **more: str) -> onnx.ModelProto:
    kept = {entry.key: entry.value for entry in graph.metadata_props}
    onnx.helper.set_model_props(graph, kept | {SPEC_KEY: spec.without_image_hashes().model_dump_json()} | more)
    return graph


def to_openvino(onnx_file: Path, xml_file: Path) -> None:
    """Writes the XML file and, beside it, the .bin file of weights."""
    import_openvino().save_model(read_openvino(onnx_file)[0], xml_file, compress_to_fp16=False)
