"""Put trained weights into the package as a bundled model, with its exports unless it is the base.

A bundled model has no run folder, so its files carry the hashes of its public training images. Its weights are stored
in half precision, and its exports are made from those.
"""

import argparse
from pathlib import Path

import onnx
import torch

import duskdet
from duskdet.api.data import described, open_checked
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.exporting import graph
from duskdet.inference.zooms import side_range
from duskdet.model_files import BASE, BUNDLED, INT8, ONNX, WEIGHTS, with_image_hashes
from duskdet.models.weights import build, load_network, save_tensors, start_from
from duskdet.spec import SPEC_KEY

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path)
parser.add_argument("name")
parser.add_argument("--data", type=Path, help="its val split chooses the threshold, and checks the INT8 file")
parser.add_argument("--classes", nargs="+", help="keep only these")
parser.add_argument("--cameras", nargs="+", help="read only these")
parser.add_argument("--pixel-scale", type=float)
parser.add_argument("--ground-m", type=float, help="metres per pixel of the training photos, if they are not maps")
parser.add_argument("--any-camera", action="store_true", help="try a finer scale on folders of the usual frame size")
args = parser.parse_args()

trained = load_network(args.run / WEIGHTS)
spec = with_image_hashes(trained.spec, args.run / WEIGHTS).as_newest_version()
stated = {"classes": args.classes, "pixel_scale": args.pixel_scale, "ground_m": args.ground_m, "cameras": args.cameras}
spec = spec.replace(**{name: value for name, value in stated.items() if value})
spec = spec.replace(suppression=spec.suppression.replace(floor=0.01))
network = build(spec).eval()
start_from(network, trained.half().float())
folder = BUNDLED / args.name


def save_weights():
    tensors = {
        name: value.half() if value.is_floating_point() else value for name, value in network.state_dict().items()
    }
    assert all(torch.isfinite(value).all() for value in tensors.values())
    save_tensors(folder / WEIGHTS, tensors, {SPEC_KEY: network.spec.model_dump_json()})


def stored_in_half_precision(exported):
    """The graph still computes in float32."""
    for tensor in exported.graph.initializer:
        if len(tensor.dims) == 4 and tensor.data_type == onnx.TensorProto.FLOAT:
            name, half = tensor.name, f"{tensor.name}.half"
            tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype("f2"), half))
            exported.graph.node.insert(0, onnx.helper.make_node("Cast", [half], [name], to=onnx.TensorProto.FLOAT))
    return exported


save_weights()
if args.name != BASE:
    dataset = open_checked(described(args.data))
    scored = ValidationSet(dataset, dataset.split("val")).run(duskdet.load(folder / WEIGHTS))
    frame_sides = side_range(record.size for record in dataset.records)
    network.spec = spec.replace(min_score=scored.best_threshold(), frame_sides=frame_sides, any_camera=args.any_camera)
    save_weights()
    onnx.save(stored_in_half_precision(graph.to_onnx(network)), folder / ONNX)
    (folder / INT8).unlink(missing_ok=True)
    print(duskdet.export(folder, folder / INT8, int8=True, data=args.data))
