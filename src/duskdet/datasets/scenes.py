"""Drawn street scenes by day and night, with their labels, for the demo and for checking exports.

Some objects show in one camera only: at night, people are dark but warm; by day, parked cars are as cool as the road.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from duskdet.io import files, images
from duskdet.machine import ordered_map
from duskdet.ops import boxes
from duskdet.results.formats.yolo import yolo_lines
from duskdet.types import Array, Detections, Pair, Size

CLASSES = ("person", "car")
SIZE = (384, 288)
_PAINTS = ((200, 40, 40), (40, 80, 200), (230, 230, 225), (235, 190, 40), (30, 140, 90), (25, 25, 30))
Colour = tuple[float, ...]


@dataclass
class Painter:
    """Draws each shape into both cameras at once. None leaves a camera as it is."""

    colours: Array
    heat: Array

    def _each(self, colour: Colour | None, heat: float | None) -> list[tuple[Array, Colour]]:
        return [
            (image, value)
            for image, value in ((self.colours, colour), (self.heat, None if heat is None else (heat,)))
            if value
        ]

    def polygon(self, points: Array, colour: Colour | None, heat: float | None) -> None:
        for image, value in self._each(colour, heat):
            cv2.fillPoly(image, [np.rint(points * 8 - 4).astype(np.int32)], value, cv2.LINE_AA, 3)

    def box(
        self, left: float, top: float, right: float, bottom: float, colour: Colour | None, heat: float | None
    ) -> None:
        self.polygon(boxes.corners_of_xyxy(np.array([[left, top, right, bottom]]))[0], colour, heat)

    def disc(self, x: float, y: float, radius: float, colour: Colour | None, heat: float | None) -> None:
        for image, value in self._each(colour, heat):
            cv2.circle(image, (round(x * 8 - 4), round(y * 8 - 4)), round(radius * 8), value, -1, cv2.LINE_AA, 3)


def _shade(random: np.random.Generator, colour: Colour, spread: float = 15) -> Colour:
    return tuple(np.clip(np.add(colour, random.normal(0, spread) + random.normal(0, spread / 3, 3)), 0, 255).tolist())


def street(paint: Painter, random: np.random.Generator, width: int, height: int, horizon: float) -> None:
    paint.box(0, 0, width, horizon, _shade(random, (150, 190, 230)), 30)
    paint.box(0, horizon, width, height, _shade(random, (95, 130, 75)), 75)
    left = -10.0
    while left < width:
        right, top = left + random.uniform(30, 80), horizon * random.uniform(0.1, 0.8)
        paint.box(left, top, right, horizon + 4, _shade(random, (165, 145, 130), 30), random.uniform(65, 115))
        for x in np.arange(left + 5, right - 8, 12):
            for y in np.arange(top + 6, horizon - 8, 14):
                paint.box(x, y, x + 6, y + 7, (60, 75, 95), random.uniform(50, 135))
        left = right + random.uniform(0, 14)
    middle, near = width * random.uniform(0.3, 0.7), width * random.uniform(0.35, 0.65)
    road = np.array(
        [
            [middle - 0.2 * width, horizon + 4],
            [middle + 0.2 * width, horizon + 4],
            [near + 0.7 * width, height],
            [near - 0.7 * width, height],
        ]
    )
    paint.polygon(road, _shade(random, (105, 105, 110), 8), 95)
    for start in np.arange(random.uniform(0.1, 0.2), 1, 0.2):
        along = np.array([start, start, start + 0.09, start + 0.09]) ** 1.5
        dash = np.column_stack(
            [middle + (near - middle) * along + np.array([-3, 3, 3, -3]) * along, horizon + (height - horizon) * along]
        )
        paint.polygon(dash, (225, 225, 215), 75)
    for _ in range(random.integers(4, 9)):
        x, foot = random.uniform(0, width), horizon + (height - horizon) * random.uniform(0.03, 0.3)
        tall = (foot - horizon) * 0.6 + 22
        paint.box(x - 1.5, foot - tall, x + 1.5, foot, (80, 60, 45), 112)
        paint.disc(x, foot - tall, tall * 0.35, _shade(random, (55, 110, 55)), random.uniform(50, 70))


def person(paint: Painter, random: np.random.Generator, box: Array, warm: bool) -> None:
    left, top, right, bottom = box
    wide, tall = right - left, bottom - top
    heat = random.uniform(165, 235) if warm else None
    for side in (0.15, 0.58):
        paint.box(
            left + side * wide, top + 0.55 * tall, left + (side + 0.27) * wide, bottom, (45, 50, 80), heat and heat - 15
        )
    paint.box(
        left, top + 0.22 * tall, right, top + 0.6 * tall, _shade(random, _PAINTS[random.integers(len(_PAINTS))]), heat
    )
    paint.disc(left + wide / 2, top + 0.1 * tall, 0.1 * tall, _shade(random, (190, 145, 115), 30), heat and heat + 15)


def car(paint: Painter, random: np.random.Generator, box: Array, warm: bool) -> None:
    left, top, right, bottom = box
    size, colour = box[2:] - box[:2], _shade(random, _PAINTS[random.integers(len(_PAINTS))])
    heat = random.uniform(130, 165) if warm else None
    body = np.array([[0, 0.42], [0.18, 0.38], [0.3, 0], [0.7, 0], [0.84, 0.38], [1, 0.46], [1, 0.82], [0, 0.82]])
    paint.polygon(body * size + box[:2], colour, heat)
    paint.polygon(
        np.array([[0.25, 0.38], [0.34, 0.1], [0.66, 0.1], [0.76, 0.38]]) * size + box[:2], (70, 95, 115), heat and 70
    )
    for share in (0.22, 0.78):
        paint.disc(
            left + share * (right - left),
            bottom - 0.18 * (bottom - top),
            0.18 * size[1],
            (20, 20, 20),
            heat and heat + 60,
        )


def scene(seed: int, size: Size = SIZE) -> tuple[Pair, Detections]:
    """Odd seeds are nights."""
    random, night, (width, height) = np.random.default_rng(seed), seed % 2 == 1, size
    paint = Painter(np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.uint8))
    horizon = height * random.uniform(0.25, 0.4)
    street(paint, random, width, height, horizon)
    placed = np.zeros((0, 4), np.float32)
    class_id: list[int] = []
    for depth in np.sort(random.uniform(0.08, 0.97, random.integers(4, 10))):
        kind = int(random.random() < 0.45)
        tall = (12 + 32 * depth) * random.uniform(0.9, 1.1)
        wide, tall = (tall * 1.9, tall * 0.8) if kind else (tall * 0.38, tall)
        left, bottom = random.uniform(0, width - wide), horizon + (height - horizon) * depth
        box = np.array([left, bottom - tall, left + wide, bottom], np.float32)
        if not boxes.intersection(box, placed).any():
            (car if kind else person)(paint, random, box, night or not kind or random.random() < 0.5)
            placed, class_id = np.vstack([placed, box]), [*class_id, kind]

    colours = paint.colours.astype(np.float32)
    if night:
        y, x = np.ogrid[:height, :width]
        lamp = np.exp(
            -((x - random.uniform(0, width)) ** 2 + 2 * (y - height * random.uniform(0.4, 0.9)) ** 2)
            / (0.2 * width) ** 2
        )
        colours *= 0.03 + 0.7 * lamp[..., None] * np.array([1, 0.85, 0.6])
    colours += random.standard_normal((height, width, 1), np.float32) * 4 + 4
    heat = cv2.GaussianBlur(paint.heat, (0, 0), 0.9) + random.standard_normal((height, width), np.float32) * 2.5
    pair = Pair(
        colours.clip(0, 255).astype(np.uint8),
        heat.clip(0, 255).astype(np.uint8),
        id=f"{seed:04d}{'N' if night else 'D'}",
    )
    return pair, Detections(placed, np.ones(len(placed), np.float32), np.array(class_id, np.int64), classes=CLASSES)


def write_scenes(folder: Path, train: int, val: int, size: Size = SIZE) -> None:
    """As two image folders and YOLO labels."""

    def write(seed: int) -> None:
        pair, labels = scene(seed, size)
        name = Path("train" if seed < train else "val", pair.id)
        for camera, pixels in (("visible", pair.visible), ("infrared", pair.infrared)):
            assert pixels is not None
            files.write(folder / camera / name.with_suffix(".jpg"), images.encode(pixels), durable=False)
        files.write(folder / "labels" / name.with_suffix(".txt"), yolo_lines(labels, size), durable=False)

    files.write(folder / "classes.txt", "\n".join(CLASSES) + "\n")
    list(ordered_map(write, range(train + val)))
