"""dusk's loss: each object is a Gaussian on its class's heat map, and the cells under it learn its box."""

import torch
from torch import Tensor
from torch.nn import functional as F

from duskdet.models.blocks import cell_centres, tokens
from duskdet.models.dusk.box_codes import STRIDE, box_channels, decode_boxes, oriented_codes
from duskdet.models.targets import Targets, iou_and_giou, scatter_max
from duskdet.spec import ModelSpec

SIGMAS_PER_SIDE = 7.0
MIN_SIGMA_PX = 2.2
BOX_ABOVE = 0.15
"""Cells learn an object's box where its Gaussian exceeds this."""
BOX_GAIN = 3.0


def gaussians(targets: Targets, points: Tensor) -> Tensor:
    """(N, cells), each 1 at the cell nearest its centre. So even a box thinner than a cell has a positive."""
    centres, sides = (targets.xyxy[:, :2] + targets.xyxy[:, 2:]) / 2, targets.xyxy[:, 2:] - targets.xyxy[:, :2]
    x, y = points[:, 0] - centres[:, :1], points[:, 1] - centres[:, 1:]
    if targets.xywhr is not None:
        sides, cos, sin = targets.xywhr[:, 2:4], targets.xywhr[:, 4:].cos(), targets.xywhr[:, 4:].sin()
        x, y = x * cos + y * sin, y * cos - x * sin
    sigma = (sides / SIGMAS_PER_SIDE).clamp(min=MIN_SIGMA_PX)
    squared = (x / sigma[:, :1]).square_() + (y / sigma[:, 1:]).square_()
    return (squared.amin(1, keepdim=True) - squared).clamp_(min=-40).mul_(0.5).exp_()


def dusk_loss(spec: ModelSpec, raw: Tensor, targets: Targets) -> Tensor:
    outputs = tokens(raw).float()
    images, cells, _ = outputs.shape
    codes, logits = outputs.flatten(0, 1).split([box_channels(spec), len(spec.classes)], 1)
    points = cell_centres(raw) * STRIDE
    count = len(targets.xyxy)

    heights = gaussians(targets, points)
    label, cell = torch.nonzero(heights > 0.02, as_tuple=True)
    height, place = heights[label, cell], targets.image[label] * cells + cell
    slot = place * logits.shape[1] + targets.class_id[label]

    # Where objects overlap, a cell learns the box of the one whose Gaussian is highest there.
    owns = (height >= scatter_max(height, place, images * cells)[place]) & (height > BOX_ABOVE)
    owner, weight = label[owns], height[owns]
    weight = weight / weight.new_zeros(count).index_add_(0, owner, weight)[owner]
    error, fit = _box_errors(spec, codes[place[owns]], points[cell[owns]], targets, owner)
    box_loss = (weight * error).sum()

    counted = targets.counted(points, images).view(-1, 1).expand_as(logits).flatten()
    logits = logits.flatten()
    score = logits.sigmoid()
    # The wanted score knows how well the box fits, and a large object's many cells do not drown out a small one's.
    quality = weight.new_zeros(count).index_add_(0, owner, weight * fit.detach()).clamp(min=0.1).sqrt()
    wanted = scatter_max(height * quality[label], slot, len(logits))
    mass = height.new_zeros(count).index_add_(0, label, height)
    share = scatter_max((2 / mass[label]).clamp(max=1).sqrt(), slot, len(logits))
    # Quality focal loss (Li et al. 2020).
    heat = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none") * (score - wanted).square()
    return ((heat * torch.where(share > 0, share, counted)).sum() + BOX_GAIN * box_loss) / max(count, images / 2)


def _box_errors(
    spec: ModelSpec, codes: Tensor, points: Tensor, targets: Targets, owner: Tensor
) -> tuple[Tensor, Tensor]:
    """Each cell's loss, and from 0 to 1 how well its box fits."""
    if targets.xywhr is None:
        iou, giou = iou_and_giou(decode_boxes(spec, codes, points), targets.xyxy[owner])
        return 1 - giou, iou
    gains = codes.new_tensor([0.3, 0.3, 1, 1, 1, 0.1, 0.1])
    error = (
        F.smooth_l1_loss(codes, oriented_codes(targets.xywhr[owner], points), reduction="none", beta=0.05) * gains
    ).sum(1)
    return error, torch.exp(-error)
