"""The batched assignments against their definitions, written as plain loops."""

import numpy as np
import pytest
import torch
from support import detections, random_boxes

from duskdet.models.blocks import cell_centres
from duskdet.models.dusk import loss as dusk
from duskdet.models.esm import anchors
from duskdet.models.esm import loss as esm
from duskdet.models.esm.presets import EsmConfig
from duskdet.models.esm.recipe import RECIPE as ESM_RECIPE
from duskdet.models.isdg import loss as isdg
from duskdet.models.isdg.recipe import RECIPE as ISDG_RECIPE
from duskdet.models.targets import Targets, ciou
from duskdet.ops import boxes
from duskdet.training.batch import Batch
from duskdet.training.optimisers import PublishedOptimiser, Step, orthogonalise

POINTS = cell_centres(torch.zeros(1, 1, 12, 12)) * 8


def targets(*labels):
    batch = Batch.of(np.zeros(len(labels)), labels)
    return Targets.of(batch.labels, batch.image_index, torch.device("cpu"))


def test_both_cious_agree():
    a, b = (random_boxes(np.random.default_rng(seed), 50) for seed in (0, 1))
    assert ciou(torch.from_numpy(a), torch.from_numpy(b)).numpy() == pytest.approx(boxes.ciou(a, b), abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_task_aligned_assignment(seed):
    random = np.random.default_rng(seed)
    labels = [detections(random_boxes(random, 7, 50), class_id=random.integers(2, size=7)) for _ in range(2)]
    predicted = boxes.around(POINTS.numpy()[None], random.uniform(10, 20, (2, 144, 2))).astype(np.float32)
    scores = random.uniform(0, 1, (2, 144, 2)).astype(np.float32)
    expected = {}
    for image, own in enumerate(labels):
        inside = ((POINTS.numpy() > own.xyxy[:, None, :2]) & (POINTS.numpy() < own.xyxy[:, None, 2:])).all(2)
        overlap = boxes.ciou(predicted[image], own.xyxy[:, None]).clip(0) * inside
        aligned = scores[image].T[own.class_id] ** 0.5 * overlap**6
        kept = [{point for point in np.argsort(-row)[:10] if row[point] > 0} for row in aligned]
        owners = {}
        for point in set().union(*kept):
            claims = [label for label in range(7) if point in kept[label]]
            owners[point] = claims[0] if len(claims) == 1 else overlap[:, point].argmax()
        for point, label in owners.items():
            mine = [other for other, owner in owners.items() if owner == label]
            weight = aligned[label, point] * overlap[label, mine].max() / (aligned[label, mine].max() + 1e-9)
            expected[7 * image + label, 144 * image + point] = weight
    label, place, weight = (
        x.tolist()
        for x in isdg.assign(torch.from_numpy(predicted), torch.from_numpy(scores), POINTS, targets(*labels), 0)
    )
    assert {
        key: value for key, value in zip(zip(label, place, strict=True), weight, strict=True) if value
    } == pytest.approx(expected, rel=1e-3, abs=1e-9)


def test_a_box_thinner_than_the_stride_gets_a_positive():
    thin = targets(detections([[15, 15, 17, 33]]))
    assert dusk.gaussians(thin, POINTS).max() == 1
    predicted, scores = torch.from_numpy(boxes.around(POINTS.numpy(), 8))[None], torch.full((1, 144, 1), 0.5)
    assert len(isdg.assign(predicted, scores, POINTS, thin, 0)[0]) == 0
    assert len(isdg.assign(predicted, scores, POINTS, thin, 8.01)[0]) > 0


def test_anchor_matching_takes_the_nearer_neighbours():
    sides = torch.tensor([[10.0, 13], [16, 30], [33, 23]])
    label, anchor, cell = esm.match(targets(detections([[6, 8, 12, 14], [0, 0, 3, 7]])), sides, 4, (8, 8))
    found = sorted(zip(label.tolist(), anchor.tolist(), map(tuple, cell.tolist()), strict=True))
    assert found == [(0, 0, (1, 2)), (0, 0, (2, 2)), (0, 0, (2, 3)), (1, 0, (0, 0)), (1, 0, (0, 1))]


def test_anchors_are_refitted_only_when_they_do_not_fit():
    sides = np.random.default_rng(0).uniform(12, 30, (100, 2)).astype(np.float32)
    assert anchors.with_fitting_anchors(EsmConfig(), sides).anchors is None
    assert (
        anchors.fits(
            torch.from_numpy(sides * 10), torch.tensor(anchors.with_fitting_anchors(EsmConfig(), sides * 10).anchors)
        )
        .any(1)
        .all()
    )


def test_the_published_schedules():
    linear, cosine = (PublishedOptimiser(torch.nn.Linear(1, 1), recipe, 24, 40) for recipe in (ISDG_RECIPE, ESM_RECIPE))
    assert [linear.rate(Step(*now)) for now in ((0, 0), (60, 0), (4000, 0.5), (8000, 1))] == pytest.approx(
        [0, 0.005, 0.00505, 1e-4]
    )
    assert [cosine.rate(Step(*now)) for now in ((500, 0), (6000, 0.5), (12000, 1))] == pytest.approx(
        [0.005, 0.006, 0.002]
    )


def test_muon_evens_out_the_singular_values():
    matrices = torch.randn(2, 64, 16, generator=torch.Generator().manual_seed(0)) * torch.linspace(0.1, 1, 16)
    values = torch.linalg.svdvals(orthogonalise(matrices))
    assert 0.5 < values.min() < values.max() < 1.25
