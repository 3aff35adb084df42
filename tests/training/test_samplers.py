import cv2
import numpy as np
import pytest
import torch
from support import detections

from duskdet.models.families import preset_spec
from duskdet.models.family import Crops
from duskdet.models.isdg.recipe import RECIPE
from duskdet.ops import boxes
from duskdet.training import augmentation, crops, geometry
from duskdet.training.cache import Cached
from duskdet.training.device_crops import DeviceCropSampler
from duskdet.training.mosaics import MosaicSampler
from duskdet.types import PairFiles, Record

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
SPEC = preset_spec("dusk-n", ("a",))


def marker(oriented=False):
    corners = boxes.corners_of_xywhr(np.array([[75, 48, 30, 12, 0.5 * oriented]], np.float32))
    pixels = np.full((120, 160, 4), 1, np.uint8)
    cv2.fillPoly(pixels, [np.rint((corners - 0.5) * 16).astype(np.int32)], (255,) * 4, shift=4)
    return [Cached(pixels, detections(boxes.envelope(corners), corners=corners if oriented else None), 0)]


def centroid(plane):
    moments = cv2.moments((plane > 127).astype(np.uint8))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5


@pytest.mark.parametrize("shape", ["boxes", "oriented", "points"])
def test_a_marker_lands_under_its_label_in_both_cameras(monkeypatch, shape):
    monkeypatch.setattr(crops, "SHIFTED", 0)
    monkeypatch.setattr(augmentation.Faults, "apply", lambda *_: None)
    batch = crops.CropSampler(
        marker(shape == "oriented"), SPEC.replace(box_type=shape), Crops(128, 40), [0], True
    ).batch(0, 0)
    whole = np.flatnonzero((np.abs(batch.labels.centres - 64) < 36).all(1))
    assert len(whole) > 8
    for index in whole:
        image, label = batch.images[batch.image_index[index]], batch.labels[index]
        assert np.array_equal(image[..., 0], image[..., 3])
        assert centroid(image[..., 0]) == pytest.approx(label.centres[0], abs=1.1)
        if shape != "points":
            drawn = cv2.fillPoly(
                np.zeros((128, 128), np.uint8), [np.rint(boxes.corners_of(label) - 0.5).astype(np.int32)], 1
            )
            assert drawn[image[..., 0] > 127].mean() > 0.8


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", ["boxes", "points"])
def test_a_device_cuts_the_crops_that_opencv_does(device, shape):
    random = np.random.default_rng(0)
    pictures = [
        cv2.resize(random.integers(1, 256, (9, 12, 4), np.uint8), size) for size in ((160, 120), (70, 90), (131, 200))
    ]
    cache = [Cached(pixels, detections([[20, 20, 50, 60]]), 0) for pixels in pictures]
    arguments = cache, SPEC.replace(box_type=shape), Crops(96, 48), [0], True
    expected = crops.CropSampler(*arguments).batch(21, 0)
    batch = DeviceCropSampler(*arguments).to(torch.device(device)).batch(21, 0)
    assert (batch.images.device.type, batch.images.dtype) == (device, torch.uint8)
    difference = cv2.absdiff(batch.images.cpu().numpy().ravel(), expected.images.ravel())
    assert difference.mean() < 0.3 and np.mean(difference > 3) < 0.001
    assert np.array_equal(batch.labels.xyxy, expected.labels.xyxy)


def test_a_mosaic_moves_both_cameras_and_the_labels_together():
    batch = MosaicSampler(marker(), RECIPE, Crops(160, 12), [0], ("visible", "infrared")).batch(3, 0)
    assert len(batch.labels) > 10
    for image, (x, y) in zip(batch.image_index, batch.labels.centres.astype(int), strict=True):
        assert batch.images[image, y, x].min() > 130


def test_a_batch_follows_from_seed_and_step_and_loses_each_camera_sometimes():
    first, second = (crops.CropSampler(marker(), SPEC, Crops(96, 64), [1], False) for _ in range(2))
    first.batch(0, 0)
    images = first.batch(5, 0).images
    assert np.array_equal(images, second.batch(5, 0).images)
    visible, infrared = images[..., :3].any((1, 2, 3)), images[..., 3].any((1, 2))
    assert (visible | infrared).all()
    assert not visible.all()
    assert not infrared.all()


@pytest.mark.parametrize(
    ("sides", "scale", "levels"), [([4], 2, 1), ([18], 1, 1), ([40], 0.5, 1), ([300], 1 / 16, 1), ([4, 30, 450], 2, 2)]
)
def test_scale_and_pyramid_come_from_the_objects(sides, scale, levels):
    record = Record(PairFiles("a"), (640, 480), detections([[0, 0, side, side] for side in sides * 20]))
    spec = geometry.with_pyramid(SPEC.replace(pixel_scale=geometry.coarsest_scale(SPEC, [record])), [record])
    assert (spec.pixel_scale, spec.pyramid) == (scale, levels)


def test_a_run_that_refines_ends_with_fewer_slips_and_as_many_lost_cameras():
    def shares(refines, progress):
        sampler = crops.CropSampler(marker(), SPEC.replace(longest=40), Crops(128, 400), [0], False, refines=refines)
        images = sampler.batch(99, progress).images
        both = [image for image in images if (image[..., [0, 3]] > 127).any((0, 1)).all()]
        slipped = [np.abs(centroid(image[..., 0]) - centroid(image[..., 3])).max() > 0.6 for image in both]
        return np.mean(slipped), 1 - images[..., 3].any((1, 2)).mean()

    assert shares(False, 0.9) == pytest.approx((0.55, 0.12), abs=0.09)
    assert shares(True, 0.1) == pytest.approx((0.55, 0.12), abs=0.09)
    assert shares(True, 0.9) == pytest.approx((0.2, 0.12), abs=0.07)
