"""ISDG-Net's loss: task-aligned assignment, then BCE, CIoU and the distribution focal loss."""

import torch
from torch import Tensor
from torch.nn import functional as F

from duskdet.models.blocks import corners_around
from duskdet.models.isdg import head
from duskdet.models.targets import Targets, ciou, contains, scatter_max

TOP = 10
"""The points that each label keeps."""
BOX_GAIN, CLASS_GAIN, DISTRIBUTION_GAIN = 7.5, 0.5, 1.5


@torch.no_grad()
def assign(
    boxes: Tensor, scores: Tensor, points: Tensor, targets: Targets, min_side: float
) -> tuple[Tensor, Tensor, Tensor]:
    """For each positive of the whole batch: its label, its index among all images' points, and its weight.

    Labels are widened to `min_side` when candidates are chosen, so that a thin one still has a point inside.
    """
    count, places = len(targets.xyxy), boxes.shape[0] * len(points)
    low, high = targets.xyxy[:, :2], targets.xyxy[:, 2:]
    inside = contains(corners_around((low + high) / 2, (high - low).clamp(min=min_side)), points)
    label, point = torch.nonzero(inside, as_tuple=True)
    image = targets.image[label]
    overlap = ciou(boxes[image, point], targets.xyxy[label]).clamp(min=0)
    aligned = scores[image, point, targets.class_id[label]].sqrt() * overlap**6

    table = torch.full(inside.shape, -1.0, device=inside.device).index_put_((label, point), aligned)
    top = torch.zeros_like(inside).scatter_(1, table.topk(min(TOP, len(points))).indices, True)[label, point]
    place = image * len(points) + point
    # A point that several labels keep goes to the best-overlapping of all the labels that contain it.
    claims = torch.zeros(places, device=top.device).index_add_(0, place, top.float())[place]
    rank = (overlap == scatter_max(overlap, place, places)[place]) * (count - label)
    positive = torch.where(claims > 1, rank == scatter_max(rank, place, places)[place], top)

    label, place, overlap, aligned = (values[positive] for values in (label, place, overlap, aligned))
    return (
        label,
        place,
        aligned * (scatter_max(overlap, label, count) / (scatter_max(aligned, label, count) + 1e-9))[label],
    )


def isdg_loss(maps: list[Tensor], targets: Targets, min_side: float) -> Tensor:
    bins, logits, points, strides = head.flatten(maps)
    images = len(bins)
    label, place, weight = assign(
        head.boxes_of(bins.detach(), points, strides), logits.detach().sigmoid(), points, targets, min_side
    )

    logits = logits.flatten(0, 1)
    wanted = torch.zeros_like(logits).index_put_((place, targets.class_id[label]), weight)
    counted = targets.counted(points, images).flatten().index_fill(0, place, 1)[:, None]
    class_loss = F.binary_cross_entropy_with_logits(logits, wanted, counted, reduction="sum")

    # From here on, only the positives.
    point = place % len(points)
    bins, points, strides = bins.flatten(0, 1)[place], points[point], strides[point]
    truth = targets.xyxy[label]
    box_loss = (weight * (1 - ciou(head.boxes_of(bins, points, strides), truth))).sum()
    distances = (torch.cat([points - truth[:, :2], truth[:, 2:] - points], 1) / strides).clamp(0, head.BINS - 1.01)
    # The two bins beside each true distance share it in proportion.
    shares = (1 - (torch.arange(head.BINS, device=bins.device) - distances[..., None]).abs()).clamp(min=0)
    distribution_loss = -(weight * (shares * bins.log_softmax(-1)).sum(-1).mean(-1)).sum()
    total = BOX_GAIN * box_loss + CLASS_GAIN * class_loss + DISTRIBUTION_GAIN * distribution_loss
    return images * total / weight.sum().clamp(min=1)
