"""The fast recipe's batches: small crops, most of them around an object."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from duskdet.models.family import Crops
from duskdet.ops import boxes
from duskdet.ops.preprocess import level_range
from duskdet.spec import ModelSpec
from duskdet.training import augmentation
from duskdet.training.augmentation import Faults
from duskdet.training.batch import Batch
from duskdet.training.cache import REGION, Cached
from duskdet.types import Array, Detections, size_of

AROUND_OBJECTS, AROUND_KNOWN_OBJECTS = 0.85, 0.7
"""The share of crops around an object. A model that knows the classes has more to learn from the background."""
ZOOM, WIDEST_ZOOM = 0.3, 0.55
"""Crops are enlarged by up to e to this power, or reduced as much."""
WIDENING_EPOCHS = (12, 50)
"""Between them the zoom grows to its widest, so that a small data set is not learnt by heart."""
TURNING_EPOCHS = (1, 8)
"""Between them, ever more crops from above are turned. A slanted view is learnt sooner the right way up."""
STRETCH = 0.1
MIN_SEEN = 0.4
"""An object of which a crop shows a smaller share is ignored."""
FULL_FAULTS_EPOCH = 12
"""Camera faults grow more frequent until then. Early on they would only slow the learning."""
WIDE_EVERY = 8
"""From then on, if some objects outgrow the crops, every so many steps take fewer crops of twice the side."""
SHIFT_PX = 7
"""How far, in image pixels, the infrared image may slip against the visible one."""
SHIFTED = 0.55
CALM_FROM, CALM_STRENGTH = 0.5, 0.35
"""From this progress on, a run that refines a model sees fewer slips and faults, which gives tighter boxes."""


class CropSampler:
    def __init__(
        self,
        cache: Sequence[Cached],
        spec: ModelSpec,
        crops: Crops,
        seed: Sequence[int],
        from_above: bool,
        world: int = 1,
        refines: bool = False,
    ) -> None:
        self._cache, self._spec, self._crops, self._seed, self._from_above = cache, spec, crops, list(seed), from_above
        # On maps the scale is known and the bands come from one sensor, so less variety is needed.
        on_map = spec.ground_m is not None and spec.thermal.keep_8bit
        aimed = AROUND_KNOWN_OBJECTS if refines else AROUND_OBJECTS
        self._zooms, self._aimed = ((0.1, 0.1), 0.6) if on_map else ((ZOOM, WIDEST_ZOOM), aimed)
        self._refines = refines
        self._always_turned = on_map or spec.box_type != "boxes"
        self._fault_share = 0.25 if on_map else 1.0
        self._sizes = np.array([image.pixels.shape[1::-1] for image in cache])
        self._by_area = np.cumsum([image.labelled_area for image in cache], dtype=float)
        self.steps_per_epoch = max(1, round(self._by_area[-1] / (world * crops.batch_size * crops.side**2)))
        self._labels = Detections.concatenate([image.labels for image in cache])
        counts = [len(image.labels) for image in cache]
        self._starts = np.cumsum([0, *counts])
        self._owner = np.repeat(np.arange(len(cache)), counts)
        self._ranges = np.array([level_range(spec, image.level) for image in cache])
        low, high = self._ranges[self._owner].T
        long_side = self._labels.sides.max(1)
        wanted = self._labels.required & (long_side >= low) & (long_side <= high)
        # Rare classes are drawn more often, though not so often as to be learnt by heart.
        frequency = np.bincount(self._labels.class_id[wanted], minlength=len(spec.classes))
        weights = wanted / np.sqrt(np.maximum(frequency, 1))[self._labels.class_id]

        # Crops are aimed at the labels, and at hard negatives as if those were one more class.
        negatives = [image.hard_negatives for image in cache]
        negative_owner = np.repeat(np.arange(len(cache)), [len(part) for part in negatives])
        negative_weights = np.full(len(negative_owner), 1 / np.sqrt(max(len(negative_owner), 1)))
        self._aim_centres = np.vstack([self._labels.centres, *((part[:, :2] + part[:, 2:]) / 2 for part in negatives)])
        self._aim_sides = np.vstack([self._labels.sides, *(part[:, 2:] - part[:, :2] for part in negatives)])
        self._aim_owner = np.concatenate([self._owner, negative_owner])
        self._by_weight = np.cumsum(np.concatenate([weights, negative_weights]))
        self._has_regions = bool((self._labels.class_id == REGION).any())
        if self._has_regions:
            # Little ground may be labelled, and still an epoch should show each object about once.
            aims = np.count_nonzero(weights) + len(negative_weights)
            self.steps_per_epoch = max(self.steps_per_epoch, -(-int(aims) // (world * crops.batch_size)))

    def batch(self, step: int, progress: float) -> Batch:
        random = np.random.default_rng([*self._seed, step])
        side, count = self._crops.side, self._crops.batch_size
        epoch = step / self.steps_per_epoch
        strength = min(max(epoch / FULL_FAULTS_EPOCH, 0.3), 1)
        wide = self._spec.longest > side and strength == 1 and step % WIDE_EVERY == 0
        strength *= self._fault_share
        if wide:
            side, count = 2 * side, max(count // 4, 2)
        max_zoom = float(np.interp(epoch, WIDENING_EPOCHS, self._zooms))
        turned = self._from_above and (self._always_turned or random.uniform(*TURNING_EPOCHS) < epoch)
        chosen, transforms = self.draw(random, side, count, self._aimed, turned, max_zoom)
        present = augmentation.draw_cameras(random, count, self._spec.cameras, strength)
        if self._refines and progress > CALM_FROM:
            strength *= CALM_STRENGTH
        return self.render(random, chosen, transforms, side, present, strength)

    def render(
        self, random: np.random.Generator, chosen: Array, transforms: Array, side: int, present: Array, strength: float
    ) -> Batch:
        """The crops that `draw` chose, as the cameras that are `present` see them, with faults of this `strength`."""
        count = len(chosen)
        slip = random.uniform(-1, 1, (count, 2)) * SHIFT_PX * min(self._spec.pixel_scale, 0.5)
        slips = (random.random(count) < SHIFTED * strength) & present.all(1)

        # OpenCV puts coordinates at pixel centres, and the labels put them at pixel corners.
        centred = transforms.copy()
        centred[:, :, 2] += transforms[:, :, :2].sum(2) / 2 - 0.5
        for_heat = centred.copy()
        for_heat[slips, :, 2] += slip[slips]
        faults = augmentation.draw_faults(random, present, strength, reflectance=self._spec.thermal.keep_8bit)
        images = self._pixels(random, chosen, centred, for_heat, side, faults)
        return Batch(images, *self._place_labels(chosen, transforms, side))

    def _pixels(
        self, random: np.random.Generator, chosen: Array, for_colour: Array, for_heat: Array, side: int, faults: Faults
    ) -> Any:
        """`Batch.images`, from each camera's maps between the centres of pixels."""
        images = np.empty((len(chosen), side, side, 4), np.uint8)
        for image, index, colour, heat in zip(images, chosen, for_colour, for_heat, strict=True):
            source = self._cache[index].pixels
            self._cut(random, source, colour, image)
            if (heat != colour).any():
                image[..., 3] = self._cut(random, source, heat, np.empty_like(image))[..., 3]
        faults.apply(random, images)
        return images

    def _cut(self, random: np.random.Generator, source: Array, transform: Array, crop: Array) -> Array:
        return cv2.warpAffine(source, transform, size_of(crop), crop)

    def draw(
        self,
        random: np.random.Generator,
        side: int,
        count: int,
        aimed_share: float,
        turned: bool,
        max_zoom: float = ZOOM,
    ) -> tuple[Array, Array]:
        """Which cached image each crop comes from, and the (count, 2, 3) map from it to the crop."""
        zoom = np.exp(random.uniform(-max_zoom, max_zoom, (count, 1)))
        linear = self._draw_linear(random, zoom, turned)
        chosen = np.searchsorted(self._by_area, random.random(count) * self._by_area[-1], "right")
        centres = random.random((count, 2)) * self._sizes[chosen]
        reach = side / 2 / zoom
        if len(self._by_weight) and self._by_weight[-1]:
            aimed = random.random(count) < aimed_share
            if self._has_regions:
                aimed |= [self._unlabelled(*crop) for crop in zip(chosen, centres, strict=True)]
            targets = np.searchsorted(self._by_weight, random.random(count) * self._by_weight[-1], "right")
            slack = np.maximum(reach - self._aim_sides[targets] / 2, 0.3 * reach)
            centres[aimed] = (self._aim_centres[targets] + random.uniform(-1, 1, (count, 2)) * slack)[aimed]
            chosen[aimed] = self._aim_owner[targets][aimed]
        # Crops stay nearly inside the image: its edge must be seen, but padding teaches little.
        inset = np.minimum(0.85 * reach, self._sizes[chosen] / 2)
        centres = np.clip(centres, inset, self._sizes[chosen] - inset)
        shift = side / 2 - np.einsum("nij,nj->ni", linear, centres)
        return chosen, np.concatenate([linear, shift[..., None]], axis=2)

    def _draw_linear(self, random: np.random.Generator, zoom: Array, turned: bool) -> Array:
        """(count, 2, 2): zoom, flips, stretch and turns."""
        count = len(zoom)
        flips = random.choice([-1, 1], (count, 2))
        if not turned:
            flips[:, 1] = 1
        linear = np.eye(2) * (zoom * flips)[:, None]
        if self._labels.corners is None:
            linear *= np.exp(random.uniform(-STRETCH, STRETCH, (count, 1, 1)) * [1, -1])
        if not turned:
            return linear
        angle = random.integers(0, 4, count) * np.pi / 2
        between = (random.random(count) < 0.5) * random.uniform(0, np.pi / 2, count)
        # Turning a horizontal box by anything but a right angle would loosen it.
        if self._spec.box_type != "boxes":
            angle = angle + between
        cos, sin = np.cos(angle), np.sin(angle)
        return np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1) @ linear

    def _unlabelled(self, image: int, point: Array) -> bool:
        labels = self._cache[image].labels
        return bool(boxes.intersection(labels.xyxy[labels.class_id == REGION], boxes.around(point, 0.01)).any())

    def _place_labels(self, chosen: Array, transforms: Array, side: int) -> tuple[Detections, Array]:
        """The labels that each crop shows, in its pixels, and the crop that each is in."""
        counts = self._starts[chosen + 1] - self._starts[chosen]
        crop = np.repeat(np.arange(len(chosen)), counts)
        first_in_batch = np.cumsum(counts) - counts
        labels = self._labels[np.arange(len(crop)) + (self._starts[chosen] - first_in_batch)[crop]]
        region = labels.class_id == REGION

        linear, shift = transforms[crop, :, :2], transforms[crop, None, :, 2]
        corners = (np.einsum("nij,nkj->nki", linear, boxes.corners_of(labels)) + shift).astype(np.float32)
        whole = boxes.envelope(corners)
        if self._spec.box_type == "points":
            whole = np.where(region[:, None], whole, boxes.around(corners.mean(1), labels.sides / 2))
        frame = (0, 0, side, side)
        part = boxes.clip(whole, frame)
        seen = boxes.area(part) / np.maximum(boxes.area(whole), boxes.EPSILON)
        if self._spec.box_type == "boxes":
            placed, usable = replace(labels, xyxy=part, corners=None), seen >= MIN_SEEN
        else:
            placed = replace(labels, xyxy=whole, corners=corners if self._spec.box_type == "oriented" else None)
            usable = boxes.inside(placed.centres, frame)

        # Neighbouring pyramid levels overlap, so that no size falls between them.
        low, high = self._ranges[chosen[crop]].T
        long_side = placed.sides.max(1)
        fitting = (long_side >= low / 1.5) & (long_side <= high * 1.5) & (seen * boxes.area(whole) <= (1.5 * high) ** 2)
        kept = (seen > 0) & (fitting | region)
        return replace(placed, ignored=~(labels.required & usable))[kept], crop[kept]
