"""Copy a run's weights and exports into the package, as a bundled model.

A bundled model has no run folder, so its files carry the hashes of its public training images.
"""

import argparse
from pathlib import Path

import onnx

from duskdet.inference.zooms import side_range
from duskdet.model_files import BUNDLED, INT8, ONNX, WEIGHTS, spec_of_weights, with_image_hashes
from duskdet.models.weights import load_tensors, save_tensors
from duskdet.spec import SPEC_KEY
from duskdet.training.planning import thermal_rule

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path, help="with its model.int8.onnx")
parser.add_argument("name")
parser.add_argument("--ground-m", type=float, help="metres per pixel of the training photos, if they are not maps")
parser.add_argument("--frame-size", type=int, nargs=2, help="of the training frames, if the run does not record it")
arguments = parser.parse_args()

weights = arguments.run / WEIGHTS
spec = with_image_hashes(spec_of_weights(weights), weights).as_newest_version()
on_map = spec.ground_m is not None and spec.thermal.keep_8bit
spec = spec.replace(thermal=thermal_rule(on_map), ground_m=arguments.ground_m or spec.ground_m)
if arguments.frame_size:
    spec = spec.replace(frame_sides=side_range([arguments.frame_size]))
folder = BUNDLED / arguments.name
save_tensors(folder / WEIGHTS, load_tensors(weights), {SPEC_KEY: spec.model_dump_json()})
for name in (ONNX, INT8):
    graph = onnx.load(arguments.run / name)
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    onnx.helper.set_model_props(graph, metadata | {SPEC_KEY: spec.model_dump_json()})
    onnx.save(graph, folder / name)
