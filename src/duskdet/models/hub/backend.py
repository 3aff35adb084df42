"""A transformers detector as a backend. It knows only colour photographs, so it is run on each camera in turn."""

import threading
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from duskdet.errors import InputError, UsageError
from duskdet.models.hub.checkpoints import Checkpoint
from duskdet.types import BANDS, CAMERAS, Array, Detections

_USUAL_MIN_SCORE = {
    "detr": 0.9,
    "table-transformer": 0.9,
    "yolos": 0.9,
    "owlvit": 0.1,
    "owlv2": 0.2,
    "grounding-dino": 0.35,
    "mm-grounding-dino": 0.35,
    "omdet-turbo": 0.3,
}
"""Scores from a softmax lie near 1, and those from a match with text near 0. The other models have 0.5."""
_SCORES_TOKENS = ("grounding-dino", "mm-grounding-dino")
_UNUSED_CLASS = "N/A"
_FLOOR = 0.005
_MIN_SIDE = 8


def usual_min_score(checkpoint: Checkpoint) -> float:
    return _USUAL_MIN_SCORE.get(checkpoint.model_type, 0.5)


class HubBackend:
    """Gives the boxes of both cameras together. Suppression then merges those of one object."""

    def __init__(self, checkpoint: Checkpoint, prompt: Sequence[str], device: str, bfloat16: bool) -> None:
        self._checkpoint, self._device, self._bfloat16 = checkpoint, device, bfloat16
        if checkpoint.is_open_vocabulary:
            if not prompt or not all(name.strip() for name in prompt):
                raise UsageError(f"{checkpoint.name} finds what it is asked for: name that with --classes")
            names = dict(enumerate(dict.fromkeys(prompt)))
        else:
            names = dict(sorted(checkpoint.config.id2label.items()))
        self.classes = tuple(dict.fromkeys(name for name in names.values() if name != _UNUSED_CLASS))
        self._class_of = {label: self.classes.index(name) for label, name in names.items() if name in self.classes}
        self._processor = checkpoint.processor()
        self._text = self._tokenized() if checkpoint.is_open_vocabulary else {}
        self._network = checkpoint.network().to(device, memory_format=torch.channels_last)
        if bfloat16:
            _keep_boxes_in_float32(self._network)
        # One call fills every core, and some networks keep state between their layers.
        self._lock = threading.Lock()

    def __call__(self, images: Array) -> tuple[Array, Array]:
        found = [
            Detections.concatenate([self._in_camera(image[..., BANDS[camera]]) for camera in CAMERAS])
            for image in images
        ]
        count = max(1, *map(len, found))
        boxes = np.zeros((len(images), count, 4), np.float32)
        scores = np.zeros((len(images), count, len(self.classes)), np.float32)
        for index, one in enumerate(found):
            boxes[index, : len(one)] = one.xyxy
            scores[index, np.arange(len(one)), one.class_id] = one.score
        return boxes, scores

    def _in_camera(self, bands: Array) -> Detections:
        """Only the part that the camera sees is searched. The rest, and an absent camera, is 0."""
        bands = np.atleast_3d(bands)
        left, top, width, height = cv2.boundingRect(bands.max(2))
        if min(width, height) < _MIN_SIDE:
            return Detections.empty()
        rgb = np.broadcast_to(bands[top : top + height, left : left + width], (height, width, 3))
        with self._lock, torch.inference_mode():
            result = self._detect(np.ascontiguousarray(rgb))
        class_id = np.array([self._class_of.get(label, -1) for label in result["labels"].tolist()], np.int64)
        xyxy = result["boxes"].cpu().numpy().clip(0, [width, height, width, height]).astype(np.float32)
        return Detections(xyxy, result["scores"].cpu().numpy(), class_id)[class_id >= 0].moved(shift=(left, top))

    def _detect(self, rgb: Array) -> dict[str, Tensor]:
        """The `boxes`, `scores` and `labels` in one picture."""
        image_processor = getattr(self._processor, "image_processor", self._processor)
        pixels = image_processor(images=rgb, return_tensors="pt", input_data_format="channels_last")
        inputs = {name: value.to(self._device) for name, value in {**self._text, **pixels}.items()}
        with torch.autocast(self._device, torch.bfloat16, enabled=self._bfloat16):
            outputs = self._network(**inputs)
        for name, value in list(outputs.items()):
            if isinstance(value, Tensor) and value.dtype == torch.bfloat16:
                outputs[name] = value.float()
        options = {"threshold": _FLOOR, "target_sizes": [rgb.shape[:2]]}
        if self._checkpoint.model_type in _SCORES_TOKENS:
            outputs["logits"] = self._logits_by_class(outputs.logits)
        elif self._checkpoint.is_open_vocabulary:
            return self._processor.post_process_grounded_object_detection(outputs, **options)[0]
        return image_processor.post_process_object_detection(outputs, **options)[0]

    def _tokenized(self) -> dict[str, Tensor]:
        names = list(self.classes)
        if self._checkpoint.model_type in _SCORES_TOKENS:
            # Such a model reads one text, in which a full stop ends each name.
            text = " ".join(f"{name.lower().replace('.', ' ').strip()}." for name in names)
            tokens = self._processor.tokenizer(text, return_tensors="pt")
            if tokens["input_ids"].shape[1] > self._checkpoint.config.max_text_len:
                raise UsageError(f"the names of the classes are more text than {self._checkpoint.name} reads")
            return dict(tokens)
        try:
            return dict(self._processor(text=[names], return_tensors="pt", truncation=True))
        except (ValueError, TypeError) as error:
            raise InputError(self._checkpoint.name, f"cannot take the classes as its prompt ({error})") from None

    def _logits_by_class(self, logits: Tensor) -> Tensor:
        """From (1, boxes, tokens) to (1, boxes, classes): the best of the tokens of each name."""
        tokens = self._text["input_ids"][0]
        ends = (tokens == self._processor.tokenizer.convert_tokens_to_ids(".")).nonzero()[:, 0].tolist()
        starts = [1, *(end + 1 for end in ends[:-1])]
        return torch.stack([logits[..., start:end].amax(-1) for start, end in zip(starts, ends, strict=True)], -1)


class _InFloat32(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return self.layer(features.float())


def _keep_boxes_in_float32(network: Any) -> None:
    """Boxes are shares of the image, which bfloat16 would round to steps of several pixels."""
    for module in list(network.modules()):
        for name, child in list(module.named_children()):
            if isinstance(child, nn.Linear) and child.out_features == 4:
                setattr(module, name, _InFloat32(child))
