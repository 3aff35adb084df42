"""The faults of real cameras, done to training crops: loss, darkness, glare, blur, flat or reversed heat."""

from dataclasses import dataclass

import cv2
import numpy as np

from duskdet.types import BANDS, CAMERAS, Array, Camera

ALONE = 0.12
"""The share of crops that each camera must handle by itself."""
RARE = 0.04
"""The share of crops that each kind of fault strikes."""
_VALUES = np.arange(256, dtype=np.float32)[:, None] / 255


def draw_cameras(random: np.random.Generator, count: int, cameras: tuple[Camera, ...], strength: float) -> Array:
    """(count, 2): whether the visible and the infrared camera are present."""
    chance = random.random(count)
    if len(cameras) == 1:
        return np.tile([camera in cameras for camera in CAMERAS], (count, 1))
    return np.column_stack([chance >= ALONE * strength, chance < 1 - ALONE * strength])


@dataclass(frozen=True, eq=False)
class Faults:
    """Those of one batch."""

    tables: Array
    """(B, 256, 4): what becomes of each value in each channel."""
    blur: Array
    glare: Array
    partial: Array
    """(B,): whether the crop is struck. In a partial one, the edge of one camera's view runs through it."""

    @property
    def struck(self) -> list[int]:
        return np.flatnonzero(self.blur | self.glare | self.partial).tolist()

    def strike(self, random: np.random.Generator, index: int, image: Array) -> None:
        """Change one crop in place, after its table."""
        band = BANDS[CAMERAS[random.integers(2)]]
        if self.blur[index]:
            image[..., band] = cv2.GaussianBlur(image, (0, 0), random.uniform(0.6, 1.6))[..., band]
        if self.glare[index]:
            _add_glare(random, image)
        if self.partial[index]:
            np.rot90(image, int(random.integers(4)))[: random.integers(len(image)), :, band] = 0

    def apply(self, random: np.random.Generator, images: Array) -> None:
        """Change (B, H, W, 4) crops in place."""
        for image, table in zip(images, self.tables, strict=True):
            cv2.LUT(image, table[None], image)
        for index in self.struck:
            self.strike(random, index, images[index])


def draw_faults(random: np.random.Generator, present: Array, strength: float, reflectance: bool) -> Faults:
    """A `reflectance` band is lit like the colours and is never reversed."""
    count = len(present)
    both = present[:, 0] & present[:, 1]
    dark, flat, reversed_, glare, blur, partial = random.random((6, count)) < RARE * strength**2

    def per_camera(spread: float) -> Array:
        """(count, 1, 4) draws, shared by the three colours."""
        return random.uniform(-spread, spread, (count, 1, 2)).astype(np.float32)[
            ..., [0, 0, 0, 0 if reflectance else 1]
        ]

    tint = random.uniform(-0.07, 0.07, (count, 1, 4)).astype(np.float32)
    curve = _VALUES ** np.exp(per_camera(0.25)) * np.exp(per_camera(0.25) + tint) + per_camera(0.06)
    curve[dark & both, :, :3] *= random.uniform(0.1, 0.5, (count, 1, 1))[dark & both]
    if not reflectance:
        curve[flat, :, 3] = 0.38 + (curve[flat, :, 3] - 0.38) * random.uniform(0.3, 0.6, (count, 1))[flat]
        curve[reversed_, :, 3] = np.maximum(0.76 - curve[reversed_, :, 3], 0.004)
    tables = (curve * 255 + 0.5).clip(0, 255).astype(np.uint8) * present[:, None, [0, 0, 0, 1]]
    # 0 means that the camera sees nothing there, and must stay so.
    tables[:, 0] = 0
    return Faults(tables, blur, glare & both, partial & both)


def _add_glare(random: np.random.Generator, image: Array) -> None:
    side = len(image)
    across, down = np.exp(
        -(((np.arange(side) - random.uniform(0, side, (2, 1))) / (side * random.uniform(0.1, 0.4))) ** 2)
    )
    glow = np.minimum(down[:, None] * across * random.uniform(120, 400), 255).astype(np.uint8)
    cv2.add(image, cv2.merge([glow, glow, glow, np.zeros_like(glow)]), image)
