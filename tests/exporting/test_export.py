import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import command, put

import duskdet
from duskdet.datasets.scenes import scene
from duskdet.exporting import graph, quantise
from duskdet.inference.infer import padded
from duskdet.models.weights import load_network
from duskdet.ops.preprocess import prepare


@pytest.mark.parametrize("int8", [False, True], ids=["float", "int8"])
@pytest.mark.parametrize("name", ["model.onnx", "folder", "loose.xml"])
def test_an_export_stands_alone_and_scores_like_its_source(run, scenes, tmp_path, name, int8):
    result = duskdet.export(run.path, tmp_path / name, "onnx" if name.endswith("onnx") else "openvino", int8=int8)
    exported = duskdet.load(tmp_path / name)
    assert (result.pairs, exported.spec, exported.precision == "int8") == (40, run.load().spec, int8)
    assert duskdet.evaluate(scenes, exported).map50 > run.metrics.map50 - (0.012 if int8 else 0.005)
    assert {path.name for path in tmp_path.iterdir()} == {name, name.replace(".xml", ".bin")}
    if name.endswith("onnx"):
        nodes = onnx.load(tmp_path / name).graph.node
        assert {node.domain for node in nodes} == {""}
        assert any(node.op_type == "QuantizeLinear" for node in nodes) == int8


@pytest.mark.parametrize("name", ["isdg-net", "esm-yolo-plus"])
def test_the_papers_models_export_in_int8(few_scenes, tmp_path, name):
    run = duskdet.train(few_scenes, model=name, epochs=1, out=tmp_path / "run")
    duskdet.export(run.path, tmp_path / "small", "openvino", int8=True)
    images = np.random.default_rng(0).integers(0, 255, (1, 96, 128, 4), np.uint8)
    source, export = (duskdet.load(path).engine.start(False)(images) for path in (run.path, tmp_path / "small"))
    assert np.median(np.abs(source[0] - export[0])) < 1
    # Scores of a network this young are tiny, so they are compared as ratios.
    assert np.quantile(np.abs(np.log(export[1] / source[1])), 0.95) < 0.2


@pytest.mark.parametrize("flags", [[], ["--int8"]])
def test_a_damaged_export_is_refused(run, tmp_path, monkeypatch, capsys, flags):
    def damaged(network, honest=graph.to_onnx):
        model = honest(network)
        weight = next(tensor for tensor in model.graph.initializer if len(tensor.dims) == 4)
        weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight)[::-1].copy(), weight.name))
        return model

    monkeypatch.setattr(graph, "to_onnx", damaged)
    assert command("export", "--model", run.path, "--format", "onnx", *flags, "--out", tmp_path / "a.onnx") == 1
    assert "a.onnx: refused" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_bare_weights_need_data_only_for_int8(run, tmp_path):
    arguments = ["export", "--model", run.path / "model.safetensors", "--out", tmp_path / "a.onnx"]
    assert command(*arguments, "--int8") == 2
    assert command(*arguments) == 0


def test_every_int8_attempt_is_a_faithful_model(run, detector, tmp_path):
    network = load_network(run.path / "model.safetensors")
    batch = padded(prepare(scene(0)[0], network.spec).pixels, network.spec)
    expected = detector.engine.start(False)(batch)[1].max((0, 1))
    for index, candidate in enumerate(quantise.candidates(graph.to_onnx(network), network.spec, [batch])):
        path = put(tmp_path / f"{index}.onnx", candidate.SerializeToString())
        assert duskdet.load(path).engine.start(False)(batch)[1].max((0, 1)) == pytest.approx(expected, abs=0.05)
