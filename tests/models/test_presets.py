"""One contract for every preset."""

import numpy as np
import pytest
import torch
from support import detections, put, stacked

import duskdet
from duskdet.datasets.scenes import CLASSES, scene
from duskdet.errors import InputError
from duskdet.exporting.graph import to_onnx
from duskdet.models.blocks import as_input
from duskdet.models.deployed import TorchBackend
from duskdet.models.dusk.box_codes import decode_boxes, oriented_codes
from duskdet.models.families import preset_names, preset_spec
from duskdet.models.weights import build, load_network, save_network, save_tensors
from duskdet.ops import boxes
from duskdet.training.batch import Batch
from duskdet.training.objective import Objective
from duskdet.training.optimisers import FastOptimiser, Step


def batch(size=(96, 64)):
    drawn = [scene(seed, size) for seed in range(2)]
    return Batch.of(np.stack([stacked(pair) for pair, _ in drawn]), [labels for _, labels in drawn])


@pytest.mark.parametrize("name", preset_names())
def test_steps_saves_loads_and_exports(name, tmp_path):
    torch.manual_seed(0)
    network = build(preset_spec(name, CLASSES))
    objective = Objective(network).to(memory_format=torch.channels_last)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            # The running statistics become those of the batch, so that a signal reaches the outputs.
            layer.momentum = 1
    before = [parameter.clone() for parameter in network.parameters()]
    objective(batch((160, 128))).backward()
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in objective.parameters())
    FastOptimiser(objective, False).update(Step(0, 0))
    assert np.mean([not torch.equal(*both) for both in zip(before, network.parameters(), strict=True)]) > 0.5

    for name, variance in network.named_buffers():
        if name.endswith("running_var"):
            # An untrained deep network would otherwise blow rounding errors up.
            variance *= 1.5
    save_network(tmp_path / "model.safetensors", network)
    put(tmp_path / "model.onnx", to_onnx(load_network(tmp_path / "model.safetensors")).SerializeToString())
    images = batch((192, 128)).images
    with torch.no_grad():
        expected = network.eval().decode(network(as_input(torch.from_numpy(images))))
    assert expected[1].std() > 0
    for runtime in ("torch", "onnxruntime"):
        actual = duskdet.load(tmp_path, runtime).engine.start(False)(images)
        for ours, theirs, tolerance in zip(actual, expected, (0.05, 1e-4), strict=True):
            assert np.isclose(ours, theirs, rtol=1e-3, atol=tolerance).mean() > 0.999


def test_the_reconstruction_branch_leaves_detections_identical():
    objective = Objective(build(preset_spec("esm-full-reconstruction", CLASSES)))
    without = build(preset_spec("esm-no-reconstruction", CLASSES))
    without.load_state_dict(objective.network.state_dict())
    assert Objective(without).branch is None
    assert objective(batch()) > Objective(without)(batch())
    for ours, theirs in zip(
        *(TorchBackend(network, "cpu")(batch().images) for network in (objective.network, without)), strict=True
    ):
        assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("name", ["dusk-n", "isdg-net", "esm-yolo-plus"])
def test_a_batch_without_objects_trains(name):
    loss = Objective(build(preset_spec(name, CLASSES)))(Batch.of(batch().images, [detections([])] * 2))
    loss.backward()
    assert 0 < loss < np.inf


def test_oriented_codes_decode_to_the_same_box():
    random = np.random.default_rng(0)
    xywhr = np.column_stack([random.uniform(4, 60, (200, 4)), random.uniform(-4, 4, 200)]).astype(np.float32)
    xywhr[:50, 3] = xywhr[:50, 2]
    points = torch.full((200, 2), 30.0)
    decoded = decode_boxes(
        preset_spec("dusk-n", CLASSES).replace(box_type="oriented"),
        oriented_codes(torch.from_numpy(xywhr), points),
        points,
    )
    shared = boxes.oriented_intersection(boxes.corners_of_xywhr(decoded.numpy()), boxes.corners_of_xywhr(xywhr))
    assert shared == pytest.approx(xywhr[:, 2] * xywhr[:, 3], rel=1e-3)
    assert decoded[:, 2:4].prod(1).numpy() == pytest.approx(shared, rel=1e-3)


def test_weights_from_a_stranger_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    for name in ("model.pt", "model.safetensors", "model.onnx"):
        torch.save(Payload(), tmp_path / name)
        with pytest.raises(InputError, match=name):
            duskdet.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    save_tensors(tmp_path / "a.safetensors", {}, {"duskdet": '{"format_version": 3}'})
    with pytest.raises(InputError, match="upgrade duskdet"):
        duskdet.load(tmp_path / "a.safetensors")
