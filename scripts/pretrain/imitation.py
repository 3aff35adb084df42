"""A second camera for photos that have none, and night for photos that were taken by day.

Heat cannot be told from colour. So the imitation keeps the outlines and makes the brightness of each thing arbitrary,
which leaves the network only shapes to go by. The real thermal pictures teach it what is usually warm.
"""

import cv2
import numpy as np

from duskdet.ops.thermal import scale_infrared
from duskdet.spec import ThermalRule
from duskdet.training.crops import CropSampler

_LEVELS = np.arange(256)


def imitated_heat(random, crop):
    """(H, W) from the colours of an (H, W, 4) crop. It is 0 where the crop's fourth channel is."""
    tint = random.normal(0, 0.45, 3)
    mix = np.float32([[*(1 / 3 + tint - tint.mean()), 0]])
    knots = np.sort(random.uniform(0, 255, 5))
    knots[[0, -1]] = 0, 255
    if random.random() < 0.3:
        knots[random.choice([0, 4])] = random.uniform(60, 200)
    if random.random() < 0.55:
        knots = 255 - knots
    heat = cv2.LUT(cv2.transform(crop, mix), np.interp(_LEVELS, np.linspace(0, 255, 5), knots).astype(np.uint8))
    if random.random() < 0.5:
        # Heat shows little texture.
        heat = cv2.medianBlur(heat, 3)
    heat = cv2.GaussianBlur(heat, (3, 3), random.uniform(0.3, 0.9))
    heat = scale_infrared(heat, ThermalRule(level=random.uniform(80, 125), gain=random.uniform(35, 85)))
    return cv2.bitwise_and(heat, heat, mask=np.ascontiguousarray(crop[..., 3]))


def darken(random, crop, noise):
    """Turns the colours of a crop, in place, into those of a night or a fog. `noise` is normal, and larger."""
    side = len(crop)
    light = cv2.resize(np.float32(random.uniform(0.15, 1, (3, 3)) ** 2), (side, side))[..., None]
    colours = crop[..., :3].astype(np.float32)
    if random.random() < 0.75:
        colours = (colours / 255) ** random.uniform(1, 1.8) * light * np.float32(random.uniform(110, 230, 3))
    else:
        colours += (random.uniform(100, 220) - colours) * (1 - 0.7 * light)
    top, left = random.integers(len(noise) - side, size=2)
    colours += noise[top : top + side, left : left + side] * random.uniform(0, 4)
    crop[..., :3] = colours.clip(1, 255) * crop[..., :3].any(2, keepdims=True)


class PhotoSampler(CropSampler):
    """For cached photos whose fourth channel is 255."""

    def _cut(self, random, source, transform, crop):
        super()._cut(random, source, transform, crop)
        crop[..., 3] = imitated_heat(random, crop)
        return crop
