"""Batches that mix all sources, each crop with the teacher's features for it."""

from dataclasses import dataclass, replace

import labels
import numpy as np
from frames import frames
from imitation import PhotoSampler, darken
from lessons import path_of
from mosaics import Picture, mosaics
from sources import SOURCES
from teacher import COMPONENTS, Lesson

from duskdet.models.family import Crops
from duskdet.ops.preprocess import prepare
from duskdet.training.batch import Batch
from duskdet.training.cache import Cached
from duskdet.training.crops import CropSampler
from duskdet.types import Detections, Pair

FEATURE_STRIDE = 16
_SHAPES = (Crops(160, 20), Crops(128, 32), Crops(192, 14), Crops(160, 20), Crops(256, 8))
"""Steps take turns."""
_MIN_OBJECT_PX = 5
_AIMED, _AIMED_FROM_ABOVE = 0.7, 0.65
"""The share of crops around an object. A long run needs the rest, or it takes any bright spot for a person."""
_VISIBLE_ALONE, _INFRARED_ALONE, _NIGHT = 0.27, 0.3, 0.2


@dataclass(frozen=True, eq=False)
class TaughtBatch(Batch):
    features: np.ndarray
    """(B, rows, columns, components)."""
    taught: np.ndarray
    """(B, rows, columns): whether a cell has features."""
    mirrored: np.ndarray


class Shelf:
    """The pictures of one group of sources, at each of its sizes."""

    def __init__(self, group, spec, checkouts, work):
        at_each_size, self.files = [], []
        for source in (source for source in SOURCES if source.group is group):
            for frame in frames(source, checkouts):
                lesson = _labels_and_features(source, frame, work)
                at_each_size.append([_resized(frame, *lesson, side, spec) for side in group.sides])
                self.files += [frame.files] if frame.files else []
        pictures = []
        for seed, alike in enumerate(zip(*at_each_size, strict=True)):
            pictures += mosaics(alike, seed) if group.mosaics else alike
        self.group, self.features = group, [picture.features for picture in pictures]
        self.cache = [Cached(picture.pixels, picture.labels, 0) for picture in pictures]
        kind = CropSampler if group.infrared else PhotoSampler
        self.sampler = kind(self.cache, spec, _SHAPES[0], [0], group.from_above)

    def crops(self, random, side, count):
        # A drone's slanted view has an up and a down, so only some are turned.
        turned = self.group.from_above and random.random() < 0.4
        aimed = _AIMED_FROM_ABOVE if self.group.from_above else _AIMED
        chosen, transforms = self.sampler.draw(random, side, count, aimed, turned)
        chance = random.random(count)
        has_colours = np.array([self.cache[index].pixels[::8, ::8, :3].any() for index in chosen])
        visible = has_colours & (chance > _INFRARED_ALONE)
        infrared = (chance < 1 - _VISIBLE_ALONE) | self.group.infrared
        batch = self.sampler.render(random, chosen, transforms, side, np.column_stack([visible, infrared]), 1)
        features, taught = zip(*map(self._features_in, chosen, transforms, [side] * count), strict=True)
        mirrored = transforms[:, 0, 0] < 0
        return TaughtBatch(
            batch.images, batch.labels, batch.image_index, np.stack(features), np.stack(taught), mirrored
        )

    def _features_in(self, index, transform, side):
        features, centres = self.features[index], np.arange(FEATURE_STRIDE / 2, side, FEATURE_STRIDE)
        points = (np.dstack(np.meshgrid(centres, centres)) - transform[:, 2]) @ np.linalg.inv(transform[:, :2]).T
        shares = points / self.cache[index].pixels.shape[1::-1]
        cells = (shares.clip(0, 0.999) * features.shape[1::-1]).astype(int)
        return features[cells[..., 1], cells[..., 0]], ((shares > 0) & (shares < 1)).all(2) & bool(
            self.group.teacher_side
        )


def _resized(frame, found, features, side, spec):
    canvas = prepare(Pair(frame.visible, frame.infrared), spec.replace(pixel_scale=side / max(frame.shape)))
    if frame.infrared is None:
        canvas.pixels[..., 3] = 255
    placed = found.moved(canvas.pixels.shape[1::-1])
    too_small = np.sqrt(placed.sides.prod(1)) < _MIN_OBJECT_PX
    return Picture(canvas.pixels, replace(placed, ignored=placed.ignored | too_small), features)


def _labels_and_features(source, frame, work):
    if not source.group.teacher_side:
        return frame.labels, np.zeros((1, 1, 2 * COMPONENTS), np.float16)
    lesson = Lesson(**np.load(path_of(work, source, frame)))
    found = labels.of_teacher(lesson, source.group.infrared)
    return found if frame.labels is None else labels.combined(frame.labels, found, source.classes), lesson.features


class Mixture:
    def __init__(self, shelves, shares, seed):
        self._shelves, self._shares, self._seed = shelves, np.array([np.broadcast_to(own, 2) for own in shares]), seed
        self._noise = np.random.default_rng(0).normal(size=(512, 512, 3)).astype(np.float32)
        pixels = sum(image.pixels[..., 0].size for shelf in shelves for image in shelf.cache)
        self.steps_per_epoch = pixels // (_SHAPES[0].batch_size * _SHAPES[0].side ** 2)

    def batch(self, step, progress):
        random, shape = np.random.default_rng([self._seed, step]), _SHAPES[step % len(_SHAPES)]
        shares = self._shares @ (1 - progress, progress)
        # In twos, as each source has a fixed cost.
        counts = 2 * random.multinomial(shape.batch_size // 2, shares / shares.sum())
        parts = [
            shelf.crops(random, shape.side, count) for shelf, count in zip(self._shelves, counts, strict=True) if count
        ]
        starts = np.cumsum([0] + [len(part.images) for part in parts])
        names = ("images", "features", "taught", "mirrored")
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        for image in arrays["images"]:
            if random.random() < _NIGHT and image[::8, ::8, :3].any():
                darken(random, image, self._noise)
        return TaughtBatch(
            labels=Detections.concatenate([part.labels for part in parts]),
            image_index=np.concatenate([part.image_index + start for part, start in zip(parts, starts, strict=False)]),
            **arrays,
        )
