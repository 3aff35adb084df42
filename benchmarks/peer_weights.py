"""The official YOLOv5n with its COCO weights, for the peer's environment. Its own repository's code is not needed.

Its layers up to the head are those of Ultralytics' `yolov5n.yaml`. The head differs, as it has anchors.
"""

import hashlib
import pickle
import types

import cv2
import numpy as np
import torch
from torch import nn
from torchvision.ops import batched_nms
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

SHA256 = "4f180cf23ba0717ada0badd6c685026d73d48f184d00fc159c2641284b2ac0a3"
HEAD = 24


class _Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        return type(name, (nn.Module,), {}) if module.startswith("models.") else super().find_class(module, name)


def _read(path):
    if hashlib.sha256(path.read_bytes()).hexdigest() != SHA256:
        raise SystemExit(f"{path} is not the official yolov5n.pt, and a pickle can run code")
    reader = types.SimpleNamespace(__name__="pickle", Unpickler=_Unpickler, load=pickle.load)
    return torch.load(path, "cpu", pickle_module=reader, weights_only=False)["model"].float()


def _without_head(stored, channels):
    weights = {name: value for name, value in stored.state_dict().items() if not name.startswith(f"model.{HEAD}.")}
    if channels == 4:
        stem = weights["model.0.conv.weight"]
        weights["model.0.conv.weight"] = torch.cat([stem, stem.sum(1, keepdim=True)], 1) / 2
    network = DetectionModel("yolov5n.yaml", ch=channels, verbose=False)
    assert not network.load_state_dict(weights, strict=False).unexpected_keys
    return network


def save_as_start(path, channels, out):
    """A file that Ultralytics fine-tunes from. The head starts afresh."""
    model = YOLO("yolov5n.yaml")
    model.model = _without_head(_read(path), channels)
    model.model.args, model.ckpt = {}, {}
    model.save(out)
    return out


class StockModel:
    def __init__(self, path):
        stored = _read(path)
        self.names, self.head = stored.names, stored.model[HEAD]
        self.network = _without_head(stored, 3).eval()
        self.network.model[HEAD].forward = lambda levels: levels

    @torch.inference_mode()
    def detect(self, pictures, size):
        """(class name, score, xyxy) for RGB pictures of one scene and size."""
        height, width = pictures[0].shape[:2]
        scale = size / max(height, width)
        shrunk = np.stack([cv2.resize(picture, None, fx=scale, fy=scale) for picture in pictures])
        padding = [(0, 0), (0, -shrunk.shape[1] % 32), (0, -shrunk.shape[2] % 32), (0, 0)]
        batch = torch.from_numpy(np.pad(shrunk, padding, constant_values=114)).permute(0, 3, 1, 2) / 255
        boxes, scores = map(torch.cat, zip(*map(self._decode, range(3), self.network(batch)), strict=True))
        row, class_id = torch.nonzero(scores > 0.001, as_tuple=True)
        boxes, scores = boxes[row] / scale, scores[row, class_id]
        kept = batched_nms(boxes, scores, class_id, 0.5)[:300]
        return [(self.names[int(class_id[index])], scores[index], boxes[index]) for index in kept]

    def _decode(self, level, features):
        stride, anchors = self.head.stride[level], self.head.anchors[level]
        values = self.head.m[level](features).sigmoid().permute(0, 2, 3, 1).unflatten(-1, (len(anchors), -1))
        cells = torch.stack(torch.meshgrid(*map(torch.arange, values.shape[2:0:-1]), indexing="xy"), -1)
        centres = (cells[:, :, None] + 2 * values[..., :2] - 0.5) * stride
        half = 2 * values[..., 2:4] ** 2 * anchors * stride
        boxes = torch.cat([centres - half, centres + half], -1)
        return boxes.flatten(0, -2), (values[..., 4:5] * values[..., 5:]).flatten(0, -2)
