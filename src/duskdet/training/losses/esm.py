"""ESM-YOLO+'s detection loss: anchors matched by shape, then CIoU, objectness and class BCE."""

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor
from torch.nn import functional as F

from duskdet.models.blocks import cell_centres
from duskdet.models.esm.network import EsmNetwork, anchors_of, boxes_of
from duskdet.spec import Esm
from duskdet.training.losses.targets import Targets, ciou, scatter_max
from duskdet.types import Array

MAX_RATIO = 4
_BALANCE = (4.0, 1.0, 0.4)


def fits(sides: Tensor, anchors: Tensor) -> Tensor:
    """(boxes, anchors): whether neither side is four times too long or too short."""
    ratio = sides[:, None] / anchors
    return torch.maximum(ratio, 1 / ratio).amax(-1) < MAX_RATIO


def with_fitting_anchors(shape: Esm, sides: Array) -> Esm:
    """New anchors by k-means, if the usual ones match under 98% of the boxes. `sides` are in network pixels."""
    anchors = anchors_of(shape).view(-1, 2)
    if fits(torch.from_numpy(sides), anchors).any(1).float().mean() >= 0.98:
        return shape
    logs = np.log(np.maximum(sides, 1, dtype=np.float64))
    start = logs[np.argsort(logs.sum(1))][((np.arange(len(anchors)) + 0.5) / len(anchors) * len(logs)).astype(int)]
    means = kmeans2(logs, start, minit="matrix")[0] if len(np.unique(start, axis=0)) == len(start) else start
    return shape.replace(anchors=tuple(map(tuple, np.exp(means[np.argsort(means.sum(1))]).round(1).tolist())))


def match(targets: Targets, anchors: Tensor, stride: int, grid: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
    """Label, anchor and (x, y) cell of each positive: the cell of the centre and its two nearer neighbours."""
    label, anchor = torch.nonzero(fits(targets.xyxy[:, 2:] - targets.xyxy[:, :2], anchors), as_tuple=True)
    limit = anchors.new_tensor(grid)
    centres = (targets.xyxy[label, :2] + targets.xyxy[label, 2:]) / (2 * stride)
    own = torch.minimum(centres.floor().clamp(min=0), limit - 1)
    towards = torch.sign(centres - own - 0.5)
    steps = towards * anchors.new_tensor([[0, 0], [1, 0], [0, 1]])[:, None]
    cells = own + steps
    exists = ((cells >= 0) & (cells < limit)).all(-1)
    exists[1:] &= steps[1:].any(-1)
    return label.expand(3, -1)[exists], anchor.expand(3, -1)[exists], cells[exists].long()


def esm_loss(network: EsmNetwork, maps: list[Tensor], targets: Targets, loaded_side: float) -> Tensor:
    """The gains are YOLOv5's, rescaled for the levels, the classes and the size at which images were loaded."""
    classes, levels, images = len(network.spec.classes), len(network.strides), len(maps[0])
    total = maps[0].new_zeros((), dtype=torch.float32)
    for level, anchors, stride, balance in zip(maps, network.anchors, network.strides, _BALANCE, strict=False):
        slots = network.slots(level)
        height, width = level.shape[2:]
        label, anchor, cell = match(targets, anchors, stride, (width, height))
        place = ((targets.image[label] * height + cell[:, 1]) * width + cell[:, 0]) * 3 + anchor
        positives = slots.flatten(0, 2)[place]
        overlap = ciou(boxes_of(positives.sigmoid(), cell + 0.5, anchors[anchor], stride), targets.xyxy[label])
        objectness = slots[..., 4].flatten()
        wanted = scatter_max(overlap.detach().clamp(min=0), place, len(objectness))
        counted = (
            targets.counted(cell_centres(level) * stride, images).flatten().repeat_interleave(3).index_fill(0, place, 1)
        )
        total = total + balance * (loaded_side / 640) ** 2 * F.binary_cross_entropy_with_logits(
            objectness, wanted, counted
        )
        if len(label):
            total = total + 0.05 * (1 - overlap).mean()
        if len(label) and classes > 1:
            one_hot = F.one_hot(targets.class_id[label], classes).float()
            total = total + 0.5 * classes / 80 * F.binary_cross_entropy_with_logits(positives[:, 5:], one_hot)
    return images * 3 / levels * total
