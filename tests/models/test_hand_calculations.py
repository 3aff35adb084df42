"""MEAF and the papers' losses against their formulas, worked out with NumPy and plain arithmetic. And both learn."""

import math

import numpy as np
import pytest
import torch
from scipy.ndimage import correlate
from scipy.special import expit
from support import detections, share_matched

from duskdet.inference.infer import infer
from duskdet.models.deployed import TorchBackend
from duskdet.models.esm.fusion import MEAF
from duskdet.models.esm.reconstruction import SRBranch
from duskdet.models.families import preset_spec
from duskdet.models.network import LossOptions
from duskdet.models.targets import Targets
from duskdet.models.weights import build
from duskdet.ops.preprocess import Canvas
from duskdet.training.batch import Batch
from duskdet.training.objective import Objective
from duskdet.training.optimisers import FastOptimiser, Step

PUBLISHED = LossOptions(published=True)


def one_label(xyxy):
    return Targets.of(detections([xyxy]), np.zeros(1, np.int64), torch.device("cpu"))


def test_meaf():
    torch.manual_seed(0)
    module, images = MEAF(), torch.rand(1, 4, 5, 6)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    weights = {name: value.double().numpy() for name, value in module.state_dict().items()}

    def conv(x, name):
        maps = [
            sum(correlate(*both, mode="constant") for both in zip(x, kernels, strict=True))
            for kernels in weights[f"{name}.weight"]
        ]
        return np.array(maps) + weights.get(f"{name}.bias", np.zeros(1))[:, None, None]

    def branch(image, camera):
        scaled = weights[f"{camera}.share"] * image
        mask = conv(np.maximum(conv(scaled, f"{camera}.mask.0"), 0), f"{camera}.mask.2")
        wide = conv(scaled * mask + image, f"{camera}.widen")
        (by_mean, by_max), bias = weights[f"{camera}.attention.weight"][0], weights[f"{camera}.attention.bias"]
        return wide * expit(by_mean * wide.mean(0) + by_max * wide.max(0) + bias)

    pixels = images[0].double().numpy()
    joined = np.concatenate([branch(pixels[:3], "visible"), branch(pixels[3:], "infrared")])
    gate = expit(weights["excite.gate.2.weight"] @ np.maximum(weights["excite.gate.0.weight"] @ joined.mean((1, 2)), 0))
    assert module(images)[0].detach().numpy() == pytest.approx(joined * gate[:, None, None], abs=1e-4)


def test_the_loss_of_isdg_net():
    """A label of 8 x 8 px holds one point, (12, 12). There each side is 0 or 1 strides away, at odds of 1 to 3."""
    maps = [torch.zeros(1, 66, side, side) for side in (4, 2, 1)]
    for level in maps:
        level[:, 64:] = -2
    bins = torch.full((4, 16), -50.0)
    bins[:, 0], bins[:, 1] = 0, math.log(3)
    maps[0][0, :64, 1, 1] = bins.flatten()

    # The box reaches 0.75 strides, so it is 12 x 12 px around the label. A lone positive has its CIoU as its weight.
    ciou = weight = 8**2 / 12**2
    class_loss = 2 * (16 + 4 + 1) * math.log(1 + math.exp(-2)) + 2 * weight
    distribution_loss = -(0.5 * math.log(0.25) + 0.5 * math.log(0.75))
    expected = 7.5 * weight * (1 - ciou) + 0.5 * class_loss + 1.5 * weight * distribution_loss
    network = build(preset_spec("isdg-net", ("a", "b")))
    assert network.loss(maps, one_label([8, 8, 16, 16]), PUBLISHED).item() == pytest.approx(expected, rel=1e-4)


def test_the_loss_of_esm_yolo():
    """One label of 5 x 6.5 px in the very middle of a cell. It matches only the anchor of 10 x 13, and only there."""
    level = torch.zeros(1, 3, 7, 8, 8)
    level[:, :, 4], level[:, :, 5], level[:, :, 6] = -1, 2, 0.5

    # Outputs of 0 give the anchor itself, around the same centre and of the same proportions.
    ciou = 5 * 6.5 / (10 * 13)
    object_loss = math.log(1 + math.exp(-1)) + ciou / (3 * 8 * 8)
    class_loss = (math.log(1 + math.exp(-2)) + math.log(1 + math.exp(0.5))) / 2
    expected = 0.15 * (1 - ciou) + 3 * 4 * (1024 / 640) ** 2 * object_loss + 0.5 * 3 * 2 / 80 * class_loss
    network, label = build(preset_spec("esm-yolo-plus", ("a", "b"))), one_label([11.5, 10.75, 16.5, 17.25])
    loss = network.loss([level.flatten(1, 2)], label, LossOptions(published=True, zoom=1024 // 32))
    assert loss.item() == pytest.approx(expected, rel=1e-4)


def test_the_loss_of_the_sr_branch():
    branch = SRBranch.light()
    for parameter in branch.parameters():
        torch.nn.init.zeros_(parameter)
    images = torch.tensor([0.1, 0.2, 0.6, 0.5]).view(1, 4, 1, 1).expand(1, 4, 32, 32)
    taps = [torch.rand(1, 128, 8, 8), torch.rand(1, 512, 2, 2)]
    assert branch(taps, images).item() == pytest.approx(0.1 * (0.3 + 0.5))


def squares(random, count):
    """Images of noise, each with a warm square somewhere."""
    images = random.integers(20, 80, (count, 64, 64, 4), np.uint8)
    corners = random.integers(4, 40, (count, 2))
    for image, (left, top) in zip(images, corners, strict=True):
        image[top : top + 20, left : left + 20, 3] = 220
    return Batch.of(images, [detections([[*corner, *corner + 20]]) for corner in corners])


@pytest.mark.parametrize("name", ["isdg-net", "esm-yolo-plus"])
def test_the_papers_models_learn_from_scratch(name):
    torch.manual_seed(0)
    random, steps = np.random.default_rng(0), 60
    objective = Objective(build(preset_spec(name, ("a",)))).to(memory_format=torch.channels_last)
    for layer in objective.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.2
    optimiser = FastOptimiser(objective, False)
    for step in range(steps):
        objective(squares(random, 4)).backward()
        optimiser.update(Step(step, step / steps))
    backend, unseen = TorchBackend(objective.network, "cpu"), squares(random, 10)
    best = [infer(Canvas(image, (0, 0, 64, 64)), backend, objective.network.spec, 0.001)[:1] for image in unseen.images]
    assert sum(share_matched(unseen.labels[index], found, 0.5) for index, found in enumerate(best)) >= 8
