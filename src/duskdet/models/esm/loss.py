"""The detection loss of ESM-YOLO+: anchors matched by their sides, then CIoU, objectness and class BCE."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from duskdet.models.blocks import cell_centres
from duskdet.models.esm.anchors import PER_LEVEL, boxes_of, fits, slots_of
from duskdet.models.targets import Targets, ciou, scatter_max

BOX_GAIN, OBJECT_GAIN, CLASS_GAIN = 0.05, 1.0, 0.5
"""As the paper lists them. They are YOLOv5's, for three levels, 80 classes and images of 640 px."""
_LEVEL_BALANCE = (4.0, 1.0, 0.4)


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


def esm_loss(
    levels: Sequence[Tensor], strides: Sequence[int], all_anchors: Tensor, targets: Targets, loaded_side: float
) -> Tensor:
    """The gains are rescaled, as SuperYOLO does, for the levels, the classes and the size of the images as loaded."""
    images, classes = len(levels[0]), levels[0].shape[1] // PER_LEVEL - 5
    total = levels[0].new_zeros((), dtype=torch.float32)
    for level, anchors, stride, balance in zip(levels, all_anchors, strides, _LEVEL_BALANCE, strict=False):
        slots = slots_of(level, classes)
        height, width = level.shape[2:]
        label, anchor, cell = match(targets, anchors, stride, (width, height))
        place = ((targets.image[label] * height + cell[:, 1]) * width + cell[:, 0]) * PER_LEVEL + anchor
        positives = slots.flatten(0, 2)[place]
        overlap = ciou(boxes_of(positives.sigmoid(), cell + 0.5, anchors[anchor], stride), targets.xyxy[label])

        objectness = slots[..., 4].flatten()
        wanted = scatter_max(overlap.detach().clamp(min=0), place, len(objectness))
        counted = targets.counted(cell_centres(level) * stride, images).flatten().repeat_interleave(PER_LEVEL)
        object_loss = F.binary_cross_entropy_with_logits(objectness, wanted, counted.index_fill(0, place, 1))
        total = total + OBJECT_GAIN * balance * (loaded_side / 640) ** 2 * object_loss
        if len(label):
            total = total + BOX_GAIN * (1 - overlap).mean()
        if len(label) and classes > 1:
            one_hot = F.one_hot(targets.class_id[label], classes).float()
            total = total + CLASS_GAIN * classes / 80 * F.binary_cross_entropy_with_logits(positives[:, 5:], one_hot)
    return images * 3 / len(levels) * total
