"""The anchors of the head: which boxes they match, how they are refitted, and the box that an output stands for."""

import numpy as np
import torch
from torch import Tensor

from duskdet.models.blocks import corners_around, tokens
from duskdet.models.esm.presets import EsmConfig
from duskdet.types import Array

YOLOV5_ANCHORS = ((10, 13), (16, 30), (33, 23), (30, 61), (62, 45), (59, 119), (116, 90), (156, 198), (373, 326))
PER_LEVEL = 3
MAX_RATIO = 4
MIN_MATCHED_SHARE = 0.98


def anchors_of(config: EsmConfig) -> Tensor:
    """(levels, 3, 2) widths and heights in network pixels."""
    sides = config.anchors or YOLOV5_ANCHORS[: PER_LEVEL * len(config.strides)]
    return torch.tensor(sides, dtype=torch.float32, device="cpu").view(-1, PER_LEVEL, 2)


def fits(sides: Tensor, anchors: Tensor) -> Tensor:
    """(boxes, anchors): whether neither side is four times too long or too short."""
    ratio = sides[:, None] / anchors
    return torch.maximum(ratio, 1 / ratio).amax(-1) < MAX_RATIO


def with_fitting_anchors(config: EsmConfig, sides: Array) -> EsmConfig:
    """New anchors by k-means, if the usual ones match too few of the boxes. `sides` are in network pixels."""
    from scipy.cluster.vq import kmeans2

    anchors = anchors_of(config).view(-1, 2)
    if fits(torch.from_numpy(sides), anchors).any(1).float().mean() >= MIN_MATCHED_SHARE:
        return config
    logs = np.log(np.maximum(sides, 1, dtype=np.float64))
    by_area = logs[np.argsort(logs.sum(1))]
    quantiles = (np.arange(len(anchors)) + 0.5) / len(anchors)
    means = by_area[(quantiles * len(logs)).astype(int)]
    if len(np.unique(means, axis=0)) == len(means):
        means = kmeans2(logs, means, minit="matrix")[0]
    return config.replace(anchors=np.exp(means[np.argsort(means.sum(1))]).round(1).tolist())


def slots_of(level: Tensor, classes: int) -> Tensor:
    """A level's map as (B, cells, 3 anchors, 5 + classes): x, y, width, height, objectness, classes."""
    return tokens(level).float().reshape(level.shape[0], -1, PER_LEVEL, 5 + classes)


def boxes_of(slots: Tensor, cells: Tensor, anchors: Tensor, stride: int) -> Tensor:
    """`slots` have been through the sigmoid; `cells` are centres, in cells."""
    return corners_around((2 * slots[..., :2] - 1 + cells) * stride, (2 * slots[..., 2:4]) ** 2 * anchors)
