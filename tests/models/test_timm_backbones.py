import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import command, put

import duskdet
from duskdet.errors import InputError
from duskdet.spec import ModelSpec

timm = pytest.importorskip("timm")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """As timm saves a model for its hub. The norms are marked, as training would mark them."""
    folder, model = tmp_path_factory.mktemp("timm"), timm.create_model("resnet10t")
    torch.nn.init.uniform_(model.bn1.weight, 0.5, 1.5)
    save_file(model.state_dict(), folder / "model.safetensors")
    put(folder / "config.json", json.dumps({"architecture": "resnet10t"}))
    return folder


def likeness(weights, folder):
    """Of a deep layer to the pretrained one."""
    own = next(value for name, value in weights.items() if name.endswith("layer3.0.conv1.weight"))
    pretrained = load_file(folder / "model.safetensors")["layer3.0.conv1.weight"]
    return float(torch.cosine_similarity(own.flatten(), pretrained.flatten(), 0))


def test_a_run_keeps_the_backbone_and_opens_without_its_folder(folder, scenes, tmp_path):
    moved = tmp_path / "backbone"
    moved.symlink_to(folder)
    assert command("train", scenes, "--backbone", moved, "--epochs", 2, "--out", tmp_path / "run") == 0
    moved.unlink()
    assert likeness(load_file(tmp_path / "run/model.safetensors"), folder) > 0.9
    scores = [duskdet.evaluate(scenes, duskdet.load(tmp_path / "run", name)).map50 for name in ("torch", "onnxruntime")]
    assert scores[0] == pytest.approx(scores[1], abs=0.01) and scores[0] > 0.1
    again = duskdet.train(scenes, model=tmp_path / "run", minutes=0.01, out=tmp_path / "again")
    assert duskdet.info(again.path).backbone == "resnet10t"


def test_a_created_network_keeps_its_backbone_through_training(folder, few_scenes, tmp_path):
    run = duskdet.train(few_scenes, model=duskdet.create_model(backbone=str(folder)), epochs=1, out=tmp_path / "run")
    assert likeness(load_file(run.path / "model.safetensors"), folder) > 0.9
    assert duskdet.load(run, "torch").spec.name == "dusk-n+resnet10t"


def test_scratch_leaves_out_its_weights(folder, few_scenes, tmp_path):
    run = duskdet.train(few_scenes, backbone=str(folder), scratch=True, epochs=1, out=tmp_path / "run")
    assert abs(likeness(load_file(run.path / "model.safetensors"), folder)) < 0.1


@pytest.mark.parametrize("preset", ["dusk-n", "isdg-net", "esm-yolo-plus"])
def test_every_family_takes_one(folder, preset):
    network = duskdet.create_model(preset, ["car"], backbone=str(folder))
    assert likeness(network.state_dict(), folder) > 0.999
    assert network.spec.name == f"{preset}+resnet10t"


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        (["--backbone", "resnet1800"], 1, "resnet1800: is no timm model, nor a folder that holds one; did you mean"),
        (["--backbone", "resnet18.nothing"], 1, "is not among timm's pretrained weights"),
        (["--backbone", "resnet18", "--model", "street"], 2, "--backbone needs a preset"),
        (["--backbone", "vit_tiny_patch16_224", "--scratch"], 2, "the backbone"),
    ],
)
def test_a_backbone_that_cannot_serve_is_refused_before_the_run_begins(few_scenes, tmp_path, capsys, flags, code, said):
    assert command("train", few_scenes, *flags, "--out", tmp_path / "run") == code
    assert said in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_pickled_weights_are_never_opened(tmp_path):
    put(tmp_path / "config.json", json.dumps({"architecture": "resnet10t"}))
    put(tmp_path / "pytorch_model.bin", b"")
    with pytest.raises(InputError, match="pickled weights"):
        duskdet.create_model(backbone=str(tmp_path))


def test_stored_weights_cannot_name_something_to_download(tmp_path):
    stored = duskdet.create_model().spec.model_dump(mode="json") | {"backbone": "hf-hub:someone/something"}
    with pytest.raises(InputError, match="backbone"):
        ModelSpec.parse(json.dumps(stored), tmp_path)
