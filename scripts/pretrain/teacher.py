"""DETR as the teacher: for each picture its boxes, and a summary of what its backbone sees."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from duskdet.inference.runtimes import import_openvino
from duskdet.machine import cores
from duskdet.models.hub.checkpoints import open_checkpoint
from duskdet.ops.preprocess import resize

MODEL = "hub:facebook/detr-resnet-50"
CLASSES = {
    "person": ("person",),
    "bicycle": ("bicycle",),
    "car": ("car",),
    "motorcycle": ("motorcycle",),
    "bus": ("bus",),
    "truck": ("truck",),
    "animal": ("cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"),
}
"""The base model's classes, and the teacher's that make up each."""
COMPONENTS = 48
"""Principal components that are kept of each of the backbone's last two stages."""
_MEAN, _STD = np.float32([124, 116, 104]), np.float32([58, 57, 57])


@dataclass(frozen=True)
class Lesson:
    boxes: np.ndarray
    """(N, 4) xyxy, as shares of the picture's sides."""
    scores: np.ndarray
    """(N, classes)."""
    features: np.ndarray
    """(rows, columns, 2 * COMPONENTS), over the whole picture."""


class _Trunk(nn.Module):
    """All but the last layers, which must run in float32 to place a box exactly."""

    def __init__(self, detr):
        super().__init__()
        self.model, self.stages = detr.model, []
        stages = next(layer for layer in detr.modules() if type(layer).__name__ == "ResNetEncoder").stages
        for stage in stages[2:]:
            stage.register_forward_hook(lambda _, __, output: self.stages.append(output))

    def forward(self, pixels):
        self.stages.clear()
        return self.model(pixels).last_hidden_state, *self.stages


class Teacher:
    def __init__(self, work, examples):
        """`examples` gives varied RGB pictures, for the principal components."""
        checkpoint = open_checkpoint(MODEL)
        self._detr = checkpoint.network().requires_grad_(False)
        names = checkpoint.config.id2label
        self._merge = torch.tensor([[names.get(row) in own for own in CLASSES.values()] for row in range(92)]).float()
        graph, axes = work / "teacher.onnx", work / "axes.npz"
        if not graph.exists():
            shape = {"input_names": ["pixels"], "dynamic_axes": {"pixels": {2: "height", 3: "width"}}}
            torch.onnx.export(_Trunk(self._detr).eval(), torch.rand(1, 3, 96, 128), graph, dynamo=False, **shape)
        self._trunk = import_openvino().Core().compile_model(graph, "CPU", {"INFERENCE_NUM_THREADS": cores()})
        if not axes.exists():
            stages = zip(*(self._run(picture, 512)[1:] for picture in examples), strict=True)
            np.savez(axes, *(_principal_axes(torch.cat([one[0].flatten(1).T for one in maps])) for maps in stages))
        self._axes = [torch.from_numpy(array) for array in np.load(axes).values()]

    def _run(self, rgb, side):
        size = tuple(max(round(own * side / max(rgb.shape[:2]) / 32), 2) * 32 for own in rgb.shape[1::-1])
        pixels = ((resize(rgb, size) - _MEAN) / _STD).transpose(2, 0, 1)[None]
        return [torch.from_numpy(output) for output in self._trunk(pixels).to_tuple()]

    def __call__(self, rgb, side):
        queries, fine, coarse = self._run(rgb, side)
        scores = self._detr.class_labels_classifier(queries[0]).softmax(1) @ self._merge
        centres, sides = self._detr.bbox_predictor(queries[0]).sigmoid().split(2, 1)
        boxes = torch.cat([centres - sides / 2, centres + sides / 2], 1).clamp(0, 1)
        parts = [
            F.interpolate(F.conv2d(stage, axes[:-1].T[..., None, None], axes[-1]), fine.shape[2:], mode="bilinear")
            for stage, axes in zip((fine, coarse), self._axes, strict=True)
        ]
        kept = scores.sum(1) > 0.1
        return Lesson(boxes[kept].numpy(), scores[kept].numpy(), torch.cat(parts, 1)[0].permute(1, 2, 0).half().numpy())


def _principal_axes(samples):
    """(channels + 1, COMPONENTS): a projection and, last, its bias. Its values have a mean square of 1."""
    mean = samples.mean(0)
    variances, vectors = torch.linalg.eigh(torch.cov(samples.T))
    variances, vectors = variances[-COMPONENTS:], vectors[:, -COMPONENTS:]
    # Half way to whitening, so that the strongest component does not drown out the others.
    vectors = vectors / variances**0.25 / variances.sqrt().mean().sqrt()
    return torch.cat([vectors, -mean[None] @ vectors]).numpy()
