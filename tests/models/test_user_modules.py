"""A researcher's own modules: `create_model`, training them, and what their runs can do without their code."""

import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import duskdet
from duskdet.errors import InputError, UsageError
from duskdet.training.optimisers import FastOptimiser


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.unused = nn.Conv2d(4, 1, 3, padding=1), nn.Conv2d(16, 16, 1)

    def forward(self, visible, infrared):
        share = self.gate(torch.cat([visible, infrared], 1)).sigmoid()
        return torch.cat([visible * share, infrared * (1 - share), infrared], 1)


class Ladder(nn.Module):
    """Made for colour photos. Gives maps at strides 2 to 32."""

    def __init__(self):
        super().__init__()
        self.steps = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU())
            for inputs in (3, 16, 16, 16, 16)
        )

    def forward(self, x):
        return [x := step(x) for step in self.steps]


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *images):
        return self.function(*images)


@pytest.mark.parametrize("parts", [["fusion"], ["backbone"], ["fusion", "backbone"]], ids="+".join)
@pytest.mark.parametrize("name", ["dusk-n", "isdg-net", "esm-yolo-plus"])
def test_every_family_takes_a_fusion_module_and_a_backbone(name, parts):
    modules = {part: {"fusion": Gate, "backbone": Ladder}[part]() for part in parts}
    network = duskdet.create_model(name, ["a", "b"], **modules)
    boxes, scores = network.decode(network(torch.rand(2, 4, 64, 96)))
    assert (boxes.shape[::2], scores.shape[::2]) == ((2, 4), (2, 2))
    scores.sum().backward()
    for module in modules.values():
        assert next(module.parameters()).grad.abs().sum() > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"fusion": Gate}, "must be an instance"),
        ({"fusion": nn.Conv2d(4, 8, 1)}, r"fails when it is given \(B, 3, H, W\) and \(B, 1, H, W\)"),
        ({"fusion": Calling(lambda visible, _: visible[..., ::2])}, "of its input's size"),
        ({"backbone": nn.Conv2d(4, 8, 2, 2)}, r"strides \[8, 16, 32\], but gives the strides \[2\]"),
        ({"classes": "car"}, "list of names"),
        ({"sasd": False}, "no option 'sasd'"),
    ],
)
def test_a_module_that_cannot_work_is_refused_with_the_cause(arguments, cause):
    with pytest.raises(UsageError, match=cause):
        duskdet.create_model("dusk-n", **arguments)


@pytest.fixture(scope="module")
def own(scenes, tmp_path_factory):
    torch.manual_seed(0)
    network = duskdet.create_model("dusk-n", classes=["car"], fusion=Gate())
    return network, duskdet.train(scenes, model=network, epochs=14, out=tmp_path_factory.mktemp("own") / "run")


def test_a_network_learns_its_own_classes_in_place(own):
    network, run = own
    assert (list(run.metrics.per_class), run.metrics.map50 > 0.7) == (["car"], True)
    stored = load_file(run.path / "model.safetensors")
    assert all(torch.equal(tensor, stored[name]) for name, tensor in network.state_dict().items())
    assert "dusk-n+Gate" in (run.path / "report.html").read_text()
    assert duskdet.info(run.path).parameters == sum(parameter.numel() for parameter in network.parameters())


def test_its_run_predicts_and_exports_without_its_code(own, scenes, tmp_path):
    images = [str(scenes / camera / "val/0100D.jpg") for camera in ("visible", "infrared")]
    script = f"import duskdet; print(len(duskdet.load({str(own[1].path / 'model.onnx')!r}).predict(*{images})))"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert int(printed) == len(own[1].load().predict(*images)) > 0
    assert duskdet.export(own[1], tmp_path / "small.onnx", int8=True).export_map50 > 0.7


def test_its_weights_need_its_code(own):
    network, run = own
    with pytest.raises(InputError, match="weights of Gate but not its code"):
        duskdet.load(run.path / "model.safetensors")
    images = torch.rand(1, 4, 64, 64)
    torch.testing.assert_close(duskdet.create_model(run.path, fusion=Gate())(images), network(images))


def test_a_module_that_is_tied_to_one_size_is_refused_before_training(few_scenes, tmp_path):
    def tied(visible, infrared):
        return visible + torch.ones(int(infrared.shape[2]), int(infrared.shape[3]))

    with pytest.raises(UsageError, match="cannot be exported to ONNX for images of any size"):
        duskdet.train(few_scenes, model=duskdet.create_model(fusion=Calling(tied)), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_replaced_layer_is_kept_and_its_run_resumes_with_the_network(few_scenes, tmp_path, monkeypatch):
    def changed():
        network = duskdet.create_model()
        network.head[1] = nn.Conv2d(64, 64, 5, padding=2)
        return network

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("duskdet.api.train._finish", interrupt)
        duskdet.train(few_scenes, model=changed(), epochs=1, out=tmp_path / "run")
    with pytest.raises(InputError, match="needs the code"):
        duskdet.train(resume=tmp_path / "run")
    with pytest.raises(InputError, match="begun with another network"):
        duskdet.train(resume=tmp_path / "run", model=duskdet.create_model(fusion=Gate()))
    run = duskdet.train(resume=tmp_path / "run", model=changed())
    assert run.load().classes == ["person", "car"]
    assert load_file(run.path / "model.safetensors")["head.1.weight"].shape == (64, 64, 5, 5)


def test_a_network_stands_beside_the_presets_in_one_table(few_scenes, tmp_path):
    network = duskdet.create_model(backbone=Ladder())
    before = network.output.weight.clone()
    rows = duskdet.compare(few_scenes, ["dusk-n", network], epochs=1, out=tmp_path / "both").rows
    assert [row["model"] for row in json.loads(json.dumps(rows))] == ["dusk-n", "dusk-n+Ladder"]
    assert rows[1].parameters < rows[0].parameters / 4
    assert torch.equal(before, network.output.weight)
    with pytest.raises(InputError, match="begun with another network"):
        duskdet.compare(
            few_scenes, {"dusk-n+Ladder": duskdet.create_model(fusion=Gate())}, epochs=1, out=tmp_path / "both"
        )


def test_a_pretrained_backbone_learns_more_slowly_than_a_new_one():
    def slow_weights(backbone):
        adam = FastOptimiser(duskdet.create_model(backbone=backbone), False).optimisers[1]
        return [len(group["params"]) for group in adam.param_groups if group["lr"] == FastOptimiser.PRETRAINED_RATE]

    trained = Ladder()
    nn.init.uniform_(trained.steps[0][1].weight)
    assert (slow_weights(Ladder()), slow_weights(trained)) == ([0], [20])


def test_a_pair_dataset_feeds_a_plain_data_loader(few_scenes):
    pairs = duskdet.PairDataset(few_scenes, split="train")
    assert (len(pairs), len(duskdet.PairDataset(few_scenes, "val")), pairs.classes) == (8, 2, ["person", "car"])
    night = pairs[1]
    left, top, right, bottom = night.labels.xyxy[0].round().astype(int)
    assert night["infrared"][0, top:bottom, left:right].mean() > night.infrared.mean() + 0.1
    batch = next(iter(torch.utils.data.DataLoader(pairs, batch_size=3)))
    assert (batch.visible.shape, batch.infrared.shape) == ((3, 3, 160, 192), (3, 1, 160, 192))
    assert (batch.id[1], batch.labels[1].xyxy.tolist()) == ("0001N", night.labels.xyxy.tolist())
    assert Gate()(batch.visible, batch.infrared).shape == (3, 5, 160, 192)
