"""The papers' batches: mosaics of four whole images, with YOLO's scaling, flips and colour changes."""

from collections.abc import Sequence

import cv2
import numpy as np

from duskdet.models.family import Crops, PublishedRecipe
from duskdet.ops import boxes
from duskdet.training.batch import Batch
from duskdet.training.cache import REGION, Cached
from duskdet.types import BANDS, Array, Camera, Detections


class MosaicSampler:
    def __init__(
        self,
        cache: Sequence[Cached],
        recipe: PublishedRecipe,
        crops: Crops,
        seed: Sequence[int],
        cameras: Sequence[Camera],
        world: int = 1,
    ) -> None:
        self._cache, self._recipe, self._crops, self._seed = cache, recipe, crops, list(seed)
        self._channels = np.zeros(4, np.uint8)
        for camera in cameras:
            self._channels[BANDS[camera]] = 1
        self.steps_per_epoch = -(-len(cache) // (crops.batch_size * world))

    def batch(self, step: int, progress: float) -> Batch:
        epoch, position = divmod(step, self.steps_per_epoch)
        order = np.random.default_rng([*self._seed, epoch, 1]).permutation(len(self._cache))
        random = np.random.default_rng([*self._seed, step, 2])
        size = self._crops.batch_size
        mosaic = progress < 1 - self._recipe.plain_share
        samples = [
            self._sample(random, first, mosaic)
            for first in order.take(range(position * size, (position + 1) * size), mode="wrap")
        ]
        return Batch.of(np.stack([image for image, _ in samples]), [labels for _, labels in samples])

    def _sample(self, random: np.random.Generator, first: int, mosaic: bool) -> tuple[Array, Detections]:
        side, grey = self._crops.side, self._recipe.fill
        canvas = np.full((2 * side, 2 * side, 4), grey, np.uint8)
        chosen = random.permutation([first, *random.integers(len(self._cache), size=3)]) if mosaic else [first]
        meeting = random.integers(side // 2, 3 * side // 2, 2)
        parts = []
        for quadrant, index in enumerate(chosen):
            image = self._cache[index]
            size = np.array(image.pixels.shape[1::-1])
            left, top = meeting - size * [1 - quadrant % 2, 1 - quadrant // 2] if mosaic else side - size // 2
            x0, y0, x1, y1 = np.clip([left, top, left + size[0], top + size[1]], 0, 2 * side)
            canvas[y0:y1, x0:x1] = image.pixels[y0 - top : y1 - top, x0 - left : x1 - left]
            parts.append(image.labels.moved(shift=(left, top)))
        labels = Detections.concatenate(parts)

        scale = random.uniform(0.5, 1.5) * np.array([random.choice([-1, 1]), 1])
        shift = side * (0.5 + random.uniform(-0.1, 0.1, 2)) - scale * side
        transform = np.column_stack([np.diag(scale), shift + scale / 2 - 0.5])
        pixels = cv2.warpAffine(canvas, transform, (side, side), borderValue=(grey,) * 4)
        whole = boxes.envelope(
            boxes.corners_of_xyxy(boxes.clip(labels.xyxy, (0, 0, 2 * side, 2 * side))) * scale + shift
        )
        labels = Detections(
            boxes.clip(whole, (0, 0, side, side)).astype(np.float32),
            labels.score,
            labels.class_id,
            ignored=~labels.required,
        )
        short, long = np.sort(labels.sides, axis=1).T
        kept = (short > 2) & (short * long > 0.1 * boxes.area(whole)) & (long < self._recipe.max_aspect * short)
        kept |= (labels.class_id == REGION) & (short > 0)
        return self._recolour(random, pixels), labels[kept]

    def _recolour(self, random: np.random.Generator, pixels: Array) -> Array:
        gains = 1 + random.uniform(-1, 1, 4) * (0.015, 0.7, 0.4, self._recipe.infrared_gain)
        tables = np.arange(256)[:, None] * gains
        tables[:, 0] %= 180
        tables = tables.clip(0, 255).astype(np.uint8)
        hsv = cv2.LUT(
            cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), cv2.COLOR_RGB2HSV), tables[None, :, :3].copy()
        )
        return np.dstack([cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), tables[:, 3][pixels[..., 3]]]) * self._channels
