"""transformers detectors as models. They are tiny and random, and transformers itself is the reference."""

import json
import shutil
import string

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import command, lines, noise, put, put_pairs
from torch.nn import functional

import duskdet
from duskdet.cluster import PackedModel
from duskdet.errors import InputError, UsageError
from duskdet.models.hub import resnet
from duskdet.models.hub.backend import HubBackend
from duskdet.ops import boxes

NAMES = {0: "N/A", 1: "person", 2: "N/A", 3: "car"}
SMALL = {"encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "num_queries": 12}
SMALL |= {"d_model": 32, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZE = {"shortest_edge": 64, "longest_edge": 128}


def tiny_resnet(stages):
    return transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=stages)


def saved(folder, network, processor):
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    torch.manual_seed(0)
    config = transformers.DetrConfig(backbone_config=tiny_resnet([4]), id2label=NAMES, init_std=0.3, **SMALL)
    network = transformers.DetrForObjectDetection(config)
    network.class_labels_classifier.bias.data[[0, 2]] -= 30
    network.bbox_predictor.layers[-1].weight.data /= 20
    return saved(tmp_path_factory.mktemp("detr"), network, transformers.DetrImageProcessorPil(size=SIZE))


@pytest.fixture(scope="module")
def owl(tmp_path_factory):
    torch.manual_seed(0)
    tokens = ["!", *string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = {token: index for index, token in enumerate([*tokens, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!", model_max_length=16)
    config = transformers.OwlViTConfig(
        text_config={**TOWER, "vocab_size": len(vocabulary)},
        vision_config={**TOWER, "image_size": 64, "patch_size": 16},
        projection_dim=16,
    )
    network = transformers.OwlViTForObjectDetection(config)
    for parameter in [*network.box_head.parameters(), *network.class_head.parameters()]:
        torch.nn.init.normal_(parameter, std=0.1)
    processor = transformers.OwlViTProcessor(
        transformers.OwlViTImageProcessorPil(size={"height": 64, "width": 64}), tokenizer
    )
    return saved(tmp_path_factory.mktemp("owl"), network, processor)


def assert_among(found, xyxy, scores, names):
    """Suppression only removes boxes, and never the best."""
    assert found.score[0] == pytest.approx(scores.max(), abs=1e-4)
    for box, score, class_id in zip(found.xyxy, found.score, found.class_id, strict=True):
        row = (np.abs(xyxy - box).sum(1) + np.abs(scores - score)).argmin()
        assert [*box, score] == pytest.approx([*xyxy[row], scores[row]], abs=2e-3)
        assert found.classes[class_id] == names[row]


def test_boxes_are_those_of_transformers_own_pipeline_for_an_image_that_is_padded(detr):
    image = noise(1, (150, 70))
    processor = transformers.DetrImageProcessorPil.from_pretrained(detr)
    with torch.no_grad():
        outputs = transformers.DetrForObjectDetection.from_pretrained(detr)(**processor(image, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(outputs, 0, [(70, 150)])
    detector = duskdet.load(detr)
    assert detector.classes == ["person", "car"]
    names = [NAMES[label] for label in expected["labels"].tolist()]
    xyxy = boxes.clip(expected["boxes"].numpy(), (0, 0, 150, 70))
    assert_among(detector.predict(image, min_score=0), xyxy, expected["scores"].numpy(), names)


def test_bfloat16_does_not_round_the_boxes(detr):
    backend = duskdet.load(detr, precision="bfloat16").engine.start(False)
    xyxy = backend(np.dstack([noise(1, (512, 512)), np.zeros((512, 512), np.uint8)])[None])[0][0]
    inside = xyxy[(xyxy > 0).all(1) & (xyxy < 512).all(1)]
    centres = torch.from_numpy(inside[:, :2] + inside[:, 2:]) / 1024
    assert (centres - centres.bfloat16().float()).abs().max() > 1e-4


@pytest.fixture
def finds_bright_things(monkeypatch):
    """In place of the network: one person around the brightest pixels of a picture. Lists the pictures' shapes."""
    shapes = []

    def detect(_, rgb):
        shapes.append(rgb.shape)
        y, x = np.nonzero(rgb.min(2) > 160)
        xyxy = torch.tensor([[x.min(), y.min(), x.max() + 1, y.max() + 1]] if len(x) else []).float().reshape(-1, 4)
        return {"boxes": xyxy, "scores": torch.full((len(xyxy),), 0.95), "labels": torch.ones(len(xyxy), dtype=int)}

    monkeypatch.setattr(HubBackend, "_detect", detect)
    return shapes


def with_bright_box(image, left, top, right, bottom):
    image = image // 16 + 40
    image[top:bottom, left:right] = 255
    return image


def test_each_camera_is_searched_and_one_object_is_merged(detr, finds_bright_things):
    detector, here, there = duskdet.load(detr), [10, 10, 30, 40], [60, 30, 80, 60]
    visible = with_bright_box(noise(1), *here)
    apart = detector.predict(visible, with_bright_box(noise(2, colour=False), *there), rig="aligned")
    together = detector.predict(visible, with_bright_box(noise(2, colour=False), *here), rig="aligned")
    assert (sorted(apart.xyxy.tolist()), together.xyxy.tolist()) == ([here, there], [here])
    assert finds_bright_things == [(80, 100, 3)] * 4
    assert len(detector.predict(visible)) == 1
    assert len(finds_bright_things) == 5


@pytest.mark.parametrize("box", [[1700, 500, 1712, 520], [400, 100, 1800, 800]])
def test_a_large_image_keeps_small_objects_and_those_larger_than_a_tile(detr, finds_bright_things, box):
    found = duskdet.load(detr).predict(with_bright_box(noise(1, (2400, 900)), *box))
    assert found.xyxy.tolist() == [box]
    assert max(max(shape) for shape in finds_bright_things) <= 1280


def test_classes_are_the_prompt_of_an_open_vocabulary_model(owl, tmp_path):
    image, prompt = noise(1), ["red deer", "boar"]
    processor = transformers.OwlViTProcessor.from_pretrained(owl, backend="pil")
    with torch.no_grad():
        network = transformers.OwlViTForObjectDetection.from_pretrained(owl)
        outputs = network(**processor(images=image, text=[prompt], return_tensors="pt"))
    (expected,) = processor.post_process_grounded_object_detection(outputs, 0, [(80, 100)], [prompt])
    found = duskdet.load(owl, classes=prompt).predict(image, min_score=0)
    xyxy = boxes.clip(expected["boxes"].numpy(), (0, 0, 100, 80))
    assert_among(found, xyxy, expected["scores"].numpy(), expected["text_labels"])

    out = tmp_path / "out.jsonl"
    put(tmp_path / "a.png", image)
    assert command("predict", "--visible", tmp_path / "a.png", "--model", owl, "--out", out, "--classes", "boar") == 0
    assert {one["class"] for one in lines(out)[0]["detections"]} == {"boar"}
    with pytest.raises(UsageError, match="--classes"):
        duskdet.load(owl)


def test_a_cluster_worker_gets_the_same_model_and_prompt(owl, tmp_path):
    detector = duskdet.load(owl, classes=["deer", "boar"])
    found = [one.predict(noise(1)) for one in (detector, PackedModel.of(detector).unpack(tmp_path))]
    assert len(found[0]) and np.array_equal(found[0].score, found[1].score)


def test_grounding_dino_scores_each_class_by_its_own_words(tmp_path):
    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "red", "deer", "boar"]
    tokenizer = transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)})
    config = transformers.GroundingDinoConfig(
        backbone_config=transformers.SwinConfig(embed_dim=8, depths=[1, 1], num_heads=[1, 1], out_indices=[1, 2]),
        text_config={**TOWER, "model_type": "bert", "vocab_size": len(words)},
        num_feature_levels=2,
        **SMALL,
    )
    network = transformers.GroundingDinoForObjectDetection(config).eval()
    processor = transformers.GroundingDinoProcessor(transformers.GroundingDinoImageProcessorPil(size=SIZE), tokenizer)
    image = noise(1)
    with torch.no_grad():
        outputs = network(**processor(images=image, text="red deer. boar.", return_tensors="pt"))
    by_token = outputs.logits[0].sigmoid().numpy()
    by_class = np.column_stack([by_token[:, 1:3].max(1), by_token[:, 4]])
    x, y, width, height = outputs.pred_boxes[0].numpy().T * [[100], [80], [100], [80]]
    xyxy = boxes.clip(np.column_stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2]), (0, 0, 100, 80))
    prompt = ["Red deer", "boar"]
    found = duskdet.load(saved(tmp_path, network, processor), classes=prompt).predict(image, min_score=0)
    assert_among(found, xyxy, by_class.max(1), [prompt[index] for index in by_class.argmax(1)])


def test_a_timm_resnet_gives_the_same_features_without_timm():
    """The reference is ResNet-18 written out by timm's names."""
    torch.manual_seed(0)
    weights = {}

    def unit(features, convolution, norm, channels, kernel, stride):
        shape = channels, features.shape[1], kernel, kernel
        weights[f"{convolution}.weight"] = kernels = torch.randn(shape) / np.prod(shape[1:]) ** 0.5
        mean, variance, scale, shift = statistics = torch.rand(4, channels) + torch.tensor([[-0.5], [1], [1], [0]])
        for name, value in zip(("running_mean", "running_var", "weight", "bias"), statistics, strict=True):
            weights[f"{norm}.{name}"] = value
        convolved = functional.conv2d(features, kernels, None, stride, kernel // 2)
        return functional.batch_norm(convolved, mean, variance, scale, shift)

    image = torch.randn(1, 3, 64, 64)
    features = functional.max_pool2d(unit(image, "conv1", "bn1", 64, 7, 2).relu(), 3, 2, 1)
    for stage, channels in enumerate((64, 128, 256, 512), 1):
        for block in range(2):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            inner = unit(features, f"{name}.conv1", f"{name}.bn1", channels, 3, stride).relu()
            if stride == 2:
                features = unit(features, f"{name}.downsample.0", f"{name}.downsample.1", channels, 1, 2)
            features = (features + unit(inner, f"{name}.conv2", f"{name}.bn2", channels, 3, 1)).relu()

    config, prefix = transformers.DetrConfig(backbone="resnet18"), "model.backbone.conv_encoder.model."
    assert resnet.can_replace_timm(config)
    assert not resnet.can_replace_timm(transformers.DetrConfig(dilation=True))
    config, renamed = resnet.without_timm(config, {prefix + key: value for key, value in weights.items()})
    backbone = transformers.ResNetBackbone(config.backbone_config).eval()
    backbone.load_state_dict({key.removeprefix(prefix): value for key, value in renamed.items()}, strict=False)
    with torch.no_grad():
        torch.testing.assert_close(backbone(image).feature_maps[-1], features, rtol=1e-3, atol=1e-3)


def changed(source, folder, **config):
    shutil.copytree(source, folder)
    put(folder / "config.json", json.dumps(json.loads((source / "config.json").read_text()) | config))
    return folder


def test_code_and_pickles_that_come_with_a_model_are_never_run(detr, tmp_path):
    code = {"auto_map": {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}}
    own_type = changed(detr, tmp_path / "own", model_type="own", **code)
    known_type = changed(detr, tmp_path / "known", attn_implementation="someone/kernel", **code)
    for folder in (own_type, known_type):
        put(folder / "own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="never run"):
        duskdet.load(own_type)
    assert len(duskdet.load(known_type).predict(noise(1), min_score=0))
    assert not (tmp_path / "ran").exists()

    (known_type / "model.safetensors").rename(known_type / "pytorch_model.bin")
    with pytest.raises(InputError, match="pickled"):
        duskdet.load(known_type)


def test_an_unusable_model_is_named_with_the_cause(detr, tmp_path):
    with pytest.raises(InputError, match="no object detector"):
        duskdet.load(changed(detr, tmp_path / "text", model_type="bert"))
    weights = changed(detr, tmp_path / "headless") / "model.safetensors"
    save_file({key: value for key, value in load_file(detr / weights.name).items() if "bbox" not in key}, weights)
    with pytest.raises(InputError, match="lacks 6 of a detector's weights"):
        duskdet.load(weights.parent)
    weights.write_bytes(weights.read_bytes()[:500])
    with pytest.raises(InputError, match="headless: is not a readable"):
        duskdet.load(weights.parent)
    with pytest.raises(InputError, match="only on torch"):
        duskdet.load(detr, "openvino")
    with pytest.raises(InputError, match="not be trained or exported"):
        duskdet.export(detr, out=tmp_path / "model.onnx")


def test_a_name_is_downloaded_without_pickles_or_code(detr, tmp_path, monkeypatch):
    asked = []

    def download(repository, revision, allow_patterns, ignore_patterns):
        asked.append((repository, revision, allow_patterns))
        if repository != "someone/detector":
            raise OSError("not found\nand more")
        return str(detr)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    put_pairs(tmp_path)
    sources = tmp_path / "visible", tmp_path / "infrared"
    assert duskdet.predict(*sources, out=tmp_path / "out.csv", model="hub:someone/detector@v2").pairs == 2
    assert asked == [("someone/detector", "v2", ["*.json", "*.safetensors", "*.txt", "*.model"])]
    assert duskdet.info(detr).classes == ["person", "car"]
    assert len(asked) == 1
    with pytest.raises(InputError, match=r"hub:nobody/nothing: cannot be downloaded \(not found\)"):
        duskdet.load("hub:nobody/nothing")
