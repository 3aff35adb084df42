"""How well the edges that two cameras see agree under a homography."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from duskdet.io.images import upright
from duskdet.ops import thermal
from duskdet.ops.edges import edge_field
from duskdet.ops.preprocess import resize, scaled_size, stretch, warp
from duskdet.spec import ThermalRule
from duskdet.types import Array, Pair, Size, size_of

COARSE_WIDTH = 160
FINE_WIDTH = 640
_CELLS = (10, 8)


@dataclass(frozen=True, eq=False)
class View:
    """A pair in grey, reduced to what registration needs."""

    visible: Array
    infrared: Array
    visible_size: Size
    """At full size, like `infrared_size`: homographies always map full-size pixels."""
    infrared_size: Size
    _fields: dict[object, Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, pair: Pair) -> "View":
        assert pair.visible is not None and pair.infrared is not None
        heat = thermal.scale_infrared(pair.infrared, ThermalRule(), pair.infrared_levels)
        greys = cv2.cvtColor(pair.visible, cv2.COLOR_RGB2GRAY), heat
        visible, infrared = (
            resize(grey, scaled_size(size_of(grey), min(1, FINE_WIDTH / grey.shape[1]))) for grey in greys
        )
        return cls(visible, infrared, pair.size, size_of(pair.infrared))

    def reoriented(self, orientation: int) -> "View":
        """With the infrared image turned or flipped as this EXIF orientation says."""
        width, height = self.infrared_size
        size = (height, width) if orientation >= 5 else (width, height)
        return replace(self, infrared=np.ascontiguousarray(upright(self.infrared, orientation)), infrared_size=size)

    def grid(self, width: int) -> Size:
        return scaled_size(self.visible_size, width / self.visible_size[0])

    def visible_field(self, width: int) -> Array:
        if width not in self._fields:
            self._fields[width] = edge_field(resize(self.visible, self.grid(width)))
        return self._fields[width]

    def infrared_field(self, homography: Array, width: int) -> Array:
        """The infrared edges, laid over the visible ones."""
        key = homography.tobytes(), width
        if key in self._fields:
            return self._fields[key]
        size = self.grid(width)
        route = stretch(self.visible_size, size) @ homography @ stretch(size_of(self.infrared), self.infrared_size)
        seen = warp(np.full_like(self.infrared, 255), route, size) == 255
        edges = edge_field(warp(self.infrared, route, size), seen.astype(np.uint8))
        # Only the coarse ones are asked for again.
        if width == COARSE_WIDTH:
            self._fields[key] = edges
        return edges


def reorientation(orientation: int, size: Size) -> Array:
    """The homography from an image's pixels to those of the image after `View.reoriented`."""
    width, height = size
    corners = np.array([[(0, 0), (width, 0)], [(0, height), (width, height)]], np.float32)
    if orientation >= 5:
        width, height = height, width
    target = np.array([(0, 0), (width, 0), (0, height)], np.float32)
    moved = upright(corners, orientation).reshape(4, 2)[:3].copy()
    return np.vstack([cv2.getAffineTransform(moved, target), [0, 0, 1]])


def agreement(visible: Array, infrared: Array) -> Array:
    """How well two edge fields agree in each cell of a grid; exactly 0 where one sees nothing."""
    product = visible * infrared
    return cv2.resize(product[..., 0] + product[..., 1], _CELLS, interpolation=cv2.INTER_AREA)


def cells(view: View, homography: Array) -> Array:
    return agreement(view.visible_field(COARSE_WIDTH), view.infrared_field(homography, COARSE_WIDTH))


def support(agreements: Array) -> float:
    """How surely most cells agree, as a z-score."""
    seen = agreements[agreements != 0]
    return float(np.sign(seen).sum() / np.sqrt(max(len(seen), 1)))


def widespread(agreements: Array) -> bool:
    """Whether the agreement outlasts the loss of its best fifth of the cells.

    Of a true alignment, 20 to 60% remains. Of text burnt into two unrelated images, next to nothing does.
    """
    seen = np.sort(agreements[agreements != 0])
    return support(agreements) >= 3 and bool(seen[: len(seen) * 4 // 5].sum() > 0.13 * seen.sum() > 0)


def best_fitting(pair: Pair, homographies: tuple[Array, ...]) -> Array:
    if len(homographies) == 1:
        return homographies[0]
    view = View.of(pair)
    return max(homographies, key=lambda homography: float(cells(view, homography).sum()))
