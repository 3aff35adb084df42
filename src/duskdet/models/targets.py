"""A batch's labels as tensors, and the box overlaps that losses differentiate."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from duskdet.ops.boxes import EPSILON, xywhr_of_corners
from duskdet.types import Array, Detections


@dataclass(frozen=True)
class Targets:
    image: Tensor
    """(N,) the image that each label is in; never decreasing."""
    xyxy: Tensor
    class_id: Tensor
    xywhr: Tensor | None
    ignored_image: Tensor
    ignored_xyxy: Tensor

    @classmethod
    def of(cls, labels: Detections, image_index: Array, device: torch.device) -> "Targets":
        """From the labels of all images of a batch, and the image that each is in."""

        def tensor(array: Array) -> Tensor:
            return torch.from_numpy(array).to(device)

        required = labels.required
        wanted = labels[required]
        return cls(
            image=tensor(image_index[required]),
            xyxy=tensor(wanted.xyxy),
            class_id=tensor(wanted.class_id),
            xywhr=None if wanted.corners is None else tensor(xywhr_of_corners(wanted.corners)),
            ignored_image=tensor(image_index[~required]),
            ignored_xyxy=tensor(labels.xyxy[~required]),
        )

    def counted(self, points: Tensor, images: int) -> Tensor:
        """(B, points): 0 inside an ignored label, where a detection is neither right nor wrong; else 1."""
        covered = torch.zeros(images, len(points), device=points.device)
        return (covered.index_add_(0, self.ignored_image, contains(self.ignored_xyxy, points).float()) == 0).float()


def contains(xyxy: Tensor, points: Tensor) -> Tensor:
    """(boxes, points): whether each point is strictly inside each box."""
    x, y = points.T
    return (x > xyxy[:, 0:1]) & (y > xyxy[:, 1:2]) & (x < xyxy[:, 2:3]) & (y < xyxy[:, 3:4])


def _overlap(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """IoU, the area of the union, and the sides of the smallest box around both."""
    inner = (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0)
    hull = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    shared = inner[..., 0] * inner[..., 1]
    union = sum((box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1]) for box in (a, b)) - shared + EPSILON
    return shared / union, union, hull


def iou_and_giou(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    iou, union, hull = _overlap(a, b)
    return iou, iou - 1 + union / (hull[..., 0] * hull[..., 1] + EPSILON)


def ciou(a: Tensor, b: Tensor) -> Tensor:
    iou, _, hull = _overlap(a, b)
    apart = (a[..., :2] + a[..., 2:] - b[..., :2] - b[..., 2:]) / 2
    slant_a, slant_b = (
        torch.atan((box[..., 2] - box[..., 0]) / (box[..., 3] - box[..., 1] + EPSILON)) for box in (a, b)
    )
    shape = 4 / math.pi**2 * (slant_a - slant_b) ** 2
    weight = (shape / (1 - iou + shape + EPSILON)).detach()
    return iou - apart.square().sum(-1) / (hull.square().sum(-1) + EPSILON) - weight * shape


def scatter_max(values: Tensor, index: Tensor, size: int) -> Tensor:
    """The largest of the non-negative `values` that share each index; 0 where there is none."""
    return values.new_zeros(size).scatter_reduce_(0, index, values, "amax")
