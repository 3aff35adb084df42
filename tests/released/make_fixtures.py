"""Writes fixtures.tar.xz with the code of release 0.1.0 (commit a0ffdc5), which must be on the PYTHONPATH.

For each family it holds weights, an export, an unfinished run, and what that release made of them. The papers' networks
have millions of weights, so every tensor is replaced by a short repeating pattern, which compresses to almost nothing.
"""

import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import torch
from duskdet.data.scenes import scene, write_scenes

import duskdet
from duskdet.exporting.graph import to_onnx
from duskdet.io import files, images
from duskdet.models.blocks import Output, as_input
from duskdet.models.weights import save_network
from duskdet.training.state import State

RUNS = {
    "dusk": {"model": "dusk-n", "scratch": True, "crop": 64},
    "isdg": {"model": "isdg-net", "recipe": "paper", "image_size": 64},
    "esm": {"model": "esm-yolo-plus", "crop": 64, "pixel_scale": 1},
}
PERIOD = 37


class StoppedError(Exception):
    pass


def make_periodic(tensor):
    if tensor.is_floating_point() and tensor.numel() > PERIOD:
        flat = tensor.flatten()
        tensor.copy_(flat[torch.arange(len(flat)) % PERIOD].bfloat16().view(tensor.shape))


def make_compressible(network, pixels):
    """Each norm gets one variance for all its channels, so that a signal reaches the outputs even when folded."""

    def calibrate(norm, inputs):
        norm.running_mean.zero_()
        norm.running_var.fill_(1.5 * inputs[0].square().mean())
        norm.weight.fill_(1)

    for tensor in network.state_dict().values():
        make_periodic(tensor)
    norms = [layer for layer in network.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(calibrate) for norm in norms]
    training = network.training
    network.eval()(as_input(torch.from_numpy(pixels)))
    network.train(training)
    for hook in hooks:
        hook.remove()


def write_family(folder, data, options, pair):
    real_save = State.save

    @torch.no_grad()
    def save_and_stop(state, path):
        for tensor in state.objective.state_dict().values():
            make_periodic(tensor)
        for optimiser in state.recipe.optimisers:
            for slots in optimiser.state.values():
                for slot in slots.values():
                    make_periodic(slot)
        make_compressible(state.objective.network, np.dstack([pair.visible, pair.infrared])[None])
        state.average.load_state_dict(state.objective.network.state_dict())
        real_save(state, path)
        for layer in state.average.modules():
            if isinstance(layer, Output):
                layer.weight *= 8
        save_network(folder / "model.safetensors", state.average)
        files.write(folder / "model.onnx", to_onnx(state.average).SerializeToString())
        raise StoppedError

    duskdet.training.loop.CHECKPOINT_EVERY_S, State.save = 0, save_and_stop
    try:
        duskdet.train(data, epochs=1, batch_size=2, precision="float32", device="cpu", out=folder / "run", **options)
    except StoppedError:
        duskdet.training.loop.CHECKPOINT_EVERY_S, State.save = 5, real_save

    found = duskdet.load(folder / "model.onnx", "onnxruntime").predict(pair.visible, pair.infrared, min_score=0.001)[
        :20
    ]
    finished = duskdet.train(resume=shutil.copytree(folder / "run", folder.parent.parent / f"{folder.name}-finished"))
    shutil.copy(finished.path / "metrics.json", folder)
    expected = {"xyxy": found.xyxy.tolist(), "score": found.score.tolist(), "class_id": found.class_id.tolist()}
    files.write(folder / "boxes.json", json.dumps(expected))
    settings = folder / "run/settings.json"
    settings.write_text(settings.read_text().replace(str(data), "DATA"))


def write_rig(folder):
    pair = scene(2)[0]
    files.write(folder / "visible.jpg", images.encode(pair.visible))
    files.write(folder / "infrared.jpg", images.encode(np.ascontiguousarray(pair.infrared[16::2, 24::2])))
    points = "infrared_x,infrared_y,visible_x,visible_y\n0,0,24,16\n100,0,224,16\n0,100,24,216\n"
    files.write(folder / "points.csv", points)
    sources = folder / "visible.jpg", folder / "infrared.jpg"
    duskdet.register(*sources, folder / "rig.json", folder / "points.csv")
    (folder / "rig.overlay.jpg").unlink()


def main():
    import duskdet.training.loop  # noqa: F401

    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "fixtures")
        write_scenes(root / "data", train=6, val=2, size=(96, 64))
        pair = scene(100, (160, 128))[0]
        np.save(root / "pair.npy", np.dstack([pair.visible, pair.infrared]))
        for family, options in RUNS.items():
            write_family(root / family, root / "data", options, pair)
        write_rig(root / "rig")
        with tarfile.open(Path(__file__).with_name("fixtures.tar.xz"), "w:xz", preset=3) as archive:
            archive.add(root, ".")


if __name__ == "__main__":
    main()
